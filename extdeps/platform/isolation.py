"""What it takes to load a library so that it binds to what it needs, before the program itself.

The plugins that it opens must be loaded in the same way. And a program such as Debian's python3 has
`environ` in itself, so an isolated library would bind to the one left behind in the C library.
"""

import ctypes
import mmap
import os
import struct
from collections.abc import Callable, Iterable
from functools import cache

from extdeps.platform import elf

_RTLD_DI_LINKMAP = 2
ENVIRON_NAMES = ("environ", "_environ", "__environ")
# Two libraries that we write, each with one symbol of its own name. A process has one of each.
LIVE_ENVIRON, DLOPEN_FLAGS = "environ~extdeps", "dlopen-flags~extdeps"
DLOPEN_FLAGS_SIZE = 4096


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


def isolate_plugins(root: str, folders: Iterable[str]) -> None:
    """Comes before the libraries in those folders are loaded. Their plugins lie under `root`."""
    for folder in folders:
        if os.path.exists(path := f"{folder}/{LIVE_ENVIRON}"):
            _load_once(LIVE_ENVIRON, path)
        if os.path.exists(path := f"{folder}/{DLOPEN_FLAGS}"):
            shared = (ctypes.c_char * DLOPEN_FLAGS_SIZE).in_dll(
                _load_once(DLOPEN_FLAGS, path), DLOPEN_FLAGS
            )
            roots = filter(None, [shared.raw[4:].rstrip(b"\0"), os.fsencode(root)])
            start = os.path.commonpath(list(roots))
            shared.raw = struct.pack(f"<I{DLOPEN_FLAGS_SIZE - 5}s", os.RTLD_DEEPBIND, start)


def _load_once(soname: str, path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(soname, os.RTLD_NOLOAD | os.RTLD_NOW)
    except OSError:
        return ctypes.CDLL(path)


def with_live_environ(load: Callable[[], ctypes.CDLL]) -> ctypes.CDLL:
    """For what names `environ` itself: compiled code, and the packages of release 0.1."""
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
