"""Steering the loader with tiny libraries that have no code, and only need other ones."""

from __future__ import annotations

import _ctypes
import ctypes
import os
import struct
from collections.abc import Sequence

from .needs import NEEDED, PT_DYNAMIC, PT_LOAD, STRTAB, program_header

_SYMTAB, _STRSZ, _PT_STACK, _SHARED, _READ_WRITE = 6, 10, 0x6474E551, 3, 6
_written: list[int] = []


def open_apart(file: str, first: Sequence[str] = (), mode: int = os.RTLD_DEEPBIND) -> None:
    """It binds to the program, to `first` and to its own needs, before any global library."""
    open_tiny([(NEEDED, name) for name in ("", *first, file)], mode)


def open_tiny(texts: Sequence[tuple[int, str]], mode: int = 0) -> int:
    """It has only those tags. Its file stays open, since the loader knows it by the number."""
    tags, strings = [], b"\0"
    for tag, text in texts:
        tags.append((tag, len(strings)))
        strings += os.fsencode(text) + b"\0"
    tags_at, tags_size = 64 + 3 * 56, 16 * (len(tags) + 4)
    symbols_at = tags_at + tags_size
    size = (strings_at := symbols_at + 24) + len(strings)
    tags += [(_SYMTAB, symbols_at), (STRTAB, strings_at), (_STRSZ, len(strings)), (0, 0)]
    segments = [
        (PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, 1 << 16),
        (PT_DYNAMIC, _READ_WRITE, tags_at, tags_at, tags_at, tags_size, tags_size, 8),
        (_PT_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
    ]
    ours = program_header()
    header = ours[:7], _SHARED, ours[18:], 1, 0, 64, 0, 0, 64, 56, len(segments)
    parts = [
        struct.pack("<7s9xH2sIQQQIHHH6x", *header),
        *(struct.pack("<IIQQQQQQ", *segment) for segment in segments),
        *(struct.pack("<QQ", *tag) for tag in tags),
        bytes(24) + strings,
    ]
    _written.append(descriptor := ctypes.CDLL(None).memfd_create(b"extdeps", 1))
    os.write(descriptor, b"".join(parts))
    # The dots keep the name new, even if the program has closed an earlier file of that number.
    return _ctypes.dlopen(
        f"/proc/{os.readlink('/proc/self')}/fd/{'./' * len(_written)}{descriptor}", mode
    )
