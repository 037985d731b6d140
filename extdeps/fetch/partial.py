"""A download in progress, which a later run can take up."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from extdeps.fetch import kept
from extdeps.fetch.checksums import Tally
from extdeps.fetch.handles import Handle
from extdeps.fetch.pins import Miss

_HASH_EVERY = 4 << 20


class Partial:
    """A private file, hashed as it grows, with a hard link at `shared` that outlives a SIGKILL.

    A later run copies that link and never appends to it. So each file has one writer, even where
    locks do nothing.
    """

    def __init__(self, file: BinaryIO, handle: Handle, shared: str) -> None:
        self.size = 0
        self.tally = Tally(handle)
        self._file = file
        self._shared = shared
        self._is_shared = not shared

    @classmethod
    @contextmanager
    def resume(cls, path: str, shared: str) -> Iterator["Partial"]:
        """Starts `path` with what `shared` holds. With no `shared`, nothing outlives the run."""
        with open(path, "xb") as file, Handle(path) as handle:
            partial = cls(file, handle, shared)
            try:
                partial._adopt()
                yield partial
            except BaseException:
                partial._leave_for_later()
                raise

    def append(self, data: bytes) -> None:
        self._write(data)
        if not self._is_shared:
            self._share()
        if self.size - self.tally.size >= _HASH_EVERY:
            self.tally.catch_up()

    def truncate(self, size: int) -> None:
        if size < self.size:
            self._file.truncate(size)
            self._file.seek(size)
            self.size = size
            self.tally = Tally(self.tally.handle)

    def discard(self) -> None:
        self.truncate(0)
        if self._shared:
            kept.take_out(self._shared)
            self._is_shared = False

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        self.size += len(data)

    def _adopt(self) -> None:
        with suppress(Miss), Handle(self._shared) as earlier:
            for chunk in earlier.chunks(0, earlier.size()):
                self._write(chunk)

    def _share(self) -> None:
        self._is_shared = True
        link = f"{self.tally.handle.path}.link"
        with suppress(OSError):  # without hard links, only a SIGKILL loses the part
            os.link(self.tally.handle.path, link)
            kept.move_in(link, self._shared)

    def _leave_for_later(self) -> None:
        path = self.tally.handle.path
        with suppress(OSError):
            if self._shared and self._is_shared and self.size:
                kept.move_in(path, self._shared)
        with suppress(OSError):
            os.unlink(path)
