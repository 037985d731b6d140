"""Locks, which the kernel releases when their holder dies.

A lock only saves duplicate work: correctness comes from publishing by rename, so where locks do
not work we go on without them.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from extdeps import events, tasks

_SECONDS_BEFORE_WARNING = 60
_SECONDS_BETWEEN_TRIES = 0.02

_descriptors: set[int] = set()


@contextmanager
def exclusive(path: str, activity: str) -> Iterator[None]:
    """Holds the lock file at `path`. Whoever waits for it is told our `activity`."""
    try:
        descriptor = _take(path)
    except OSError as error:
        events.detail(f"Going on without the lock {path}: {error.strerror}")
        yield
        return
    try:
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            holder = f"process {os.getpid()} on {os.uname().nodename}, which is {activity}"
            os.pwrite(descriptor, holder.encode(errors="replace"), 0)
        yield
    finally:
        # A child that another thread forked shares the descriptor, so closing is not enough.
        with suppress(OSError):
            os.ftruncate(descriptor, 0)  # or we might be named for a later holder's work
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        _close(descriptor)


def _take(path: str) -> int:
    for tries_left in reversed(range(10)):
        _descriptors.add(descriptor := _open(path))
        try:
            _acquire(descriptor, path)
            if not tries_left or _is_named(descriptor, path):
                break
        except BaseException:
            _close(descriptor)
            raise
        _close(descriptor)  # gc removed the file while we waited, so it keeps nobody out
    return descriptor


def _close(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    os.close(descriptor)


def _disown() -> None:
    """A forked child would otherwise keep a lock alive after its holder was killed."""
    while _descriptors:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), _descriptors.pop(), inheritable=False)


os.register_at_fork(after_in_child=_disown)


def _is_named(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def _open(path: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        return os.open(path, os.O_RDONLY)  # another user's file can still be locked


def _acquire(descriptor: int, path: str) -> None:
    try:
        if not _try_lock(descriptor):
            holder = os.pread(descriptor, 500, 0).decode(errors="replace") or "another process"
            _wait(descriptor, holder)
    except OSError as error:
        events.detail(f"Going on without the lock {path}: {error.strerror}")


def _wait(descriptor: int, holder: str) -> None:
    """Polls, since Ctrl-C cannot be relied on to end a blocking flock."""
    warn_at = time.monotonic() + _SECONDS_BEFORE_WARNING
    with events.task(f"Waiting for {holder}"):
        while not _try_lock(descriptor):
            tasks.checkpoint()
            time.sleep(_SECONDS_BETWEEN_TRIES)
            if time.monotonic() >= warn_at:  # a program shows only warnings
                events.warn(f"Still waiting for {holder}")
                warn_at = float("inf")


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def attempt(path: str) -> Iterator[bool]:
    """Locks the file or folder at `path` without waiting. False only if another holds it."""
    descriptor = -1
    for mode in (os.O_RDWR, os.O_RDONLY):  # NFS gives an exclusive lock only to a writer
        with suppress(OSError):
            descriptor = os.open(path, mode | os.O_NONBLOCK)
            break
    if descriptor < 0:
        yield True
        return
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except OSError as error:
            is_free = not isinstance(error, BlockingIOError)
        yield is_free
    finally:
        os.close(descriptor)


def is_held(path: str) -> bool:
    """Whether any process holds a lock on the file or folder at `path`."""
    with attempt(path) as is_free:
        return not is_free
