"""For a store that has moved and cannot be changed: entries of links, with the paths made right."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from extdeps.errors import Error, StoreError
from extdeps.facts import stamp_of
from extdeps.installing.relocation import relocate
from extdeps.loading.library import Library
from extdeps.platform.elf import read_object
from extdeps.resolving.status import moved_entry
from extdeps.settings import user_folder
from extdeps.store.digests import digest_key
from extdeps.store.files import files_under, remove_tree
from extdeps.store.layout import Store
from extdeps.store.receipt import RECEIPT_FILE, TREE, read_receipt, write_receipt


def with_stand_ins(outcomes: Sequence[Library | Error], store: Store) -> list[Library | Error]:
    @cache
    def replaced(library: Library) -> Library:
        entry = library.entry
        if holder := moved_entry(entry, library.receipt):
            entry = _stand_in(library, holder, store)
        receipt = read_receipt(entry) or library.receipt
        return Library(entry, receipt, list(map(replaced, library.needs)), library.recipe)

    return [replaced(item) if isinstance(item, Library) else item for item in outcomes]


def _stand_in(library: Library, holder: str, store: Store) -> str:
    name = digest_key([holder, stamp_of(f"{holder}/{RECEIPT_FILE}")])[:12]
    try:
        with suppress(OSError, StoreError):
            if cache := user_folder("cache", "extdeps-moved"):
                return _make([holder, library.entry], store, Store(f"{cache}/{name}"))
        return _make([holder, library.entry], store, Store(f"{_temporary_folder()}/{name}"))
    except (OSError, StoreError) as error:
        receipt = read_receipt(holder)
        old = receipt.prefixed.root if receipt and receipt.prefixed else ""
        raise StoreError(
            f"the store has moved, and {library.name} would look for its files in {old}. They can "
            f"be made right neither in the store nor in a cache folder: {error}",
            "Put the store where it was, or run `extdeps install` once while it can be written, or "
            "set XDG_CACHE_HOME to a folder that you can write to.",
        ) from None


@cache
def _temporary_folder() -> str:
    folder, process = tempfile.mkdtemp(prefix="extdeps-moved-"), os.getpid()
    atexit.register(lambda: remove_tree(folder) if os.getpid() == process else None)
    return folder


def _make(entries: Sequence[str], store: Store, place: Store) -> str:
    """Returns the stand-in for the last of the entries."""
    for entry in entries:
        target = os.path.join(place.root, store.name_of(entry))
        if not os.path.isdir(target) and (receipt := read_receipt(entry)):
            changing = [
                *(receipt.prefixed.files if receipt.prefixed else ()),
                *(receipt.padded.files if receipt.padded else ()),
            ]
            with place.staging() as folder:
                _link_tree(entry, folder, {f"{entry}/{TREE}/{name}" for name in changing})
                write_receipt(folder, relocate(folder, receipt, target))
                place.publish(folder, target, frozenset())
    return target


def _link_tree(entry: str, folder: str, changing: Collection[str]) -> None:
    for path in files_under(entry):
        os.makedirs(os.path.dirname(copy := folder + path[len(entry) :]), exist_ok=True)
        if os.path.islink(path):
            os.symlink(os.readlink(path), copy)
        # A program finds its libraries from where its file really lies.
        elif path in changing or (os.access(path, os.X_OK) and _is_program(path)):
            os.chmod(shutil.copy(path, copy), os.stat(path).st_mode | 0o200)
        else:
            os.symlink(path, copy)


def _is_program(path: str) -> bool:
    return bool((shared := read_object(path)) and shared.is_program)
