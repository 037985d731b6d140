"""The store's entries as gc sees them. Listing them changes no access time that gc goes by."""

import json
import os
from typing import Literal, NamedTuple, TypeVar

from extdeps import facts, records
from extdeps.build.cache import MANIFEST_FILE, Manifest, Roots
from extdeps.store.files import list_folder, tree_size
from extdeps.store.layout import Store
from extdeps.store.receipt import RECEIPT_FILE, Receipt, why_damaged
from extdeps.store.users import entry_of

ItemKind = Literal[
    "library",
    "prefix",
    "record",
    "build",
    "kernel link",
    "export",
    "download",
    "log",
    "staging",
    "lock",
]
Record = TypeVar("Record")

UNREADABLE = "its record cannot be read"


class Entry(NamedTuple):
    """A library, a prefix or a build. Names are relative to the store."""

    name: str
    kind: ItemKind
    record: str
    """The path of its receipt or manifest, on which its users hold their leases."""
    lock: str
    """The path of the lock that its maker holds."""
    size: int
    identity: tuple[int, int] | None
    """Changes when it is replaced, or tested again."""
    last_use: float = 0
    needs: tuple[str, ...] = ()
    """It is dead without these."""
    wants: tuple[str, ...] = ()
    """It would have to be made or tested again without these."""
    damage: str = ""


def identity_of(folder: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(folder)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def folders_in(bucket: str) -> list[str]:
    paths = (os.path.join(bucket, name) for name in list_folder(bucket))
    return [path for path in paths if os.path.isdir(path) and not os.path.islink(path)]


def list_entries(store: Store) -> dict[str, Entry]:
    buckets = (*store.library_buckets, store.prefixes)
    entries = [_library(folder, store) for bucket in buckets for folder in folders_in(bucket)]
    entries += [
        _build(built, store) for key in folders_in(store.builds) for built in folders_in(key)
    ]
    return {entry.name: entry for entry in entries}


def _library(folder: str, store: Store) -> Entry:
    kind: ItemKind = "prefix" if os.path.dirname(folder) == store.prefixes else "library"
    entry = _bare(folder, kind, RECEIPT_FILE, os.path.basename(folder), store)
    receipt = _read(Receipt, entry.record)
    if isinstance(receipt, str):
        return entry._replace(damage=receipt)
    # A found copy's files may be on a disk that only other machines have.
    ours = receipt._replace(
        headers=tuple(path for path in receipt.headers if not os.path.isabs(path)),
        programs=tuple(path for path in receipt.programs if not os.path.isabs(path)),
        libraries=tuple(file for file in receipt.libraries if not os.path.isabs(file.path)),
    )
    files = [*ours.headers, *ours.programs, *(file.path for file in ours.libraries)]
    linked = receipt.smoke.needs if receipt.smoke else ()
    host = entry_of(os.path.normpath(os.path.join(folder, receipt.root)), store)
    return entry._replace(
        last_use=_last_use(entry.record, [os.path.join(folder, file) for file in files]),
        needs=(host,) if host not in ("", entry.name) else (),
        wants=tuple(entry_of(store.library(name), store) for name in linked),
        damage=why_damaged(folder, ours),
    )


def _build(folder: str, store: Store) -> Entry:
    key = os.path.basename(os.path.dirname(folder))
    entry = _bare(folder, "build", MANIFEST_FILE, key, store)
    manifest = _read(Manifest, entry.record)
    if isinstance(manifest, str):
        return entry._replace(damage=manifest)
    output = os.path.join(folder, manifest.output)
    is_whole = os.path.isfile(output) and os.path.getsize(output) == manifest.output_file.size
    roots = Roots(store, {})
    read = {entry_of(roots.actual(name), store) for name in (*manifest.inputs, *manifest.toolchain)}
    return entry._replace(
        last_use=_last_use(entry.record, [output]),
        needs=manifest.uses,
        wants=tuple(sorted(read - {""})),
        damage="" if is_whole else f"{manifest.output} is missing or cut",
    )


def _bare(folder: str, kind: ItemKind, record: str, lock: str, store: Store) -> Entry:
    identity = identity_of(folder)  # first, so that a change while we look is noticed later
    paths = os.path.join(folder, record), os.path.join(store.locks, lock)
    return Entry(entry_of(folder, store), kind, *paths, tree_size(folder), identity)


def _read(kind: type[Record], path: str) -> Record | str:
    """The record, or what is wrong with it."""
    try:
        with open(path, "rb", opener=facts.open_unnoticed) as file:
            return records.decode(kind, json.load(file), tolerant=True)
    except (FileNotFoundError, IsADirectoryError, ValueError, RecursionError):
        return f"its {os.path.basename(path)} is missing or damaged"
    except OSError:
        return UNREADABLE


def _last_use(record: str, files: list[str]) -> float:
    times = [0.0]
    for path in (record, *files):
        try:
            status = os.stat(path)
        except OSError:
            continue
        # We cannot read another user's record unnoticed, so its access time may be our own doing.
        is_telling = path != record or os.geteuid() in (0, status.st_uid)
        times.append(status.st_atime if is_telling else status.st_mtime)
    return max(times)
