"""Locks that the kernel releases when their holder dies.

They only save duplicate work. Correctness comes from publishing by rename, so where locks do not
work we go on without them.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from extdeps import events


@contextmanager
def exclusive(path: str, activity: str) -> Iterator[None]:
    """Holds the lock file at `path`. Whoever waits for it is told our `activity`."""
    try:
        descriptor = _open(path)
    except OSError as error:
        events.detail(f"Going on without the lock {path}: {error.strerror}")
        yield
        return
    try:
        _acquire(descriptor, path)
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            holder = f"process {os.getpid()} on {os.uname().nodename}, which is {activity}"
            os.pwrite(descriptor, holder.encode(errors="replace"), 0)
        yield
    finally:
        # A child that another thread forked shares the descriptor, so closing is not enough.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _open(path: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        return os.open(path, os.O_RDONLY)  # another user's file can still be locked


def _acquire(descriptor: int, path: str) -> None:
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.pread(descriptor, 500, 0).decode(errors="replace") or "another process"
            with events.task(f"Waiting for {holder}"):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        events.detail(f"Going on without the lock {path}: {error.strerror}")


def is_held(path: str) -> bool:
    """Whether any process holds a lock on the file or folder at `path`."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
