"""Facts: what the code reads from outside, such as a variable, a file or a folder's names.

While a `Watch` is active, each fact that is asked for is noted. A load record keeps those
questions, and holds for as long as they get the same answers. So all that decides which library or
build a call gets must be read through a function marked `@fact`.
"""

from __future__ import annotations

import _imp
import errno
import os
import stat
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    Reader = TypeVar("Reader", bound=Callable[..., Any])

SECOND = 10**9
_readers: dict[str, Callable[..., Any]] = {}
_active: ContextVar[Watch | None] = ContextVar("extdeps watch", default=None)


class WorkNeeded(Exception):
    """Ends a rehearsal."""


class Watch:
    """Notes the facts that this thread asks for. Each is read once, however often it is needed.

    In a rehearsal, messages are held back, and nothing may be installed or compiled.
    """

    def __init__(self, is_rehearsal: bool = False) -> None:
        self.answers: dict[tuple[Any, ...], Any] = {}
        """Without those that only other facts asked for. An OSError counts as an answer."""
        self.leases: dict[str, None] = {}
        self.messages: list[tuple[int, str]] = []
        self.is_complete = True
        self._outer = outer = _active.get()
        self.rehearsal: Watch | None = self if is_rehearsal else outer and outer.rehearsal
        self._known: dict[tuple[Any, ...], Any] = outer._known if outer else {}
        self._depth = 0

    def __enter__(self) -> Watch:
        self._token = _active.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _active.reset(self._token)
        if outer := self._outer:
            outer.answers.update(self.answers)
            outer.leases.update(self.leases)
            outer.is_complete &= self.is_complete

    def answer(self, *question: Any) -> Any:
        """Takes a fact's name and its arguments."""
        if question not in self._known:
            if question[0] not in _readers:
                __import__(f"extdeps.{question[0].partition(':')[0]}")
            self._depth += 1
            try:
                self._known[question] = _readers[question[0]](*question[1:])
            except OSError as error:
                self._known[question] = error
            finally:
                self._depth -= 1
        if not self._depth:
            self.answers[question] = self._known[question]
        return self._known[question]


active_watch = _active.get


def rehearsal() -> Watch | None:
    return watch.rehearsal if (watch := _active.get()) else None


def before_work() -> None:
    """Comes before anything is installed or compiled, which would change the facts."""
    if rehearsal():
        raise WorkNeeded


def note_unwatched() -> None:
    """Says that something other than facts has had a part, so that no record is written."""
    if watch := _active.get():
        watch.is_complete = False


def fact(read: Reader) -> Reader:
    """Marks a function whose arguments are strings or the Settings, and whose result is JSON."""
    name = f"{read.__module__.removeprefix('extdeps.')}:{read.__name__}"
    _readers[name] = read

    def ask(*arguments: Any) -> Any:
        if not (watch := _active.get()):
            return read(*arguments)
        if isinstance(answer := watch.answer(name, *arguments), OSError):
            raise answer
        return answer

    return ask  # type: ignore[return-value]


def quick_hash(data: bytes) -> str:
    """The hash by which Python checks bytecode. Importing hashlib would double a warm load."""
    return _imp.source_hash(0, data).hex()


def open_unnoticed(path: str, flags: int) -> int:
    """An opener that leaves the access time alone, as a file's owner may: gc takes it for use."""
    try:
        return os.open(path, flags | os.O_NOATIME)
    except PermissionError:
        return os.open(path, flags)


def note_content(path: str) -> None:
    """Comes before a file is read."""
    if _active.get():
        _content(path)


@fact
def _content(path: str) -> str:
    """Empty if it cannot be read."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb", buffering=0, opener=open_unnoticed) as file:
            return "".join(map(quick_hash, iter(lambda: file.read(1 << 16), b""))) or "empty"
    except OSError:
        return ""


@fact
def stamp_of(path: str) -> str:
    """Text that changes whenever the file does."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def settled_after(changed: int) -> int:
    """The time from which a change is sure to give another ctime. Before, it may share the tick."""
    return changed + (SECOND if changed % SECOND == 0 else SECOND // 100)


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


@fact
def absolute_path(path: str) -> str:
    plain = os.path.abspath(path)
    # After a link, `..` leads to the parent of its target.
    if ".." in path and (real := os.path.realpath(path)) != os.path.realpath(plain):
        return real
    return plain


@fact
def nearest_file(name: str) -> str | None:
    """In the current folder or above it."""
    folder = os.getcwd()
    while not os.path.isfile(os.path.join(folder, name)):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return os.path.join(folder, name)


@fact
def is_closed(folder: str) -> bool:
    """Whether it exists, and cannot be written."""
    return os.path.isdir(folder) and not os.access(folder, os.W_OK)


@fact
def why_nothing_runs(folder: str) -> str:
    if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
        return "it is not a folder that can be read"
    return "its file system is mounted noexec" if os.statvfs(folder).f_flag & os.ST_NOEXEC else ""
