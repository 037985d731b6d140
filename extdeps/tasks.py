"""Threads that run steps side by side, and child processes that cannot outlive us."""

import errno
import os
import selectors
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from extdeps import facts

Result = TypeVar("Result")
Other = TypeVar("Other")

_SECONDS_TO_TIDY_UP = 2

_KEPT_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
# No wait is longer: Python misses a Ctrl-C that comes just before one, until that has ended.
_SECONDS_BETWEEN_LOOKS = 0.1
_KILLED_BY = 128  # a shell adds the signal's number to this

# Leads the child's process group and kills it when our end of the pipe closes, which the kernel
# does even after a SIGKILL. PR_SET_PDEATHSIG would not reach the child's own children.
_WATCHDOG = "read line; kill -9 0"
# Prints the exit status after a marker. Our own wait cannot be trusted for it: the program that
# we run in may ignore SIGCHLD, or reap children that are not its own.
_RUNNER = 'marker=$1; cd -P "$2" && shift 2 && (exec "$@" 2>&1); echo "$marker$?"'

_lifelines: dict[int, int] = {}
"""By process group, our end of its watchdog's pipe."""

_has_workers = ContextVar("extdeps workers", default=False)
_semaphores: dict[tuple[str, int], threading.Semaphore] = {}


class Worker(threading.Thread):
    """A thread of ours. Ctrl-C reaches only the main one, which passes it on with `stop_all`."""

    is_stopped = False

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(name="extdeps", daemon=True)
        self._work = work
        # Before Python 3.13, a join that Ctrl-C ends takes the thread for ended too.
        self.has_ended = threading.Event()

    def run(self) -> None:
        try:
            with suppress(KeyboardInterrupt):
                self._work()
        finally:
            self.has_ended.set()


def checkpoint() -> None:
    """Ends a Worker that has been stopped. Long work calls it now and then."""
    if getattr(threading.current_thread(), "is_stopped", False):
        raise KeyboardInterrupt


@contextmanager
def thread_limit(name: str, count: int = 1) -> Iterator[None]:
    """Lets `count` threads at a time do the work called `name`, whether or not file locks work."""
    semaphore = _semaphores.setdefault((name, count), threading.Semaphore(count))
    while not semaphore.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
        checkpoint()
    try:
        yield
    except KeyboardInterrupt:
        if _has_workers.get():
            stop_all()  # now, or one of them would take its turn
        raise
    finally:
        semaphore.release()


class ProcessResult(NamedTuple):
    status: int
    """The exit status, or minus the signal that ended it."""
    output: str
    """Standard output and error together; of a long text, its first and last MiB."""
    timed_out: bool

    def describe(self) -> str:
        if self.timed_out:
            return "ran past its time limit and was stopped"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def run(
    command: Sequence[str],
    *,
    environ: Mapping[str, str],
    cwd: str = os.curdir,
    stdin: str = os.devnull,
    timeout: float | None = None,
    on_line: Callable[[str], None] | None = None,
) -> ProcessResult:
    """Runs `command` to its end. Raises OSError if it cannot be started."""
    marker = os.urandom(12).hex()
    words = [marker, cwd, _find_program(command[0], environ, cwd), *command[1:]]
    deadline = time.monotonic() + (timeout or float("inf"))
    head, tail, size = bytearray(), bytearray(), 0
    status = -int(signal.SIGKILL)  # if none is printed, the runner was killed with its group
    with _started(words, environ, stdin) as (runner, pipe):
        for line in _lines(runner, pipe, deadline):
            line, is_last, number = line.partition(marker.encode())
            size += len(line)
            (head if len(head) < _KEPT_BYTES else tail).extend(line)
            del tail[:-_KEPT_BYTES]
            if on_line and line:
                on_line(line.decode(errors="replace").rstrip())
            if is_last:
                is_signal = int(number) - _KILLED_BY in signal.valid_signals()
                status = _KILLED_BY - int(number) if is_signal else int(number)
                break
    checkpoint()  # or our own kill would be taken for the child's failure
    if lost := size - len(head) - len(tail):
        head += b"\n[%d bytes left out]\n" % lost
    timed_out = status != 0 and time.monotonic() >= deadline
    return ProcessResult(status, (head + tail).decode(errors="replace"), timed_out)


def stop_all() -> None:
    """Stops the Workers, and kills every thread's children, whose groups Ctrl-C does not reach."""
    for thread in threading.enumerate():
        if isinstance(thread, Worker):
            thread.is_stopped = True
    for group in list(_lifelines):
        _kill(group)


def _find_program(name: str, environ: Mapping[str, str], cwd: str) -> str:
    folders = [""] if "/" in name else environ.get("PATH", os.defpath).split(os.pathsep)
    paths = [os.path.join(os.path.abspath(cwd), folder, name) for folder in folders]
    path = next(
        (
            candidate
            for candidate in paths
            if os.path.isfile(candidate) and os.access(candidate, os.X_OK)
        ),
        None,
    )
    code = errno.EACCES if any(map(os.path.exists, paths)) else errno.ENOENT
    if path:
        # A shell would take any other file for a script, and an empty one would succeed.
        with suppress(PermissionError), open(path, "rb") as file:
            if not file.read(4).startswith((b"\x7fELF", b"#!")):
                path, code = None, errno.ENOEXEC
    if path is None:
        raise OSError(code, os.strerror(code), name)
    return path


@contextmanager
def _started(
    words: Sequence[str], environ: Mapping[str, str], stdin: str
) -> Iterator[tuple[int, int]]:
    """The runner's process id, and the pipe of its output. Its whole group is killed afterwards."""
    with ExitStack() as cleanup:
        theirs, lifeline = os.pipe()
        cleanup.callback(os.close, lifeline)
        with _closing(theirs):
            group = _spawn([_WATCHDOG], {}, 0, (os.POSIX_SPAWN_DUP2, theirs, 0))
        children = [group]
        cleanup.callback(_end, children)
        # Under qemu, posix_spawn returns before the child has made the group that the next joins.
        with suppress(PermissionError, ProcessLookupError):
            os.setpgid(group, group)
        _lifelines[group] = lifeline
        checkpoint()  # once `stop_all` can see the group, so that no child slips between
        pipe, theirs = os.pipe()
        cleanup.callback(os.close, pipe)
        with _closing(theirs):
            streams = (
                (os.POSIX_SPAWN_DUP2, theirs, 1),
                (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            )
            children.append(_spawn([_RUNNER, "sh", *words], environ, group, *streams))
        yield children[-1], pipe


@contextmanager
def _closing(descriptor: int) -> Iterator[None]:
    try:
        yield
    finally:
        os.close(descriptor)


def _spawn(
    script: Sequence[str], environ: Mapping[str, str], group: int, *streams: tuple[Any, ...]
) -> int:
    # Not subprocess: it reads a pipe to its end, and a fork by another thread can keep that open.
    return os.posix_spawn(
        "/bin/sh",
        ["/bin/sh", "-c", *script],
        environ,
        file_actions=streams,
        setpgroup=group,
        setsigdef=(signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ),
        setsigmask=(),
    )


def _lines(runner: int, pipe: int, deadline: float) -> Iterator[bytes]:
    """The output, until the runner ends. A daemon or a fork may keep the pipe open for ever."""
    pending = b""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_ended = _has_ended(runner)  # asked first, so that its last words are read
            if selector.select(0 if has_ended else _SECONDS_BETWEEN_LOOKS):
                if not (data := os.read(pipe, _LONGEST_LINE)):
                    break
                *lines, pending = (pending + data).split(b"\n")
                yield from (line + b"\n" for line in lines)
                if len(pending) >= 2 * _LONGEST_LINE:  # the end stays, as it may start the marker
                    yield pending[:_LONGEST_LINE]
                    pending = pending[_LONGEST_LINE:]
            elif has_ended:
                break
    if pending:
        yield pending


def _has_ended(child: int) -> bool:
    try:
        return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _end(children: Sequence[int]) -> None:
    _lifelines.pop(children[0], None)
    _kill(children[0])
    for child in children:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, child, os.WEXITED)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _disown() -> None:
    """A forked child must neither keep its parent's children alive, nor kill them."""
    while _lifelines:
        os.close(_lifelines.popitem()[1])
    _semaphores.clear()  # it has none of the threads that held these


os.register_at_fork(after_in_child=_disown)


def run_all(steps: Sequence[Callable[[], Result]], threads: int | None = None) -> list[Result]:
    """The steps' results, in order. The first failure is raised once the started ones end."""
    if len(steps) <= 1 or facts.active_watch():  # which sees only its own thread
        return [step() for step in steps]
    checkpoint()
    unstarted = deque(enumerate(steps))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def take(at: int, step: Callable[[], Result]) -> None:
        try:
            results[at] = step()
        except BaseException as error:
            failures[at] = error
            unstarted.clear()
            if not isinstance(error, Exception):
                raise

    def work() -> None:
        with suppress(IndexError):
            while True:
                take(*unstarted.popleft())

    # The first step stays in this thread, where Ctrl-C ends even a read that has stalled.
    first = unstarted.popleft()
    workers = [Worker(work) for _ in steps[1:threads]]
    with joining(workers):
        for worker in workers:
            worker.start()
        take(*first)
        work()
    if failures:
        raise failures[min(failures)]
    return [results[at] for at in range(len(steps))]


def run_both(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    one, other = run_all([first, second])
    return cast(Result, one), cast(Other, other)


@contextmanager
def joining(workers: Sequence[Worker]) -> Iterator[None]:
    """Waits at the end for those of `workers` that were started; but after Ctrl-C, not for long."""
    outer = _has_workers.get()
    _has_workers.set(True)
    try:
        try:
            yield
        except Exception:
            _join(workers)
            raise
        _join(workers)
    except BaseException as error:
        if not isinstance(error, Exception):
            stop_all()
            # One that waits for a server ends at its next checkpoint, or with us.
            _join(workers, time.monotonic() + _SECONDS_TO_TIDY_UP)
        raise
    finally:
        _has_workers.set(outer)


def _join(workers: Sequence[Worker], deadline: float = float("inf")) -> None:
    for worker in (worker for worker in workers if worker.ident is not None):
        while not worker.has_ended.wait(_SECONDS_BETWEEN_LOOKS) and time.monotonic() < deadline:
            pass
