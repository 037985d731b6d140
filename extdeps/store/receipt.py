"""The record of an installed library. An entry without one is not installed."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from extdeps.platform import locks
from extdeps.store.files import list_bucket, read_record
from extdeps.store.layout import Store

RECEIPT_FILE = "receipt.json"
SMOKE_PROGRAM = "smoke"
LINKS = "links"
"""The folder of an entry that has a found copy's libraries under the names that they go by."""
OWN_HEADERS = "headers"
"""The folder of an entry that leads to its own headers. Entries of release 0.1 have none."""
TREE = "root"
"""The folder of an entry that holds a download's files."""

Origin = Literal["download", "python", "conda", "system", "override"]
SmokeResult = Literal["ran", "built"]
SmokeState = Literal["ran", "built", "loaded"]


class SharedFile(NamedTuple):
    name: str
    """Empty for one that is only there because the others need it."""
    path: str
    soname: str
    size: int
    linked: bool = True
    """False for a companion, which is loaded but not linked."""


class SmokeRecord(NamedTuple):
    result: SmokeResult
    source_sha256: str
    needs: tuple[str, ...] = ()
    """The entries that the program was linked with."""
    note: str = ""
    wants_gpu: bool = False


class Receipt(NamedTuple):
    """Relative paths start from the entry.

    Add no field and no value: to an earlier release's gc, what it does not know is damage. Put a
    new fact in another file of the entry.
    """

    name: str
    version: str
    origin: Origin
    root: str
    include_dirs: tuple[str, ...]
    link_dirs: tuple[str, ...]
    lib_dirs: tuple[str, ...]
    headers: tuple[str, ...]
    """And its static libraries: they too need only be there."""
    libraries: tuple[SharedFile, ...]
    """In the order to load them."""
    main_library: str = ""
    programs: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    cuda: str = ""
    cuda_archs: tuple[str, ...] = ()
    smoke: SmokeRecord | None = None
    """None if its libraries were only opened, since nothing could be compiled."""
    stamps: Mapping[str, str] = {}
    """Of a found copy's files, when they passed the smoke test."""


def read_receipt(entry: str, unnoticed: bool = False) -> Receipt | None:
    return read_record(Receipt, os.path.join(entry, RECEIPT_FILE), unnoticed)


def leased_receipt(entry: str) -> Receipt | str:
    """The receipt of a whole entry, which gc now leaves alone; or what is wrong with the entry."""
    locks.lease(os.path.join(entry, RECEIPT_FILE))
    receipt = read_receipt(entry)
    problem = why_not_installed(entry, receipt)
    return problem if problem or receipt is None else receipt


def installed_entries(store: Store) -> dict[str, Receipt | None]:
    """Every entry's folder, with its receipt unless that is damaged."""
    entries = (os.path.join(store.libraries, name) for name in list_bucket(store.libraries))
    return {entry: read_receipt(entry, unnoticed=True) for entry in entries}


def why_not_installed(entry: str, receipt: Receipt | None) -> str:
    """What stat alone can tell of a missing or damaged entry, or nothing."""
    if receipt is None:
        return f"the receipt in {entry} is damaged" if os.path.isdir(entry) else "not installed"
    sizes: dict[str, int | None] = dict.fromkeys((*receipt.headers, *receipt.programs))
    sizes.update((file.path, file.size) for file in receipt.libraries)
    for name, size in sizes.items():
        path = os.path.join(entry, name)
        if not os.path.isfile(path):
            return f"{path} is missing"
        if size is not None and os.path.getsize(path) != size:
            return f"{path} has {os.path.getsize(path)} bytes, not {size}"
    return ""
