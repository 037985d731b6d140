"""The download cache: a folder for each digest, with the file or the part of it got so far."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from extdeps import events
from extdeps.fetch.checksums import check_file
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile
from extdeps.recipe.schema import Archive
from extdeps.store.files import unique_name
from extdeps.store.layout import Store


def cached_path(pin: ExpectedFile, store: Store) -> str:
    return os.path.join(store.downloads, pin.digest, pin.file)


def partial_path(pin: ExpectedFile, store: Store) -> str:
    return cached_path(pin, store) + ".partial"


def pins_of(archive: Archive) -> list[ExpectedFile]:
    """The files that can supply `archive`: itself, then its container."""
    return [ExpectedFile.of(pinned) for pinned in (archive, archive.inside) if pinned]


def move_in(path: str, target: str) -> None:
    """Renames a file into its folder, which another process may be removing just now."""
    for tries_left in reversed(range(10)):
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(path, target)
            return
        except (FileNotFoundError, FileExistsError):
            if not tries_left:
                raise


def take_out(path: str) -> None:
    """Removes a file, and its folder if that is then empty. What stays is left to gc."""
    with suppress(OSError):
        os.unlink(path)
    with suppress(OSError):
        os.rmdir(os.path.dirname(path))


def forget_downloads(archives: Iterable[Archive], store: Store) -> None:
    """Deletes the cached copies of `archives`. A process that is using one is not disturbed."""
    for archive in archives:
        for pin in pins_of(archive):
            take_out(partial_path(pin, store))
            take_out(cached_path(pin, store))


class Downloads:
    """The files of one fetch. They stay open until it ends, and `folder` holds its work."""

    def __init__(self, store: Store, machine: str, folder: str, cleanup: ExitStack) -> None:
        self.store, self.machine, self.folder, self.cleanup = store, machine, folder, cleanup

    def new_path(self) -> str:
        return os.path.join(self.folder, unique_name())

    def open_checked(self, path: str, pin: ExpectedFile, task: events.StartTask) -> OpenFile:
        file = self._open(path)
        with task(f"Checking {pin.file}"):
            check_file(file, pin)
        return file

    def keep(self, path: str, pin: ExpectedFile) -> OpenFile:
        """Moves a file that has been checked into the cache."""
        file = self._open(path)
        file.path = cached_path(pin, self.store)
        move_in(path, file.path)
        take_out(partial_path(pin, self.store))
        return file

    def _open(self, path: str) -> OpenFile:
        if path.startswith(self.store.root + os.sep):
            # On NFS, an open file goes stale when another machine removes its last name.
            with suppress(OSError):
                os.link(path, self.new_path())
        return self.cleanup.enter_context(OpenFile(path))
