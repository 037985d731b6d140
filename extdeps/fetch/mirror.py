"""Filling a mirror: a folder that holds archives under their own names."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from extdeps import events
from extdeps.errors import FetchError
from extdeps.fetch import kept
from extdeps.fetch.checksums import Measurement, Tally
from extdeps.fetch.handles import Handle
from extdeps.fetch.pins import Miss, Pin
from extdeps.fetch.sources import Search
from extdeps.recipe.schema import Archive
from extdeps.settings import Settings
from extdeps.store import locks
from extdeps.store.files import list_folder, remove_tree, unique_name
from extdeps.store.layout import Store

_UNFINISHED = ".extdeps-unfinished-"


class Mirror:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, file: str) -> str:
        return os.path.join(self.folder, file)

    def prepare(self) -> None:
        """Makes the folder, and clears away what a killed run left in it."""
        with self._writing():
            os.makedirs(self.folder, exist_ok=True)
        for name in list_folder(self.folder):
            if name.startswith(_UNFINISHED) and not locks.is_held(self.path(name)):
                remove_tree(self.path(name))

    def measure(self, file: str) -> Measurement | None:
        with suppress(Miss), Handle(self.path(file)) as handle, events.task(f"Checking {file}"):
            return Tally(handle).catch_up()
        return None

    def add(
        self, archives: Sequence[Archive], store: Store, settings: Settings, machine: str
    ) -> None:
        """The store keeps only their containers, which may hold the next archive too."""
        with Search.begin(store, settings, machine) as search:
            for pin, handle in search.find(archives).items():
                self._write(pin, handle)
                kept.take_out(kept.kept_path(pin, store))

    def _write(self, pin: Pin, source: Handle) -> None:
        unfinished = self.path(_UNFINISHED + unique_name())
        try:
            with self._writing(), open(unfinished, "xb") as file:
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                file.writelines(source.chunks(0, source.size()))
                file.flush()
                os.fsync(file.fileno())  # a mirror is often a disk that is about to be unplugged
                os.replace(unfinished, self.path(pin.file))
        except Miss as miss:
            raise FetchError(f"cannot copy {source.path}: {miss}", "Try again.") from None
        finally:
            remove_tree(unfinished)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FetchError(
                f"cannot write to the mirror {self.folder}: {error}",
                "Give --dest a folder that you can write to, with room for the files.",
            ) from error
