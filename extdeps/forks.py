"""Keeping a forked child usable, whatever our other threads were doing at that moment."""

import _imp
import _thread
import os
import sys
import time

TYPE_CHECKING = False  # importing typing would double the time that `import extdeps` takes
_MOST_SECONDS = 10


def wait_for_imports() -> None:
    """A module that another thread is importing would stay half made in the child, and locked."""
    deadline = time.monotonic() + _MOST_SECONDS
    while _is_importing() and time.monotonic() < deadline:
        time.sleep(0.002)


def _hold_imports() -> None:
    _imp.acquire_lock()  # which keeps a new import from starting
    if _is_importing():
        _imp.release_lock()
        wait_for_imports()
        _imp.acquire_lock()


def _is_importing() -> bool:
    """Whether another thread is in an import that our code caused."""
    for thread, innermost in sys._current_frames().items():
        frame, in_import = innermost, False
        while frame and thread != _thread.get_ident():
            module = str(frame.f_globals.get("__name__"))
            if in_import and module.partition(".")[0] == "extdeps":
                return True
            in_import |= frame.f_code.co_name == "_find_and_load"
            frame = frame.f_back  # type: ignore[assignment]
    return False


os.register_at_fork(
    before=_hold_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock
)


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """Python 3.11's has a lock that all instances share, and that a fork can leave held."""

        def __init__(self, compute):
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = vars(instance)[self._compute.__name__] = self._compute(instance)
            return value
