"""Writing small shared libraries, on a machine that may have no compiler."""

import os
import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate

from extdeps.hook.isolation import DLOPEN_FLAGS, LIVE_ENVIRON
from extdeps.platform import elf
from extdeps.platform.elf_editing import elf_hash

_HEADER = struct.Struct("<4s5B7xHHIQQQIHHHHHH")
_RELOCATION = struct.Struct("<QIIq")
_PAGE = 1 << 16
_SHARED, _PT_STACK = 3, 0x6474E551
_HASH, _SYMTAB, _RELAENT, _SYMENT = 4, 6, 9, 11
_GLOB_DAT = {"x86_64": 6, "aarch64": 1025}
_SECTION_NAMES = (".dynstr", ".dynsym", ".dynamic", ".data", ".shstrtab")
_CONTENT_SECTION = 4
_VARIABLE_ALIGNMENT = 128
_INDIRECT = 10
# Assembled from helpers.S.
DLOPEN_CODE = {
    "x86_64": bytes.fromhex(
        "4885ff74314c8b0de4fffeff488d054100000031c9440fb7004585c074230fb65408023a140f7514"
        "ffc184d275f0488d7c0802410b31ff25bcfffeff4c01c0ebd2410fb654090484d274e83a140f75e6"
        "ffc1ebed"
    ),
    "aarch64": bytes.fromhex(
        "000200b471fff7582f4640b8a9020010ea0309aaec0300aa4b2540786b01003429010b8b4d154038"
        "8e154038bf010e6b01ffff548dffff35e0030aaa21000f2ad0fdf75800021fd62d1640388dffff34"
        "8e154038bf010e6b80ffff54f9ffff17"
    ),
}
GETENV_CODE = {
    "x86_64": bytes.fromhex(
        "57ff15f1fffeff5f4885c075334c8d0d2d00000031c9450fb7014585c07421410fb65409023a140f"
        "7511ffc184d275ef498d7c0902ff25bdfffeff4d01c1ebd4c3"
    ),
    "aarch64": bytes.fromhex(
        "e07bbfa9b0fff75800023fd6e17bc1a8e00100b5e9010010ea0309aaec0301aa4b2540784b010034"
        "29010b8b4d1540388e154038bf010e6b01ffff548dffff35e0030aaab0fdf75800021fd6c0035fd6"
    ),
}
ENVIRON_CODE = {
    "x86_64": bytes.fromhex("488b05f1fffeffc3"),
    "aarch64": bytes.fromhex("c0fff758c0035fd6"),
}


def dlopen_library(machine: str, name: str, names: Mapping[str, str]) -> bytes:
    """Its function `name` is dlopen, but for each of `names` it opens the other name instead."""
    code = DLOPEN_CODE[machine]
    symbols = [(name, elf.GLOBAL | elf.FUNCTION, 0, len(code))]
    imports = {"dlopen": "libdl.so.2", DLOPEN_FLAGS: DLOPEN_FLAGS}
    return _library(machine, name, symbols, code + _table(names), imports)


def getenv_library(machine: str, name: str, names: Mapping[str, str]) -> bytes:
    """Its function `name` is getenv, but for each of `names` it falls back on the other name."""
    code = GETENV_CODE[machine]
    symbols = [(name, elf.GLOBAL | elf.FUNCTION, 0, len(code))]
    return _library(machine, name, symbols, code + _table(names), {"getenv": "libc.so.6"})


def _table(names: Mapping[str, str]) -> bytes:
    rows = [os.fsencode(f"{old}\0{new}\0") for old, new in sorted(names.items())]
    return b"".join(struct.pack("<H", len(row) + 2) + row for row in rows) + b"\0\0"


def environ_library(machine: str) -> bytes:
    """Its symbol stands for `environ`, as this library sees that."""
    code = ENVIRON_CODE[machine]
    symbols = [(LIVE_ENVIRON, elf.GLOBAL | _INDIRECT, 0, len(code))]
    return _library(machine, LIVE_ENVIRON, symbols, code, {"__environ": "libc.so.6"})


def variables_library(machine: str, soname: str, variables: Mapping[str, bytes]) -> bytes:
    """It has only those variables, each with the value that it starts with."""
    content, symbols = b"", []
    for name, value in variables.items():
        symbols.append((name, elf.WEAK | elf.OBJECT, len(content), len(value)))
        content += value + bytes(-len(value) % _VARIABLE_ALIGNMENT)
    return _library(machine, soname, symbols, content, {})


def _library(
    machine: str,
    soname: str,
    defined: Sequence[tuple[str, int, int, int]],
    content: bytes,
    imports: Mapping[str, str],
) -> bytes:
    """Each symbol has a name, a kind, an offset in `content` and a size.

    One segment has the tables, and another `content`. That is code if it has `imports`, each with
    the library that has it. Their addresses end the first segment, backwards, a page before it.
    """
    names, is_code = [*imports, *(symbol[0] for symbol in defined)], bool(imports)
    texts = list(
        map(os.fsencode, ["", soname, "$ORIGIN", *imports.values(), *_SECTION_NAMES, *names])
    )
    starts = accumulate((len(text) + 1 for text in texts), initial=0)
    place = dict(zip(map(os.fsdecode, texts), starts, strict=False))
    strings = b"\0".join([*texts, b""])
    buckets, chain = [0] * (len(names) + 1), [0]
    for number, name in enumerate(names, 1):
        bucket = elf_hash(os.fsencode(name)) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = number
    hashes = struct.pack(f"<{2 + 2 * len(chain)}I", len(buckets), len(chain), *buckets, *chain)

    symbols_size, relocations_size = len(chain) * elf.SYMBOL.size, len(imports) * _RELOCATION.size
    tags_at = _HEADER.size + 4 * elf.SEGMENT.size + 6 * elf.SECTION.size
    sizes = (13 * elf.TAG.size, symbols_size, relocations_size, len(hashes), len(strings))
    _, symbols_at, relocation_at, hashes_at, strings_at, end = accumulate(sizes, initial=tags_at)
    content_at = end + 16 + -(end + 16) % _VARIABLE_ALIGNMENT
    address = content_at + _PAGE

    tags = [(elf.SONAME, place[soname]), (_HASH, hashes_at), (_SYMTAB, symbols_at)]
    tags += [(_SYMENT, elf.SYMBOL.size), (elf.STRTAB, strings_at), (elf.STRSZ, len(strings))]
    symbols = [bytes(elf.SYMBOL.size)]
    if is_code:
        tags += [(elf.RPATH, place["$ORIGIN"])]
        tags += [(elf.NEEDED, place[library]) for library in imports.values()]
        tags += [
            (elf.RELA, relocation_at),
            (elf.RELASZ, relocations_size),
            (_RELAENT, _RELOCATION.size),
        ]
        symbols += [elf.SYMBOL.pack(place[name], elf.GLOBAL, 0, 0, 0, 0) for name in imports]
    symbols += [
        elf.SYMBOL.pack(place[name], kind, 0, _CONTENT_SECTION, address + offset, size)
        for name, kind, offset, size in defined
    ]
    read_write = elf.READABLE | elf.WRITABLE
    access = elf.READABLE | elf.EXECUTABLE if is_code else read_write
    segments = [
        (elf.PT_LOAD, read_write, 0, 0, 0, content_at, content_at, _PAGE),
        (elf.PT_LOAD, access, content_at, address, address, len(content), len(content), _PAGE),
        (elf.PT_DYNAMIC, read_write, tags_at, tags_at, tags_at, sizes[0], sizes[0], 8),
        (_PT_STACK, read_write, 0, 0, 0, 0, 0, 16),
    ]
    sections = [
        (elf.SHT_STRTAB, 2, strings_at, strings_at, len(strings), 0, 0, 1, 0),
        (elf.SHT_DYNSYM, 2, symbols_at, symbols_at, symbols_size, 1, 1, 8, elf.SYMBOL.size),
        (elf.SHT_DYNAMIC, 3, tags_at, tags_at, sizes[0], 1, 0, 8, elf.TAG.size),
        (1, 6 if is_code else 3, address, content_at, len(content), 0, 0, _VARIABLE_ALIGNMENT, 0),
        (elf.SHT_STRTAB, 0, 0, strings_at, len(strings), 0, 0, 1, 0),
    ]
    processor = next(number for number, name in elf.MACHINES.items() if name == machine)
    places = 0, _HEADER.size, _HEADER.size + 4 * elf.SEGMENT.size, 0, _HEADER.size
    counts = elf.SEGMENT.size, 4, elf.SECTION.size, 6, 5
    parts = [
        _HEADER.pack(elf.MAGIC, 2, 1, 1, 0, 0, _SHARED, processor, 1, *places, *counts),
        *(elf.SEGMENT.pack(*segment) for segment in segments),
        bytes(elf.SECTION.size),
        *(
            elf.SECTION.pack(place[name], *section)
            for name, section in zip(_SECTION_NAMES, sections, strict=True)
        ),
        b"".join(elf.TAG.pack(*tag) for tag in tags).ljust(sizes[0], b"\0"),
        *symbols,
        *(
            _RELOCATION.pack(content_at - 8 * number, _GLOB_DAT[machine], number, 0)
            for number in range(1, len(imports) + 1)
        ),
        hashes,
        strings,
    ]
    return b"".join(parts).ljust(content_at, b"\0") + content
