"""Changing a shared library's names, in a way that can be undone.

The new strings and tags go into one more segment at the end of the file, so nothing of the library
moves. After that comes a record of the few bytes that were changed to point there.
"""

import hashlib
import json
import mmap
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from extdeps.platform import elf
from extdeps.platform.hard_links import open_to_change

_VERDEF, _VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_PT_PHDR = 6
_ENDING = struct.Struct("<Q16s")
_SIGNATURE = b"extdeps changes\n"
_LARGEST_PAGE = 1 << 16


class Changes(NamedTuple):
    names: Mapping[str, str] = {}
    """By its SONAME and by each name that it needs, a new one."""
    more_needed: tuple[str, ...] = ()
    more_run_paths: tuple[str, ...] = ()
    imported: Mapping[int, str] = {}
    """By a symbol's number, the name under which it is to come from another library."""
    weakened: tuple[int, ...] = ()


class _Undo(NamedTuple):
    key: str
    """Of the changes that were made."""
    size: int
    originals: list[tuple[int, str]]


class OriginalObject(elf.SharedObject):
    """A shared library as it was before any of our changes."""

    def mapped(self) -> mmap.mmap:
        with open(self.path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            for offset, original in _read_undo(file).originals:
                data[offset : offset + len(original) // 2] = bytes.fromhex(original)
        return data

    def apply(self, changes: Changes) -> None:
        """Replaces any earlier changes. If they were the same, its hard links stay."""
        key = hashlib.sha256(json.dumps(changes).encode()).hexdigest() if any(changes) else ""
        with open(self.path, "rb") as file:
            undo = _read_undo(file)
        if undo.key == key:
            return
        with self.mapped() as data:
            edits = self._edits(data, changes, undo.size) if key else {}
            inside = ((at, len(new)) for at, new in edits.items() if at < undo.size)
            originals = [(at, data[at : at + size].hex()) for at, size in inside]
        with open_to_change(self.path) as file:
            file.truncate(undo.size)
            restored = ((at, bytes.fromhex(original)) for at, original in undo.originals)
            for offset, content in (*restored, *edits.items()):
                os.pwrite(file.fileno(), content, offset)
            if key:
                record = json.dumps(_Undo(key, undo.size, originals)).encode()
                file.seek(0, os.SEEK_END)
                file.write(record + _ENDING.pack(len(record), _SIGNATURE))

    def _edits(self, data: mmap.mmap, changes: Changes, size: int) -> dict[int, bytes]:
        """By offset, the bytes to put there."""
        strings = bytearray(data[self.strings_at : self.strings_at + dict(self.tags)[elf.STRSZ]])
        places: dict[str, int] = {}

        def place_of(text: str) -> int:
            if text not in places:
                places[text] = len(strings)
                strings.extend(os.fsencode(text) + b"\0")
            return places[text]

        def renamed(index: int) -> int:
            new = changes.names.get(self.text(data, index))
            return place_of(new) if new else index

        edits = {}
        for entry in _chain(data, self.offset_of(_VERNEED), 12):
            edits[entry + 4] = struct.pack("<I", renamed(_word(data, entry + 4)))
        for number in changes.weakened:
            at = self.symbols_at + number * elf.SYMBOL.size + 4
            edits[at] = bytes([elf.WEAK | data[at] & 0xF])
        for number, name in changes.imported.items():
            at = self.symbols_at + number * elf.SYMBOL.size
            edits[at] = elf.SYMBOL.pack(place_of(name), elf.GLOBAL | data[at + 4] & 0xF, 0, 0, 0, 0)
            if versions := self.offset_of(elf.VERSYM):
                edits[versions + 2 * number] = struct.pack("<H", 1)
        tags = [
            (kind, renamed(value) if kind in (elf.NEEDED, elf.SONAME) else value)
            for kind, value in self.tags
        ]
        tags += [(elf.NEEDED, place_of(name)) for name in changes.more_needed]
        if changes.more_run_paths:
            kind = elf.RUNPATH if elf.RUNPATH in dict(tags) else elf.RPATH
            own = [self.text(data, value) for other, value in tags if other == kind]
            tags = [tag for tag in tags if tag[0] != kind]
            tags.append((kind, place_of(":".join(filter(None, [*own, *changes.more_run_paths])))))
        return edits | self._new_segment(data, tags, bytes(strings), size)

    def _new_segment(
        self, data: mmap.mmap, tags: list[tuple[int, int]], strings: bytes, size: int
    ) -> dict[int, bytes]:
        """It holds the table of segments, the tags and the strings."""
        loaded = [segment for segment in self.segments if segment.kind == elf.PT_LOAD]
        alignment = max(segment.alignment for segment in loaded)
        page, end = max(alignment, _LARGEST_PAGE), loaded[-1].address + loaded[-1].memory_size
        start = size + -size % 16
        shift = end + -end % page + start % page - start
        tags_at = start + (len(self.segments) + 1) * elf.SEGMENT.size
        strings_at = tags_at + (len(tags) + 1) * elf.TAG.size

        def moved(segment: elf.Segment, first: int, last: int) -> elf.Segment:
            place = first, first + shift, first + shift, last - first, last - first
            return elf.Segment(segment.kind, segment.flags, *place, segment.alignment)

        spans = {_PT_PHDR: (start, tags_at), elf.PT_DYNAMIC: (tags_at, strings_at)}
        segments = [
            moved(segment, *spans[segment.kind]) if segment.kind in spans else segment
            for segment in self.segments
        ]
        last = loaded[-1]._replace(flags=elf.READABLE | elf.WRITABLE, alignment=alignment)
        segments.insert(
            segments.index(loaded[-1]) + 1, moved(last, start, strings_at + len(strings))
        )
        values = {elf.STRTAB: strings_at + shift, elf.STRSZ: len(strings)}
        content = [
            *(elf.SEGMENT.pack(*segment) for segment in segments),
            *(elf.TAG.pack(kind, values.get(kind, value)) for kind, value in (*tags, (0, 0))),
            strings,
        ]
        edits = {
            start: b"".join(content),
            32: struct.pack("<Q", start),
            56: struct.pack("<H", len(segments)),
        }
        # The linker goes by sections.
        for number, section in enumerate(self.sections):
            if section.kind == elf.SHT_DYNAMIC:
                places = {number: (tags_at, strings_at - tags_at)}
                places[section.link] = strings_at, len(strings)
                for which, (offset, length) in places.items():
                    at = self.sections_at + which * elf.SECTION.size + 16
                    edits[at] = struct.pack("<QQQ", offset + shift, offset, length)
        return edits


def read_original(path: str, machine: str = "") -> OriginalObject | None:
    with suppress(ValueError):
        return OriginalObject(path, machine)
    return None


def _read_undo(file: BinaryIO) -> _Undo:
    size = file.seek(0, os.SEEK_END)
    length, signature = _ENDING.unpack(os.pread(file.fileno(), _ENDING.size, max(size - 24, 0)))
    if signature != _SIGNATURE or length > size - _ENDING.size:
        return _Undo("", size, [])
    try:
        return _Undo(*json.loads(os.pread(file.fileno(), length, size - _ENDING.size - length)))
    except TypeError as error:
        raise ValueError(str(error)) from None


def restore_names(path: str, real_names: Mapping[str, str]) -> None:
    """Undoes release 0.1's private names, which took the very bytes of the real ones."""
    if not (shared := elf.read_object(path)):
        return
    edits = {}
    with shared.mapped() as data:
        uses = [(value, 0) for kind, value in shared.tags if kind in (elf.NEEDED, elf.SONAME)]
        for entry in _chain(data, shared.offset_of(_VERDEF), 16):
            uses.append((_word(data, entry + _word(data, entry + 12)), entry + 8))
        for entry in _chain(data, shared.offset_of(_VERNEED), 12):
            versions = _chain(data, entry + _word(data, entry + 8), 12)
            uses += [(_word(data, entry + 4), 0), *((_word(data, at + 8), at) for at in versions)]
        for index, hash_at in uses:
            if real := os.fsencode(real_names.get(shared.text(data, index), "")):
                edits[shared.strings_at + index] = real
                edits |= {hash_at: struct.pack("<I", elf_hash(real))} if hash_at else {}
    if edits:
        with open_to_change(path) as file:
            for offset, content in edits.items():
                os.pwrite(file.fileno(), content, offset)


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _word(data: mmap.mmap, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _chain(data: mmap.mmap, entry: int, next_at: int) -> Iterator[int]:
    while entry:
        yield entry
        step = _word(data, entry + next_at)
        entry = step and entry + step
