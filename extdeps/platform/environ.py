"""Keeping an isolated library on the process's live `environ`.

A program such as Debian's python3 has the variable in itself, and the C library uses that one. An
isolated library looks in the C library first, and so would bind to the one that was left behind.
"""

import ctypes
import mmap
import struct
from collections.abc import Callable
from functools import cache

from extdeps.platform import elf

_RTLD_DI_LINKMAP = 2
_NAMES = ("environ", "_environ", "__environ")


class LinkMap(ctypes.Structure):
    """The loader's entry for one library. They are in the order in which they were loaded."""


LinkMap._fields_ = (
    ("address", ctypes.c_size_t),
    ("path", ctypes.c_char_p),
    ("tags", ctypes.c_void_p),
    ("next", ctypes.POINTER(LinkMap)),
)
_seen: set[tuple[int, bytes]] = set()


def link_map_of(library: ctypes.CDLL) -> LinkMap:
    link_map = ctypes.POINTER(LinkMap)()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return link_map.contents


@cache
def _variables() -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
    """The live one, and the C library's."""
    live, left = (ctypes.CDLL(name) for name in (None, "libc.so.6"))
    return ctypes.c_void_p.in_dll(live, "__environ"), ctypes.c_void_p.in_dll(left, "__environ")


def with_live_environ(load: Callable[[], ctypes.CDLL]) -> ctypes.CDLL:
    live, left = _variables()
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
    shared = elf.read_object(path.decode(errors="surrogateescape"))
    if not (shared and shared.uses(_NAMES)):
        return
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for segment in shared.segments:
        if segment.kind == elf.PT_LOAD and segment.flags & elf.WRITABLE:
            data, at = ctypes.string_at(base + segment.address, segment.size), -1
            while (at := data.find(struct.pack("<Q", old), at + 1)) >= 0:
                slot = base + segment.address + at
                page, sealed = (
                    slot - slot % mmap.PAGESIZE,
                    shared.segment_with(slot - base, elf.PT_RELRO),
                )
                if protect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE) == 0:
                    ctypes.c_size_t.from_address(slot).value = new
                if sealed and page + mmap.PAGESIZE <= base + sealed.address + sealed.memory_size:
                    protect(page, 1, mmap.PROT_READ)
