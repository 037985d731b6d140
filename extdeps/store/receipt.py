"""The one record of an entry. An entry without one is not installed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from extdeps import facts
from extdeps.errors import StoreError, some_of
from extdeps.platform import leases
from extdeps.store.files import list_bucket, read_record, write_record
from extdeps.store.layout import Store

RECEIPT_FILE = "receipt.json"
FORMAT = 2
SMOKE_PROGRAM = "smoke"
LINKS = "links"
"""The folder of an entry that has a found copy's libraries under the names that they go by."""
OWN_HEADERS = "headers"
"""The folder of an entry that leads to its own headers. Entries of release 0.1 have none."""
TREE = "root"
"""The folder of an entry that holds a download's files."""
ROOT = "\uffff"
"""Stands for a library's root in a flag or a variable, since the root may move."""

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


class Prefixed(NamedTuple):
    """The files that hold the path of their own entry."""

    root: str
    """The path that they hold."""
    files: Mapping[str, int]
    """For a binary, the longest path that it has room for. For a text, 0."""


class Padded(NamedTuple):
    """The binaries in which a source build has written its prefix."""

    entry: str
    """The path that they hold. Slashes at its end keep its length, so no byte after it moves."""
    files: tuple[str, ...]


class Receipt(NamedTuple):
    """Of a library, or of a prefix that libraries share. Relative paths start from the entry."""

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
    format: int = 1
    build: str = ""
    """A conda package's build string."""
    is_solved: bool = False
    """Whether its version was chosen from an index, and not pinned by its recipe."""
    is_isolated: bool = False
    """Whether the libraries that it came with have private SONAMEs."""
    real_names: Mapping[str, str] = {}
    """By each private SONAME that release 0.1 wrote over a real one."""
    packages: Mapping[str, Any] = {}
    """By a whole package's digest, its files. The lists are long, so they are not checked."""
    clashes: Mapping[str, tuple[str, ...]] = {}
    """By a path that two packages have: the one that lost, and the one that won."""
    prefixed: Prefixed | None = None
    padded: Padded | None = None
    built_with: Mapping[str, str] | None = None
    """The compiler, flags and needs of a source build."""
    variables: Mapping[str, str] = {}
    """Those that conda's activation would set."""
    variables_at_load: Mapping[str, str] = {}
    """The same, but those of scripts under the private names that its libraries fall back on."""
    hidden_packages: tuple[str, ...] = ()
    """The digests of those that other builds are not to see."""
    closure: tuple[str, ...] = ()
    """The digests of a conda package and of those that it needs."""


EMPTY_RECEIPT = Receipt("", "", "download", TREE, (), (), (), (), ())


def read_receipt(entry: str, unnoticed: bool = False) -> Receipt | None:
    receipt = read_record(Receipt, os.path.join(entry, RECEIPT_FILE), unnoticed)
    if receipt is None or receipt.format > 1:
        return receipt
    # Release 0.1 kept the rest in files beside it.
    names = read_record(dict[str, str], f"{entry}/names.json") or {}
    return receipt._replace(
        format=FORMAT,
        is_isolated=bool(names),
        real_names=names,
        is_solved=facts.exists(f"{entry}/solution.json"),
        packages=read_record(dict[str, Any], f"{entry}/packages.json") or {},
        prefixed=read_record(Prefixed, f"{entry}/prefix.json"),
        padded=read_record(Padded, f"{entry}/padded.json"),
        built_with=read_record(dict[str, str], f"{entry}/built.json"),
    )


def write_receipt(entry: str, receipt: Receipt) -> None:
    write_record(os.path.join(entry, RECEIPT_FILE), receipt._replace(format=FORMAT))


def clash_warnings(clashes: Mapping[str, tuple[str, ...]]) -> list[str]:
    """One for each two packages that have different files at one path."""
    paths: dict[tuple[str, ...], list[str]] = {}
    for path, packages in sorted(clashes.items()):
        paths.setdefault(packages, []).append(path)
    return [
        f"{' and '.join(packages)} both have {some_of(names)}. That of {packages[-1]} is used"
        for packages, names in paths.items()
    ]


def lease(entry: str) -> None:
    """Keeps gc away from an entry until this process ends."""
    leases.lease(os.path.join(entry, RECEIPT_FILE))


def files_entry(entry: str, receipt: Receipt) -> str:
    """The entry that holds a download's files: its own, or a prefix."""
    return os.path.dirname(os.path.normpath(os.path.join(entry, receipt.root)))


def installed_entries(store: Store, with_bases: bool = False) -> dict[str, Receipt | None]:
    """Every library's folder, with its receipt unless that is damaged."""
    entries = (
        f"{bucket}/{name}" for bucket in store.library_buckets for name in list_bucket(bucket)
    )
    found = {entry: read_receipt(entry, unnoticed=True) for entry in entries}
    for base in store.library_layers[1:] if with_bases else ():
        with suppress(StoreError):
            found |= installed_entries(base)
    return found


def installed_names(store: Store) -> list[str]:
    return sorted({receipt.name for receipt in installed_entries(store, True).values() if receipt})


def why_damaged(entry: str, receipt: Receipt | None) -> str:
    """What stat alone can tell of a missing or damaged entry, or nothing."""
    if receipt is None:
        return f"the receipt in {entry} is damaged" if facts.is_folder(entry) else "not installed"
    sizes: dict[str, int | None] = dict.fromkeys((*receipt.headers, *receipt.programs))
    sizes.update((file.path, file.size) for file in receipt.libraries)
    if receipt.origin == "download" and receipt.root != TREE:
        sizes[os.path.join(os.path.dirname(receipt.root), RECEIPT_FILE)] = None
    for name, recorded in sizes.items():
        if (size := facts.size(path := os.path.normpath(os.path.join(entry, name)))) is None:
            return f"{path} is missing"
        if recorded not in (None, size):
            return f"{path} has {size} bytes, not {recorded}"
    return ""
