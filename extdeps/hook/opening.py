"""Loading a prefix's libraries so that other people's native code binds to them."""

from __future__ import annotations

import _ctypes
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .isolation import PRIVATE_MARK, already_loaded, can_isolate, isolate_plugins, path_of
from .needs import NEEDED, RPATH, SONAME
from .tiny import open_apart, open_tiny


def load(path: str, soname: str, root: str, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if "/prefixes-v" in os.environ.get(name, "/prefixes-v"):  # the user's own value stays
            os.environ[name] = value
    if already_loaded(soname):
        return
    is_isolated = f"{PRIVATE_MARK}extdeps-" in soname and can_isolate()
    if is_isolated:
        isolate_plugins(root, [os.path.dirname(path)])
    _ctypes.dlopen(path, os.RTLD_DEEPBIND if is_isolated else 0)


def add_name(name: str, path: str) -> None:
    """Gives a loaded library its real name too, unless another has that.

    The loader follows the run path, sees that it has that file already, and notes the name.
    """
    if not already_loaded(name):
        open_tiny([(RPATH, os.path.dirname(path)), (NEEDED, name)])


def stand_in(soname: str) -> None:
    """If the process has the machine's copy, what needs the prefix's gets that one too."""
    name = soname.partition(PRIVATE_MARK)[0]
    if already_loaded(name) and not already_loaded(soname):
        open_tiny([(SONAME, soname), (NEEDED, name)])


def open_if_there(name: str) -> None:
    with suppress(OSError):
        _ctypes.dlopen(name, 0)


def is_taken(name: str, soname: str, is_listed: bool) -> bool:
    """Whether the real name leads to another copy, which the prefix's is to come before."""
    if not (holder := already_loaded(name)):
        return True
    # One Python package may have loaded it for another, as torch does.
    is_lent = "-packages/" in path_of(holder) and not is_listed
    return holder._handle != _ctypes.dlopen(soname, 0) and not is_lent


def open_bound(file: str, first: Sequence[str]) -> None:
    """Opens the file with those libraries ahead of any others that have their real names."""
    if first and not already_loaded(file):
        open_apart(file, first, os.RTLD_DEEPBIND if can_isolate() else 0)
