"""Unpacking a variant. A whole package that another entry has is linked from there."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from extdeps.errors import FetchError
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.unpack.selection import CONDA_PATHS, notes_folder
from extdeps.install.file_digests import digest_or_target, read_digests
from extdeps.install.private_names import read_real_names
from extdeps.install.relocation import TEXT, note_prefixed, read_prefixed, replace_prefix
from extdeps.recipe.schema import Archive, Variant
from extdeps.resolve.rebuilding import SOURCES
from extdeps.store.files import link_or_copy, read_record, unique_name, write_record
from extdeps.store.layout import Store
from extdeps.store.receipt import TREE

PACKAGES_FILE = "packages.json"
_FileLists = dict[str, Any]
"""By a package's digest. The lists are long, so only those that are used are looked into."""


class UnpackedVariant(NamedTuple):
    files: Mapping[Archive, Sequence[str]]
    """Of each whole package."""
    real_names: Mapping[str, str]
    """By each private name that the files brought from another entry."""


class _Placeholder(NamedTuple):
    text: str
    room: int


def unpack_variant(variant: Variant, folder: str, fetcher: Fetcher, reuse: bool) -> UnpackedVariant:
    """Fills the tree of a staging `folder`."""
    os.mkdir(root := os.path.join(folder, TREE))
    archives = variant.archive
    if variant.build:  # kept, so that it can be built again without a network
        for archive, path in zip(archives, fetcher.prefetch(archives), strict=True):
            os.makedirs(home := f"{folder}/{SOURCES}/{archive.digest}", exist_ok=True)
            shutil.copyfile(path, f"{home}/{archive.file}")  # it may be a link to a user's file
    if not any(archive.is_whole_package for archive in archives):
        return UnpackedVariant(fetcher.unpack(archives, root).files, {})
    with fetcher.store.staging() as scratch:
        linked = list(_link_from_entries(archives, fetcher.store, scratch)) if reuse else []
        # Reversed, so that the package that was asked for wins over those that it needs.
        files = fetcher.unpack(archives[::-1], root, {one: copy for one, _, copy in linked}).files
    owners = {name: archive for archive, names in files.items() for name in names}
    donors = {archive: entry for archive, entry, _ in linked}
    rooms = {}
    for archive in (archive for archive in files if archive.subdir):
        found = _placeholders(archive, root) if archive not in donors else _held(donors[archive])
        for name, (text, room) in found.items():
            if owners.get(name) == archive and not os.path.islink(path := f"{root}/{name}"):
                replace_prefix(path, text, root, room)
                rooms[name] = room
    note_prefixed(folder, rooms)
    if not (variant.patch or variant.build):
        intact = (one for one, names in files.items() if all(owners[n] == one for n in names))
        write_record(f"{folder}/{PACKAGES_FILE}", {one.digest: files[one] for one in intact})
    names = {k: v for entry in {*donors.values()} for k, v in read_real_names(entry).items()}
    return UnpackedVariant(files, names)


def _link_from_entries(
    archives: Sequence[Archive], store: Store, scratch: str
) -> Iterator[tuple[Archive, str, str]]:
    """Each package that an entry has undamaged, with that entry and a new folder of its files."""
    wanted = {archive.digest: archive for archive in archives if archive.is_whole_package}
    for entry in store.libraries_named(""):
        held = read_record(_FileLists, os.path.join(entry, PACKAGES_FILE)) or {}
        with suppress(OSError, ValueError, TypeError):  # it may be going, or be damaged
            shared = [digest for digest in wanted if digest in held]
            recorded = read_digests(entry) if shared else {}
            for digest in shared:
                copy = os.path.join(scratch, unique_name())
                for name in held[digest]:
                    link_or_copy(f"{entry}/{TREE}/{name}", f"{copy}/{name}")
                if all(digest_or_target(f"{copy}/{n}") == recorded.get(n) for n in held[digest]):
                    yield wanted.pop(digest), entry, copy


def _held(entry: str) -> dict[str, _Placeholder]:
    prefixed = read_prefixed(entry)
    return (
        {k: _Placeholder(prefixed.root, v) for k, v in prefixed.files.items()} if prefixed else {}
    )


def _placeholders(archive: Archive, root: str) -> dict[str, _Placeholder]:
    """The files in which a conda package stands in for its prefix."""
    try:
        with open(os.path.join(root, *notes_folder(archive), CONDA_PATHS), "rb") as file:
            items = json.load(file)["paths"]
        return {
            item["_path"]: _Placeholder(text, len(os.fsencode(text)) if is_binary else TEXT)
            for item in items
            if (text := item.get("prefix_placeholder"))
            for is_binary in [item.get("file_mode") == "binary"]
        }
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FetchError(
            f"cannot unpack {archive.file}: its {CONDA_PATHS} is damaged: {error!r}",
            "Ask for another version of that package.",
        ) from None
