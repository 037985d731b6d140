"""Files that hold the path of their own library, and making them right for where it lies."""

import os
import re

from extdeps.errors import StoreError
from extdeps.installing.file_digests import intact_files, write_digests
from extdeps.platform.hard_links import open_to_change
from extdeps.resolving.status import moved_entry
from extdeps.store.files import files_under, inodes, link_or_copy
from extdeps.store.layout import Store
from extdeps.store.receipt import TREE, Padded, Prefixed, Receipt, read_receipt, write_receipt

TEXT = 0
"""The room for a path in a text file, which has no limit."""
BUILD_PADDING = 120
"""Lengthens the path that a library is built at, so that its binaries have room for another."""
_LARGEST_TEXT = 1 << 20
_LONGEST_FIRST_LINE = 255


def note_built_files(folder: str, receipt: Receipt) -> Receipt:
    """Adds the binaries and the .pc, CMake and other text files that hold the build's prefix."""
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
    files = {**texts, **(receipt.prefixed.files if receipt.prefixed else {})}
    return receipt._replace(
        prefixed=Prefixed(root, files) if files or binaries else None,
        padded=Padded(folder, tuple(binaries)) if binaries else None,
    )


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
        file.write(_runnable(data.replace(before, after), after) if room == TEXT else data)
        file.truncate()


def _runnable(text: bytearray, prefix: bytes) -> bytes | bytearray:
    """The kernel ends a script's interpreter at a space, and reads only so much of the line."""
    match = re.match(rb"#![ \t]*(%b\S*)(.*)" % re.escape(prefix), text)
    if not match or (len(match[0]) <= _LONGEST_FIRST_LINE and not re.search(rb"\s", prefix)):
        return text
    line = b"#!/usr/bin/env -S '%b'%b" % (match[1], match[2])
    if len(line) > _LONGEST_FIRST_LINE or re.search(rb"['\\=\n]", match[1]):
        line = b"#!/usr/bin/env -S %b%b" % (match[1].rpartition(b"/")[2], match[2])  # as conda does
    return line + text[match.end() :]


def _require_room(path: str, new: str, room: int) -> None:
    if len(os.fsencode(new)) > room:
        raise StoreError(
            f"{os.path.basename(path)} has room for a path of {room} bytes, and {new} is longer",
            "Set EXTDEPS_HOME to a shorter path.",
        )


def relocate(folder: str, receipt: Receipt, entry: str) -> Receipt:
    """Makes the files in a staging `folder` right for its place as `entry`."""
    prefixed, padded, root = receipt.prefixed, receipt.padded, os.path.join(entry, TREE)
    if not prefixed:
        return receipt
    sound = intact_files(folder, [*prefixed.files, *(padded.files if padded else ())])
    for name, room in prefixed.files.items():
        if not os.path.isfile(os.path.join(folder, TREE, name)):
            continue
        # A text may also name the prefix that a build step was given, beside the root.
        old, new = (prefixed.root, root) if room else (os.path.dirname(prefixed.root), entry)
        replace_prefix(os.path.join(folder, TREE, name), old, new, room)
    if padded:
        _require_room(padded.files[0], entry, room := len(os.fsencode(padded.entry)))
        new = os.fsdecode(os.fsencode(entry).ljust(room, b"/"))
        for name in padded.files:
            replace_prefix(os.path.join(folder, TREE, name), padded.entry, new, TEXT)
        padded = padded._replace(entry=new)
    write_digests(folder, changed=sound)
    return receipt._replace(prefixed=prefixed._replace(root=root), padded=padded)


def repair_moved(entry: str, store: Store) -> None:
    """Puts a copy that holds today's path in an entry's place. Any damage stays, for `verify`."""
    with store.lock(os.path.basename(entry), "repairing paths"), store.staging() as folder:
        present, receipt = inodes([entry]), read_receipt(entry)
        if receipt and moved_entry(entry, receipt):
            for path in files_under(entry):
                link_or_copy(path, folder + path[len(entry) :])
            try:
                write_receipt(folder, relocate(folder, receipt, entry))
            except (FileNotFoundError, ValueError) as error:
                raise StoreError(
                    f"the store has moved, and the paths in {entry} cannot be made right: {error}",
                    "Run `extdeps verify`, and install the damaged library again.",
                ) from None
            store.publish(folder, entry, present, keep_old=True)
