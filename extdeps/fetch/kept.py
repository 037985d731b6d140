"""The store's downloads: a folder for each digest, with the file or the part of it got so far."""

import os
from collections.abc import Iterable
from contextlib import suppress

from extdeps.fetch.pins import Pin
from extdeps.recipe.schema import Archive
from extdeps.store.layout import Store


def kept_path(pin: Pin, store: Store) -> str:
    return os.path.join(store.downloads, pin.digest, pin.file)


def partial_path(pin: Pin, store: Store) -> str:
    return kept_path(pin, store) + ".partial"


def pins_of(archive: Archive) -> list[Pin]:
    """The files that can supply `archive`: itself, then its container."""
    return [Pin.of(pinned) for pinned in (archive, archive.inside) if pinned]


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
    """Deletes the kept copies of `archives`. A process that is using one is not disturbed."""
    for archive in archives:
        for pin in pins_of(archive):
            take_out(partial_path(pin, store))
            take_out(kept_path(pin, store))
