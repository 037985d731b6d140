"""`environ` for an isolated library that names it itself.

A program such as Debian's python3 has that variable in itself, so the library would bind to the one
left behind in the C library.
"""

from __future__ import annotations

import ctypes
import os
import struct

from extdeps.hook.isolation import LIBC, link_map_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

ENVIRON_NAMES = ("environ", "_environ", "__environ")
_seen: set[tuple[int, bytes]] = set()


def with_live_environ(load: Callable[[], ctypes.CDLL]) -> ctypes.CDLL:
    """For what names `environ` itself: compiled code, and the packages of release 0.1."""
    live, left = (ctypes.c_void_p.in_dll(file, "__environ") for file in (ctypes.pythonapi, LIBC))
    if ctypes.addressof(live) == ctypes.addressof(left):
        return load()
    left.value = live.value  # for the constructors
    library = load()
    entry = ctypes.pointer(link_map_of(library))
    while entry:
        if (key := (entry[0].address, entry[0].path)) not in _seen:
            _seen.add(key)
            _rebind(*key, ctypes.addressof(left), ctypes.addressof(live))
        entry = entry[0].next
    return library


def _rebind(base: int, path: bytes, old: int, new: int) -> None:
    import mmap

    from extdeps.platform import elf

    shared = elf.read_object(os.fsdecode(path))
    if not (shared and shared.uses(ENVIRON_NAMES)):
        return
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for segment in shared.segments:
        if segment.kind == elf.PT_LOAD and segment.flags & elf.WRITABLE:
            data, at = ctypes.string_at(base + segment.address, segment.size), -1
            while (at := data.find(struct.pack("<Q", old), at + 1)) >= 0:
                slot = base + segment.address + at
                page = slot - slot % mmap.PAGESIZE
                sealed = shared.segment_with(slot - base, elf.PT_RELRO)
                if protect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE) == 0:
                    ctypes.c_size_t.from_address(slot).value = new
                if sealed and page + mmap.PAGESIZE <= base + sealed.address + sealed.memory_size:
                    protect(page, 1, mmap.PROT_READ)
