"""Files that hold the path of their own library, and making them right for where it lies."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from extdeps.errors import StoreError
from extdeps.store.files import (
    files_under,
    inodes,
    link_or_copy,
    open_to_change,
    read_record,
    write_record,
)
from extdeps.store.layout import Store
from extdeps.store.receipt import TREE

PREFIX_FILE = "prefix.json"
TEXT = 0
BUILD_PADDING = 120
"""Lengthens the path that a library is built at, so that its binaries have room for another."""
_PADDED_FILE = "padded.json"
_LARGEST_TEXT = 1 << 20


class Prefixed(NamedTuple):
    root: str
    """The path that the files hold."""
    files: Mapping[str, int]
    """For a binary, the longest path that it has room for; otherwise TEXT."""


class _Padded(NamedTuple):
    """The binaries in which a build has written its prefix."""

    entry: str
    """The path that they hold. Slashes at its end keep its length, so no byte after it moves."""
    files: tuple[str, ...]


def read_prefixed(entry: str) -> Prefixed | None:
    return read_record(Prefixed, os.path.join(entry, PREFIX_FILE))


def note_prefixed(folder: str, files: Mapping[str, int]) -> None:
    """Adds to the files of a staging folder that hold its path."""
    if files:
        known = read_prefixed(folder)
        prefixed = Prefixed(os.path.join(folder, TREE), {**files, **(known.files if known else {})})
        write_record(os.path.join(folder, PREFIX_FILE), prefixed)


def note_built_files(folder: str) -> None:
    """Notes the binaries and the .pc, CMake and other text files that hold the build's prefix."""
    root, texts, binaries = os.path.join(folder, TREE), {}, []
    for path in files_under(root):
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb") as file:
                content = file.read()
            if os.fsencode(folder) not in content:
                continue
            if b"\0" in content or len(content) > _LARGEST_TEXT:
                binaries.append(path[len(root) + 1 :])
            else:
                texts[path[len(root) + 1 :]] = TEXT
    note_prefixed(folder, texts)
    if binaries:
        write_record(os.path.join(folder, _PADDED_FILE), _Padded(folder, tuple(binaries)))
        if not read_prefixed(folder):  # which is what tells that the store has moved
            write_record(os.path.join(folder, PREFIX_FILE), Prefixed(root, {}))


def replace_prefix(path: str, old: str, new: str, room: int) -> None:
    before, after = os.fsencode(old), os.fsencode(new)
    if room != TEXT:
        _require_room(path, new, room)
    with open_to_change(path) as file:
        data = bytearray(file.read())
        start = data.find(before) if room != TEXT else -1
        # In a binary each C string keeps its place, and NULs fill what a shorter path leaves.
        while start >= 0 and (end := data.find(b"\0", start)) >= 0:
            text = data[start:end]
            width = len(text) + text.count(before) * (room - len(before))
            data[start : start + width] = text.replace(before, after).ljust(width, b"\0")
            start = data.find(before, start + width)
        file.seek(0)
        file.write(data.replace(before, after) if room == TEXT else data)
        file.truncate()


def _require_room(path: str, new: str, room: int) -> None:
    if len(os.fsencode(new)) > room:
        raise StoreError(
            f"{os.path.basename(path)} has room for a path of {room} bytes, and {new} is longer",
            "Set EXTDEPS_HOME to a shorter path.",
        )


def _relocate_padded(folder: str, entry: str) -> tuple[str, ...]:
    """Returns the files that it changed."""
    if not (padded := read_record(_Padded, os.path.join(folder, _PADDED_FILE))):
        return ()
    room = len(os.fsencode(padded.entry))
    _require_room(padded.files[0], entry, room)
    new = os.fsdecode(os.fsencode(entry).ljust(room, b"/"))
    for name in padded.files:
        replace_prefix(os.path.join(folder, TREE, name), padded.entry, new, TEXT)
    write_record(os.path.join(folder, _PADDED_FILE), padded._replace(entry=new))
    return padded.files


def relocate(folder: str, entry: str) -> None:
    """Makes the files in a staging `folder` right for its place as `entry`."""
    from extdeps.install.file_digests import write_digests

    if prefixed := read_prefixed(folder):
        root = os.path.join(entry, TREE)
        for name, room in prefixed.files.items():
            # A text may also name the prefix that a build step was given, beside the root.
            old, new = (
                (prefixed.root, root) if room else map(os.path.dirname, (prefixed.root, root))
            )
            replace_prefix(os.path.join(folder, TREE, name), old, new, room)
        write_digests(folder, changed=[*prefixed.files, *_relocate_padded(folder, entry)])
        write_record(os.path.join(folder, PREFIX_FILE), prefixed._replace(root=root))


def has_moved(entry: str) -> bool:
    prefixed = read_prefixed(entry)
    return prefixed is not None and prefixed.root != os.path.join(entry, TREE)


def repair_moved(entry: str, store: Store) -> None:
    """Puts a copy that holds today's path in an entry's place. One that is damaged is left."""
    from extdeps.install.file_digests import changed_files

    with store.lock(os.path.basename(entry), "repairing paths"), store.staging() as folder:
        present = inodes([entry])
        if has_moved(entry) and not changed_files(entry):
            for path in files_under(entry):
                link_or_copy(path, folder + path[len(entry) :])
            relocate(folder, entry)
            store.publish(folder, entry, present, keep_old=True)
