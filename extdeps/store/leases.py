"""Marks that tell `extdeps gc` which entries a live process uses. They write nothing."""

import ctypes
import fcntl
from contextlib import suppress

_PROT_READ = _MAP_SHARED = 1

_held: set[str] = set()


def hold(path: str) -> None:
    """Keeps a shared lock on the file at `path` until this process ends."""
    if path in _held:
        return
    _held.add(path)
    with suppress(OSError), open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        # A mapping keeps the lock alive without using up a descriptor; Python's own mmap keeps one.
        length, offset = ctypes.c_size_t(1), ctypes.c_long(0)
        ctypes.CDLL(None).mmap(None, length, _PROT_READ, _MAP_SHARED, file.fileno(), offset)
