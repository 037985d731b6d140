"""The symbols of a compiler's output."""

import os
import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

from extdeps.platform import elf

_HEADER = struct.Struct("<40xQ12xHH")
_SHT_SYMTAB, _SHF_WRITE, _SHN_COMMON = 2, 1, 0xFFF2


class _Symbol(NamedTuple):
    offset: int
    name: str
    kind: int
    is_hidden: bool
    is_defined: bool
    is_writable: bool

    @property
    def is_variable(self) -> bool:
        return self.kind & 0xF in (elf.OBJECT, elf.THREAD_LOCAL)


class ObjectSymbols(NamedTuple):
    defined: set[str]
    undefined: set[str]
    variables: set[str]
    """Those that can be written while the program runs."""


def object_symbols(path: str) -> ObjectSymbols:
    """One that cannot be read, as clang's for LTO, may hold anything."""
    symbols = list(_symbols(path))
    variables = {symbol.name for symbol in symbols if symbol.is_variable and symbol.is_writable}
    return ObjectSymbols(
        {symbol.name for symbol in symbols if symbol.is_defined},
        {symbol.name for symbol in symbols if not symbol.is_defined},
        variables if symbols else {path},
    )


def statics_of(path: str) -> set[str]:
    """Its inline and template variables that a library could have too."""
    return {
        symbol.name
        for symbol in _symbols(path)
        if symbol.is_variable and symbol.is_defined and not symbol.is_hidden
        if symbol.kind & 0xF0 in (elf.WEAK, elf.UNIQUE) and elf.is_static_name(symbol.name)
    }


def c_functions_of(path: str) -> set[str]:
    """Those that it exports under a name that is not mangled."""
    return {
        symbol.name
        for symbol in _symbols(path)
        if symbol.kind == elf.GLOBAL | elf.FUNCTION and symbol.is_defined and not symbol.is_hidden
        if not symbol.name.startswith("_Z")
    }


def undefine(path: str, names: Collection[str]) -> None:
    """Makes the linker take those symbols from elsewhere."""
    with open(path, "r+b") as file:
        for symbol in _symbols(path):
            if symbol.name in names:
                undefined = elf.SYMBOL.pack(0, elf.GLOBAL | symbol.kind & 0xF, 0, 0, 0, 0)
                os.pwrite(file.fileno(), undefined[4:], symbol.offset + 4)


def _symbols(path: str) -> Iterator[_Symbol]:
    with open(path, "rb") as file:
        data = file.read()
    if not data.startswith(elf.MAGIC):
        return
    start, count, names_at = _HEADER.unpack_from(data)
    sections = elf.read_sections(data, start, count)  # none, if they are too many to count

    def text(table: int, index: int) -> str:
        first = sections[table].offset + index
        return os.fsdecode(data[first : data.find(b"\0", first)])

    writable = {_SHN_COMMON} | {
        number
        for number, section in enumerate(sections)
        if section.flags & _SHF_WRITE
        and not text(names_at, section.name).startswith(".data.rel.ro")
    }
    for table in (section for section in sections if section.kind == _SHT_SYMTAB):
        for at in range(table.offset, table.offset + table.size, elf.SYMBOL.size):
            index, kind, visibility, section, _, _ = elf.SYMBOL.unpack_from(data, at)
            if name := text(table.link, index):
                yield _Symbol(
                    at, name, kind, bool(visibility & 3), bool(section), section in writable
                )
