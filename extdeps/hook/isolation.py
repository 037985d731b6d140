"""What it takes to load a library so that it binds to what it needs, before the program itself.

The plugins that it opens must be loaded in the same way. It may also make them global, with all
that they need, and Python's later imports must not bind to those.
"""

from __future__ import annotations

import _imp
import ctypes
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from importlib.machinery import ModuleSpec

PRIVATE_MARK = "~"
"""Stands in each SONAME that we made up."""
_RTLD_DI_LINKMAP = 2
# Two libraries that we write, each with one symbol of its own name. A process has one of each.
LIVE_ENVIRON, DLOPEN_FLAGS = "environ~extdeps", "dlopen-flags~extdeps"
DLOPEN_FLAGS_SIZE = 4096
LIBC = ctypes.CDLL("libc.so.6")
_isolated: set[tuple[str, str]] = set()
_are_imports_shielded = False
made_global: list[str] = []
"""The isolated libraries that a Python package has opened with RTLD_GLOBAL."""


class LinkMap(ctypes.Structure):
    """The loader's entry for one library. They are in the order in which they were loaded."""


LinkMap._fields_ = (
    ("address", ctypes.c_size_t),
    ("path", ctypes.c_char_p),
    ("tags", ctypes.c_void_p),
    ("next", ctypes.POINTER(LinkMap)),
)


def link_map_of(library: ctypes.CDLL) -> LinkMap:
    link_map = ctypes.POINTER(LinkMap)()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return link_map.contents


def path_of(library: ctypes.CDLL) -> str:
    return os.fsdecode(link_map_of(library).path)


def already_loaded(soname: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return None


def can_isolate() -> bool:
    """False under another malloc: an isolated library would free that one's blocks with glibc's."""
    theirs, ours = (
        ctypes.c_void_p.in_dll(handle, "malloc_usable_size") for handle in (ctypes.pythonapi, LIBC)
    )
    return ctypes.addressof(theirs) == ctypes.addressof(ours)


def isolate_plugins(root: str, folders: Iterable[str]) -> None:
    """Comes before the libraries in those folders are loaded. Their plugins lie under `root`."""
    _shield_imports()
    for folder in (folder for folder in folders if (root, folder) not in _isolated):
        if os.path.exists(path := f"{folder}/{LIVE_ENVIRON}"):
            _load_once(LIVE_ENVIRON, path)
        if os.path.exists(path := f"{folder}/{DLOPEN_FLAGS}"):
            shared = (ctypes.c_char * DLOPEN_FLAGS_SIZE).in_dll(
                _load_once(DLOPEN_FLAGS, path), DLOPEN_FLAGS
            )
            roots = filter(None, [shared.raw[4:].rstrip(b"\0"), os.fsencode(root)])
            start = os.path.commonpath(list(roots))
            shared.raw = struct.pack(f"<I{DLOPEN_FLAGS_SIZE - 5}s", os.RTLD_DEEPBIND, start)
        _isolated.add((root, folder))


def has_gone_global() -> bool:
    """Whether an isolated library has. Whatever opens plugins needs the library of this symbol."""
    return bool(made_global) or hasattr(ctypes.pythonapi, DLOPEN_FLAGS)


def _shield_imports() -> None:
    global _are_imports_shielded
    if _are_imports_shielded:
        return
    _are_imports_shielded, create_dynamic = True, _imp.create_dynamic

    def create(spec: ModuleSpec, *arguments: object) -> object:
        if spec.origin and has_gone_global():
            from contextlib import suppress

            from .tiny import open_apart

            with suppress(OSError):  # which Python then reports
                open_apart(spec.origin)
        return create_dynamic(spec, *arguments)

    _imp.create_dynamic = create  # type: ignore[assignment]


def _load_once(soname: str, path: str) -> ctypes.CDLL:
    return already_loaded(soname) or ctypes.CDLL(path)
