"""Reading what a shared library says about itself."""

import mmap
import os
import re
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from extdeps.facts import fact
from extdeps.forks import cached_property

MAGIC = b"\x7fELF"
MACHINES = {62: "x86_64", 183: "aarch64", 3: "i386", 40: "arm", 21: "ppc64", 243: "riscv"}
HEADER = struct.Struct("<18xH12xQQ8xH2xH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
TAG = struct.Struct("<QQ")
SYMBOL = struct.Struct("<IBBHQQ")
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_RELRO = 1, 2, 3, 0x6474E552
SHT_STRTAB, SHT_DYNAMIC, SHT_DYNSYM = 3, 6, 11
NEEDED, STRTAB, STRSZ, SONAME, RPATH, RUNPATH = 1, 5, 10, 14, 15, 29
RELA, RELASZ, _RELR, VERSYM = 7, 8, 36, 0x6FFFFFF0
EXECUTABLE, WRITABLE, READABLE = 1, 2, 4
GLOBAL, WEAK, UNIQUE = 0x10, 0x20, 0xA0
OBJECT, FUNCTION, THREAD_LOCAL = 1, 2, 6
_GLOBAL_FUNCTIONS = (0x12, 0x1A)  # plain, and chosen at load time
_HIDDEN_VERSION = 0x80


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int
    memory_size: int
    alignment: int

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.memory_size


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Static(NamedTuple):
    """An inline or template variable. Each library that uses one has a definition of it."""

    number: int
    """Its place among the symbols."""
    kind: int
    size: int
    is_writable: bool
    is_versioned: bool
    value: bytes | None
    """What it starts as, if that is known to hold no address. Empty for zeros."""


class SharedObject:
    """A shared library or a program. Raises ValueError, with the reason, for any other file."""

    def __init__(self, path: str, machine: str = "") -> None:
        self.path = path
        self._relocated: set[int] | None = None
        try:
            with open(path, "rb") as file:
                if file.read(4) != MAGIC:
                    raise struct.error
            with self.mapped() as data:
                self._read(data, machine)
        except (struct.error, KeyError, StopIteration, OverflowError):
            raise ValueError(f"{path} is not a shared library, or is cut short") from None
        except OSError as error:
            raise ValueError(f"{path} cannot be read: {error.strerror}") from None

    def mapped(self) -> mmap.mmap:
        with open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _read(self, data: mmap.mmap, machine: str) -> None:
        number, segments_at, self.sections_at, segment_count, count = HEADER.unpack_from(data)
        self.machine = MACHINES.get(number, f"the processor {number}")
        if machine and self.machine != machine:
            raise ValueError(
                f"{self.path} is built for {self.machine}, and this machine is {machine}"
            )
        self.segments = [
            Segment(*SEGMENT.unpack_from(data, segments_at + index * SEGMENT.size))
            for index in range(segment_count)
        ]
        if any(segment.offset + segment.size > len(data) for segment in self.segments):
            raise ValueError(f"{self.path} is cut short")
        dynamic = next(segment for segment in self.segments if segment.kind == PT_DYNAMIC)
        tags = list(TAG.iter_unpack(data[dynamic.offset : dynamic.offset + dynamic.size]))
        self.tags = tags[: next((at for at, tag in enumerate(tags) if not tag[0]), None)]
        self.strings_at = self.offset_of(STRTAB)
        self.sections = read_sections(data, self.sections_at, count)
        tables = ((item.offset, item.size) for item in self.sections if item.kind == SHT_DYNSYM)
        self.symbols_at, self._symbols_size = next(tables, (0, 0))

        def texts(*kinds: int) -> list[str]:
            return [self.text(data, value) for kind, value in self.tags if kind in kinds]

        self.soname = "".join(texts(SONAME)[:1])
        self.needed = texts(NEEDED)
        home = os.path.dirname(self.path)
        self.run_paths = [
            os.path.normpath(folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", home))
            for folders in texts(RPATH, RUNPATH)
            for folder in folders.split(":")
        ]

    @property
    def is_program(self) -> bool:
        return not self.soname and any(segment.kind == PT_INTERP for segment in self.segments)

    def segment_with(self, address: int, kind: int = PT_LOAD) -> Segment | None:
        holding = (item for item in self.segments if item.kind == kind and item.holds(address))
        return next(holding, None)

    def offset_of(self, kind: int) -> int:
        """Where in the file a tag points, or 0 if there is no such tag."""
        segment = self.segment_with(address := dict(self.tags).get(kind, -1))
        return segment.offset + address - segment.address if segment else 0

    def text(self, data: mmap.mmap, index: int) -> str:
        start = self.strings_at + index
        return os.fsdecode(data[start : data.find(b"\0", start)])

    def symbols(self, data: mmap.mmap) -> bytes:
        table = data[self.symbols_at : self.symbols_at + self._symbols_size]
        return table[: len(table) - len(table) % SYMBOL.size]

    def functions(self) -> Iterator[str]:
        """The functions that a program can link to."""
        with self.mapped() as data:
            versions = self.offset_of(VERSYM)
            symbols = SYMBOL.iter_unpack(self.symbols(data))
            for index, (name, kind, _, section, _, _) in enumerate(symbols):
                is_superseded = versions and data[versions + 2 * index + 1] & _HIDDEN_VERSION
                is_function = kind in _GLOBAL_FUNCTIONS and section and not is_superseded
                if is_function and (text := self.text(data, name)) not in ("_init", "_fini"):
                    yield text

    @cached_property
    def function_names(self) -> frozenset[str]:
        return frozenset(self.functions())

    def imports(self) -> set[str]:
        """The functions and variables that it cannot do without, and that have no version."""
        with self.mapped() as data:
            versions = self.offset_of(VERSYM)
            symbols = SYMBOL.iter_unpack(self.symbols(data))
            return {
                self.text(data, name)
                for index, (name, kind, _, section, _, _) in enumerate(symbols)
                if kind & 0xF0 == GLOBAL and not section
                if not (versions and data[versions + 2 * index] > 1)
            }

    def uses(self, names: Collection[str]) -> list[int]:
        """The numbers of those symbols that it takes from another library."""
        return self._numbers(names, is_defined=False)

    def string_variable(self, name: str) -> bytes:
        """What an exported array of char holds."""
        [number] = self._numbers([name], is_defined=True)
        with self.mapped() as data:
            address = SYMBOL.unpack_from(data, self.symbols_at + number * SYMBOL.size)[4]
            segment = self.segment_with(address)
            assert segment
            start = segment.offset + address - segment.address
            return data[start : data.find(b"\0", start)]

    def holds_any(self, texts: Collection[str]) -> bool:
        with self.mapped() as data:
            return any(data.find(os.fsencode(text) + b"\0") >= 0 for text in texts)

    @property
    def replaces_malloc(self) -> bool:
        return bool(self._numbers(["malloc"], is_defined=True))

    def _numbers(self, names: Collection[str], is_defined: bool) -> list[int]:
        with self.mapped() as data:
            end = self.strings_at + dict(self.tags).get(STRSZ, 0)
            if all(data.find(f"{name}\0".encode(), self.strings_at, end) < 0 for name in names):
                return []
            return [
                index
                for index, (name, _, _, section, _, _) in enumerate(
                    SYMBOL.iter_unpack(self.symbols(data))
                )
                if bool(section) == is_defined and self.text(data, name) in names
            ]

    def statics(self) -> dict[str, Static]:
        """By name. GCC marks them as unique; clang leaves them weak, like the tables of a class."""
        kinds = bytes(a | b for a in (WEAK, UNIQUE) for b in (OBJECT, THREAD_LOCAL))
        found = {}
        with self.mapped() as data:
            table, versions = self.symbols(data), self.offset_of(VERSYM)
            for match in re.finditer(b"[%b]" % re.escape(kinds), table[4 :: SYMBOL.size]):
                index = match.start()
                name, kind, _, section, at, size = SYMBOL.unpack_from(table, index * SYMBOL.size)
                if not section:
                    continue
                is_writable, value = True, None
                if kind & 0xF == OBJECT and (segment := self.segment_with(at)):
                    start = at - segment.address
                    is_sealed = self.segment_with(at, PT_RELRO)
                    is_writable = bool(segment.flags & WRITABLE and not is_sealed)
                    if start >= segment.size:
                        value = b""
                    elif size < 8 or (is_writable and not self._holds_address(data, at, size)):
                        value = data[segment.offset + start : segment.offset + start + size]
                text = self.text(data, name)
                if kind & 0xF0 == UNIQUE or (is_writable and is_static_name(text)):
                    is_versioned = bool(versions and data[versions + 2 * index] > 1)
                    found[text] = Static(index, kind, size, is_writable, is_versioned, value)
        return found

    def _holds_address(self, data: mmap.mmap, at: int, size: int) -> bool:
        """Whether the loader may write into that variable."""
        tags, start = dict(self.tags), self.offset_of(RELA)
        if self._relocated is None:
            table = data[start : start + tags.get(RELASZ, 0) // 24 * 24]
            self._relocated = set(memoryview(table).cast("Q")[::3])
        return _RELR in tags or not self._relocated.isdisjoint(range(at - at % 8, at + size, 8))


def is_static_name(name: str) -> bool:
    """False for the tables of a class, which are weak variables too."""
    return not name.startswith("_ZT")


def is_of_standard_library(name: str) -> bool:
    return re.match(r"_Z(G[VR])?Z*N?K?(S[tabsiod]|9__gnu_cxx)", name) is not None


def read_sections(data: mmap.mmap | bytes, start: int, count: int) -> list[Section]:
    table = data[start : start + count * SECTION.size]
    return list(map(Section._make, SECTION.iter_unpack(table)))


def read_object(path: str, machine: str = "") -> SharedObject | None:
    with suppress(ValueError):
        return SharedObject(path, machine)
    return None


def read_with_dependencies(paths: Iterable[str]) -> Iterator[SharedObject]:
    """The libraries, and all that their run paths lead to of what they need."""
    files = list(dict.fromkeys(map(os.path.realpath, paths)))
    for shared in filter(None, map(read_object, files)):
        needs = (f"{folder}/{name}" for name in shared.needed for folder in shared.run_paths)
        files += sorted({*map(os.path.realpath, filter(os.path.isfile, needs))} - {*files})
        yield shared


@fact
def is_native(path: str) -> bool:
    return read_object(path, os.uname().machine) is not None
