"""Leases, which tell gc that a live process uses an entry. The kernel ends them with it."""

import ctypes
import fcntl
import os

from extdeps import facts

_PROT_READ = _MAP_SHARED = 1

_leased: set[tuple[int, int]] = set()
"""By device and inode: a path may come to name another file, and a lease follows a rename."""


def lease(path: str) -> bool:
    """Keeps a shared lock on the file at `path` until this process ends. False if there is none.

    gc removes an entry only while it holds that lock alone. So take the lease first, and then read
    the entry: it is either gone, or there to stay.
    """
    try:
        while _file_identity(os.stat(path)) not in _leased:
            if (identity := _hold(path)) in _leased:
                break  # this file system's stat and fstat disagree
            _leased.add(identity)
    except OSError:
        return False
    if watch := facts.active_watch():
        watch.leases[path] = None
    return True


def is_leased_here(path: str) -> bool:
    try:
        return _file_identity(os.stat(path)) in _leased
    except OSError:
        return False


def _hold(path: str) -> tuple[int, int]:
    with open(path, "rb", buffering=0) as file:
        try:  # noqa: SIM105
            fcntl.flock(file, fcntl.LOCK_SH)
        except OSError:  # without locks, gc still sees the open file
            pass
        file.read(1)  # gc takes the access time for the last use
        # A mapping keeps the lock alive without using up a descriptor; Python's own mmap keeps one.
        length, offset = ctypes.c_size_t(1), ctypes.c_long(0)
        ctypes.CDLL(None).mmap(None, length, _PROT_READ, _MAP_SHARED, file.fileno(), offset)
        return _file_identity(os.fstat(file.fileno()))


def _file_identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
