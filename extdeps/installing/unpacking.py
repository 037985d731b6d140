"""Unpacking archives into an entry. A package that another entry has is linked from there."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps.errors import Error, FetchError
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.unpack.selection import CONDA_HAS_PREFIX, CONDA_PATHS, notes_folder
from extdeps.installing.file_digests import digest_or_target, is_code, read_digests
from extdeps.installing.noarch import link_python_packages
from extdeps.installing.relocation import TEXT, replace_prefix
from extdeps.platform.elf_editing import restore_names
from extdeps.recipe.schema import Archive
from extdeps.store.files import link_or_copy, list_folder, unique_name
from extdeps.store.layout import Store
from extdeps.store.receipt import (
    EMPTY_RECEIPT,
    TREE,
    Prefixed,
    Receipt,
    read_receipt,
)

# Packages from before paths.json list a path alone, or after a placeholder and a mode.
_HAS_PREFIX = re.compile(r'\s*(?:"?([^"]+?)"? (text|binary) )?"?([^"#][^"]*?)"?\s*')
_LARGE_DATA = 256 << 10
_FIRST_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class _Placeholder(NamedTuple):
    text: str
    room: int


def unpack_archives(
    archives: Sequence[Archive],
    folder: str,
    prefix: str,
    fetcher: Fetcher,
    reuse: bool,
    is_changed: bool = False,
) -> Receipt:
    """Fills the tree of a staging `folder`, and writes `prefix` where conda's packages ask for it.

    In a tree that `is_changed` later, equal files stay apart. The receipt tells only of the tree.
    """
    os.mkdir(root := os.path.join(folder, TREE))
    if not any(archive.is_whole_package for archive in archives):
        fetcher.unpack(archives, root, {}, not is_changed)
        return EMPTY_RECEIPT
    with fetcher.store.staging() as scratch:
        linked = list(_link_from_entries(archives, fetcher.store, scratch)) if reuse else []
        present = {archive: copy for archive, _, copy in linked}
        files, clashes = fetcher.unpack(archives, root, present, not is_changed)
    owners = {name: archive for archive, names in files.items() for name in names}
    donors = {archive: donor for archive, donor, _ in linked}
    rooms = {}
    for archive in (archive for archive in files if archive.subdir):
        found = _held(donors[archive]) if archive in donors else _placeholders(archive, root)
        for name, (text, room) in found.items():
            if owners.get(name) == archive and not os.path.islink(path := f"{root}/{name}"):
                replace_prefix(path, text, prefix, room)
                rooms[name] = room
    link_python_packages(root, files)
    return EMPTY_RECEIPT._replace(
        packages={archive.digest: names for archive, names in files.items()},
        clashes={path: (lost.package, won.package) for path, (lost, won) in clashes.items()},
        prefixed=Prefixed(prefix, rooms) if rooms else None,
    )


def _link_from_entries(
    archives: Sequence[Archive], store: Store, scratch: str
) -> Iterator[tuple[Archive, Receipt, str]]:
    """Each package that an entry has undamaged, with its receipt and a new folder of the files."""
    wanted = {archive.digest: archive for archive in archives if archive.is_whole_package}
    buckets = (bucket for item in store.layers for bucket in (item.prefixes, *item.library_buckets))
    for entry in (f"{bucket}/{name}" for bucket in buckets for name in list_folder(bucket)):
        with suppress(OSError, ValueError, TypeError, Error):  # it may be going, or be damaged
            if not (wanted and (receipt := read_receipt(entry, unnoticed=True))):
                continue
            losers = {packages[0] for packages in receipt.clashes.values()}
            shared = [
                d for d in wanted if d in receipt.packages and wanted[d].package not in losers
            ]
            recorded = read_digests(entry) if shared else {}
            may_link = not store.is_in_base(entry)  # which a new link would change
            for digest in shared:
                copy, names = os.path.join(scratch, unique_name()), receipt.packages[digest]
                for name in names:
                    _take_over(f"{entry}/{TREE}", copy, name, may_link)
                kept = (name for name in names if not name.endswith(".pyc"))
                if all(digest_or_target(f"{copy}/{name}") == recorded.get(name) for name in kept):
                    for name in names if receipt.real_names else ():
                        if not os.path.islink(path := f"{copy}/{name}"):
                            restore_names(path, receipt.real_names)
                    yield wanted.pop(digest), receipt, copy


def _take_over(root: str, copy: str, name: str, may_link: bool) -> None:
    """What a library may rewrite as it runs gets a copy, so that the change stays in its prefix."""
    source, target = f"{root}/{name}", f"{copy}/{name}"
    is_large = os.lstat(source).st_size >= _LARGE_DATA and not name.startswith(("etc/", "var/"))
    if may_link and (is_large or is_code(name)):
        link_or_copy(source, target)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)
        if not (may_link or os.path.islink(target)):  # a base store may have been made read-only
            os.chmod(target, os.stat(target).st_mode | 0o200)


def _held(donor: Receipt) -> Mapping[str, _Placeholder]:
    root, files = donor.prefixed or ("", {})
    return {name: _Placeholder(root, room) for name, room in files.items()}


def _placeholders(archive: Archive, root: str) -> dict[str, _Placeholder]:
    """The files in which a conda package stands in for its prefix."""
    notes, rows = os.path.join(root, *notes_folder(archive)), []
    try:
        with suppress(FileNotFoundError), open(f"{notes}/{CONDA_HAS_PREFIX}", "rb") as file:
            lines = map(os.fsdecode, file.read().splitlines())
            matches = filter(None, map(_HAS_PREFIX.fullmatch, lines))
            rows += [(match[1] or _FIRST_PLACEHOLDER, match[2], match[3]) for match in matches]
        with suppress(FileNotFoundError), open(f"{notes}/{CONDA_PATHS}", "rb") as file:
            items = json.load(file)["paths"]
            rows += [(i.get("prefix_placeholder"), i.get("file_mode"), i["_path"]) for i in items]
        return {
            name: _Placeholder(text, len(os.fsencode(text)) if mode == "binary" else TEXT)
            for text, mode, name in rows
            if text
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FetchError(
            f"cannot unpack {archive.file}: its {CONDA_PATHS} is damaged: {error!r}",
            "Ask for another version of that package.",
        ) from None
