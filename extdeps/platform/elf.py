"""Reading what a shared library says about itself, and changing those names in place."""

import mmap
import os
import struct
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from extdeps.facts import fact

Edit = tuple[int, bytes]
"""An offset in a file, and the bytes to put there."""

PRIVATE_MARK = "~"
"""Stands in each SONAME that we made up."""
_MAGIC = b"\x7fELF"
_MACHINES = {62: "x86_64", 183: "aarch64", 3: "i386", 40: "arm", 21: "ppc64", 243: "riscv"}
_HEADER = struct.Struct("<18xH12xQQ8xH2xH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<4xI16xQQ24x")
_TAG = struct.Struct("<QQ")
_SYMBOL = struct.Struct("<IBxH16x")
_PT_LOAD, _PT_DYNAMIC, _SHT_DYNSYM = 1, 2, 11
_NEEDED, _STRTAB, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_VERSYM, _VERDEF, _VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_GLOBAL_FUNCTIONS = (0x12, 0x1A)  # plain, and chosen at load time
_GNU_UNIQUE, _WEAK = 0xA0, 0x20
_HIDDEN_VERSION = 0x80
_OBJECT_HEADER = struct.Struct("<40xQ12xHH")
_OBJECT_SECTION = struct.Struct("<IIQ8xQQI20x")
_SHT_SYMTAB, _SHF_WRITE, _SHN_COMMON = 2, 1, 0xFFF2
_VARIABLE_TYPES = (1, 6)  # plain, and thread-local


class SharedObject:
    """A shared library or a program. Raises ValueError, with the reason, for any other file."""

    def __init__(self, path: str, machine: str = "") -> None:
        self.path = path
        try:
            with open(path, "rb") as file:
                if file.read(4) != _MAGIC:
                    raise struct.error
            with self._mapped() as data:
                self._read(data, machine)
        except (struct.error, KeyError, StopIteration, OverflowError):
            raise ValueError(f"{path} is not a shared library, or is cut short") from None
        except OSError as error:
            raise ValueError(f"{path} cannot be read: {error.strerror}") from None

    def _mapped(self) -> mmap.mmap:
        with open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _read(self, data: mmap.mmap, machine: str) -> None:
        number, segments_at, sections_at, segment_count, section_count = _HEADER.unpack_from(data)
        self.machine = _MACHINES.get(number, f"the processor {number}")
        if machine and self.machine != machine:
            raise ValueError(
                f"{self.path} is built for {self.machine}, and this machine is {machine}"
            )
        segments = [
            _SEGMENT.unpack_from(data, segments_at + index * _SEGMENT.size)
            for index in range(segment_count)
        ]
        if any(start + size > len(data) for _, start, _, size in segments):
            raise ValueError(f"{self.path} is cut short")
        self._loaded = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
        _, start, _, size = next(segment for segment in segments if segment[0] == _PT_DYNAMIC)
        tags = list(_TAG.iter_unpack(data[start : start + size]))
        self._tags = tags[: next((at for at, tag in enumerate(tags) if not tag[0]), None)]
        self._strings = self._offset(_STRTAB)
        sections = data[sections_at : sections_at + section_count * _SECTION.size]
        tables = (
            section[1:] for section in _SECTION.iter_unpack(sections) if section[0] == _SHT_DYNSYM
        )
        self._symbols_at, self._symbols_size = next(tables, (0, 0))

        def texts(*kinds: int) -> list[str]:
            return [self._text(data, value) for kind, value in self._tags if kind in kinds]

        self.soname = "".join(texts(_SONAME)[:1])
        self.needed = texts(_NEEDED)
        home = os.path.dirname(self.path)
        self.run_paths = [
            os.path.normpath(folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", home))
            for folders in texts(_RPATH, _RUNPATH)
            for folder in folders.split(":")
        ]

    def _offset(self, kind: int) -> int:
        """Where in the file a tag points, or 0 if there is no such tag."""
        address = dict(self._tags).get(kind, -1)
        holding = (segment for segment in self._loaded if 0 <= address - segment[1] < segment[2])
        return next((int(start + address - base) for start, base, _ in holding), 0)

    def _text(self, data: mmap.mmap, index: int) -> str:
        start = self._strings + index
        return os.fsdecode(data[start : data.find(b"\0", start)])

    def _symbols(self, data: mmap.mmap) -> bytes:
        table = data[self._symbols_at : self._symbols_at + self._symbols_size]
        return table[: len(table) - len(table) % _SYMBOL.size]

    def functions(self) -> Iterator[str]:
        """The functions that a program can link to."""
        with self._mapped() as data:
            versions = self._offset(_VERSYM)
            for index, (name, kind, section) in enumerate(_SYMBOL.iter_unpack(self._symbols(data))):
                is_superseded = versions and data[versions + 2 * index + 1] & _HIDDEN_VERSION
                is_function = kind in _GLOBAL_FUNCTIONS and section and not is_superseded
                if is_function and (text := self._text(data, name)) not in ("_init", "_fini"):
                    yield text

    def imports(self) -> set[str]:
        """The functions and variables that it cannot do without, and that have no version."""
        with self._mapped() as data:
            versions = self._offset(_VERSYM)
            return {
                self._text(data, name)
                for index, (name, kind, section) in enumerate(
                    _SYMBOL.iter_unpack(self._symbols(data))
                )
                if kind >> 4 == 1
                and not section
                and not (versions and data[versions + 2 * index] > 1)
            }

    def calls_any(self, names: Collection[str]) -> bool:
        with self._mapped() as data:
            symbols = _SYMBOL.iter_unpack(self._symbols(data))
            return any(not section and self._text(data, at) in names for at, _, section in symbols)

    def renaming(self, names: Mapping[str, str]) -> list[Edit]:
        """What gives it another SONAME, and other names for what it needs, of the same lengths."""
        edits: dict[int, bytes] = {}
        with self._mapped() as data:
            uses = [(value, 0) for kind, value in self._tags if kind in (_NEEDED, _SONAME)]
            for index, hash_at in (*uses, *self._version_names(data)):
                if new := names.get(self._text(data, index)):
                    edits[self._strings + index] = os.fsencode(new)
                    if hash_at:
                        edits[hash_at] = struct.pack("<I", _elf_hash(os.fsencode(new)))
            # A linker stores a name that ends another only once.
            starts = {
                self._strings + index for index in memoryview(self._symbols(data)).cast("I")[::6]
            }
            for start in (self._strings + index for index, _ in uses):
                inside = range(start + 1, start + len(edits.get(start, b"")))
                if inside and (data[start - 1] or not starts.isdisjoint(inside)):
                    raise ValueError(
                        f"{self.path} shares the text of a library's name with another"
                    )
            return [(at, new) for at, new in edits.items() if data[at : at + len(new)] != new]

    def _version_names(self, data: mmap.mmap) -> Iterator[tuple[int, int]]:
        """Each name among the symbol versions, which may be a SONAME, with where its hash lies."""
        for entry in _chain(data, self._offset(_VERDEF), 16):
            yield _word(data, entry + _word(data, entry + 12)), entry + 8
        for entry in _chain(data, self._offset(_VERNEED), 12):
            yield _word(data, entry + 4), 0
            for version in _chain(data, entry + _word(data, entry + 8), 12):
                yield _word(data, version + 8), version

    def weakening(self) -> list[Edit]:
        """What makes its GNU unique symbols weak. A process shares those whatever the SONAME."""
        with self._mapped() as data:
            kinds = self._symbols(data)[4 :: _SYMBOL.size]
        return [
            (self._symbols_at + index * _SYMBOL.size + 4, bytes([_WEAK | kind & 0xF]))
            for index, kind in enumerate(kinds)
            if kind & 0xF0 == _GNU_UNIQUE
        ]


def read_object(path: str, machine: str = "") -> SharedObject | None:
    with suppress(ValueError):
        return SharedObject(path, machine)
    return None


@fact
def is_native(path: str) -> bool:
    return read_object(path, os.uname().machine) is not None


class ObjectSymbols(NamedTuple):
    defined: set[str]
    undefined: set[str]
    variables: set[str]
    """Those that can be written while the program runs."""


def object_symbols(path: str) -> ObjectSymbols:
    """Of a compiler's output. One that is not ELF, as clang's for LTO, may hold anything."""
    with open(path, "rb") as file:
        data = file.read()
    if not data.startswith(_MAGIC):
        return ObjectSymbols(set(), set(), {path})
    start, count, names_at = _OBJECT_HEADER.unpack_from(data)
    sections = list(_OBJECT_SECTION.iter_unpack(data[start : start + count * _OBJECT_SECTION.size]))
    if not sections:  # there are too many for the header to count
        return ObjectSymbols(set(), set(), {path})

    def text(table: int, index: int) -> str:
        first = sections[table][3] + index
        return os.fsdecode(data[first : data.find(b"\0", first)])

    writable = {_SHN_COMMON} | {
        number
        for number, (name, _, flags, *_) in enumerate(sections)
        if flags & _SHF_WRITE and not text(names_at, name).startswith(".data.rel.ro")
    }
    found = ObjectSymbols(set(), set(), set())
    for _, kind, _, offset, size, strings in sections:
        table = data[offset : offset + size] if kind == _SHT_SYMTAB else b""
        for index, info, section in _SYMBOL.iter_unpack(table):
            if name := text(strings, index):
                (found.defined if section else found.undefined).add(name)
            if name and section in writable and info & 0xF in _VARIABLE_TYPES:
                found.variables.add(name)
    return found


def _word(data: mmap.mmap, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _chain(data: mmap.mmap, entry: int, next_at: int) -> Iterator[int]:
    while entry:
        yield entry
        step = _word(data, entry + next_at)
        entry = step and entry + step


def _elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value
