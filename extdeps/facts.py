"""Facts: what the code reads from outside, such as a variable, a file or a folder's names.

While a `Watch` is active, each fact that is asked for is noted. A load record keeps those
questions, and holds for as long as they get the same answers. So all that decides which library a
SPEC means must be read through a function marked `@fact`.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., Any])

_readers: dict[str, Callable[..., Any]] = {}
_active: ContextVar["Watch | None"] = ContextVar("extdeps watch", default=None)


class Watch:
    """A snapshot: each question is asked once, however often the code needs its answer."""

    def __init__(self) -> None:
        self.answers: dict[tuple[Any, ...], Any] = {}
        """Without those that only other facts asked for."""
        self._known: dict[tuple[Any, ...], Any] = {}
        self._depth = 0

    def ask(self, *question: Any) -> Any:
        """Takes a fact's name and its arguments."""
        if question not in self._known:
            if question[0] not in _readers:
                import_module(f"extdeps.{question[0].partition(':')[0]}")
            self._depth += 1
            try:
                self._known[question] = _readers[question[0]](*question[1:])
            finally:
                self._depth -= 1
        if not self._depth:
            self.answers[question] = self._known[question]
        return self._known[question]


@contextmanager
def watching() -> Iterator[Watch]:
    """Notes the facts that this thread asks for."""
    token = _active.set(watch := Watch())
    try:
        yield watch
    finally:
        _active.reset(token)


def fact(read: Reader) -> Reader:
    """Marks a function whose arguments are strings or the Settings, and whose result is JSON."""
    name = f"{read.__module__.removeprefix('extdeps.')}:{read.__name__}"
    _readers[name] = read

    @wraps(read)
    def ask(*arguments: Any) -> Any:
        watch = _active.get()
        return watch.ask(name, *arguments) if watch else read(*arguments)

    return cast(Reader, ask)


def open_unnoticed(path: str, flags: int) -> int:
    """An opener that leaves the access time alone, as a file's owner may: gc takes it for use."""
    try:
        return os.open(path, flags | os.O_NOATIME)
    except PermissionError:
        return os.open(path, flags)


def note_content(path: str) -> None:
    """Comes before a file is read."""
    if _active.get():
        content_digest(path)


@fact
def content_digest(path: str) -> str:
    """Empty if it cannot be read."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb", opener=open_unnoticed) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@fact
def size(path: str) -> int | None:
    """None unless it is a regular file. A failing disk does not pass for a missing file."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ESTALE):
            raise
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


@fact
def is_file(path: str) -> bool:
    return os.path.isfile(path)


@fact
def is_folder(path: str) -> bool:
    return os.path.isdir(path)


@fact
def exists(path: str) -> bool:
    """True for a broken link too."""
    return os.path.lexists(path)


@fact
def owner(path: str) -> int:
    return os.stat(path).st_uid


@fact
def real_path(path: str) -> str:
    return os.path.realpath(path)


@fact
def names_in(folder: str, start: str) -> Sequence[str]:
    """Those that begin with `start`, sorted. The folder need not exist."""
    try:
        return sorted(name for name in os.listdir(folder) if name.startswith(start))
    except OSError:
        return []
