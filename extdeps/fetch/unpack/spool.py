"""A flat folder that takes members' bytes before their places in the tree are known."""

import errno
import itertools
import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

from extdeps import events
from extdeps.fetch.unpack.members import Member

_WORTH_A_THREAD = 16 << 20
_CHUNKS_AHEAD = 4


class Spool:
    """No name from an archive is used here, so threads cannot collide and nothing can escape."""

    def __init__(self, folder: str, checkpoint: Callable[[], None]) -> None:
        os.makedirs(folder)
        self.folder = folder
        self.progress: events.Progress = lambda done, total: None
        self._checkpoint = checkpoint
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._promised = self._written = 0
        usage = shutil.disk_usage(folder)
        self._free = usage.free if usage.total else None  # some FUSE mounts report no size

    def reserve(self, size: int, file: str) -> None:
        """Announces `size` more bytes from the archive `file`, and fails if they cannot fit."""
        with self._lock:
            self._promised += size
            if self._free is not None and self._promised > self._free:
                raise OSError(
                    errno.ENOSPC,
                    f"unpacking {file} needs at least {self._promised} bytes, "
                    f"and only {self._free} are free",
                )

    def new_number(self) -> int:
        with self._lock:
            return next(self._numbers)

    def path(self, number: int) -> str:
        return os.path.join(self.folder, str(number))

    def write(self, number: int, member: Member, chunks: Iterable[bytes]) -> None:
        path = self.path(number)
        # The kernel applies the umask. Other bits are not kept: a mode of 0 is of no use.
        mode = 0o777 if member.executable else 0o666
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if member.size < _WORTH_A_THREAD:
                for chunk in chunks:
                    self._append(file, chunk)
                return
            # Finding pages for a large file takes the kernel as long as inflating it takes us.
            with ThreadPoolExecutor(1, "extdeps-fetch") as writer:
                writes: deque[Future[None]] = deque()
                for chunk in chunks:
                    writes.append(writer.submit(self._append, file, chunk))
                    if len(writes) > _CHUNKS_AHEAD:
                        writes.popleft().result()
                for write in writes:
                    write.result()

    def _append(self, file: BinaryIO, chunk: bytes) -> None:
        self._checkpoint()
        file.write(chunk)
        with self._lock:
            self._written += len(chunk)
            self.progress(self._written, self._promised)
