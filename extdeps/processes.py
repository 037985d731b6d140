"""Child processes that cannot outlive their time limit, or us."""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

_KEPT_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
_SECONDS_BETWEEN_LOOKS = 0.1

# Leads the child's process group and kills it when our end of the pipe closes, which the kernel
# does even after a SIGKILL. PR_SET_PDEATHSIG would not reach the child's own children.
_WATCHDOG = ("/bin/sh", "-c", "read line; kill -9 0")

_groups: set[int] = set()


class Helper(threading.Thread):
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
    """Ends a Helper that has been stopped. Long work calls it now and then."""
    if getattr(threading.current_thread(), "is_stopped", False):
        raise KeyboardInterrupt


class Outcome(NamedTuple):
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
    cwd: str | None = None,
    timeout: float | None = None,
    on_line: Callable[[str], None] | None = None,
) -> Outcome:
    """Runs `command` to its end. Raises OSError if it cannot be started."""
    expired = threading.Event()
    with subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0) as watchdog:
        group = watchdog.pid

        def expire() -> None:
            expired.set()
            _kill(group)

        timer = threading.Timer(timeout or 0, expire)
        timer.daemon = True
        _groups.add(group)
        try:
            checkpoint()  # once `stop_all` can see the group, so that no child slips between
            if timeout:
                timer.start()
            status, output = _run_in_group(command, group, environ, cwd, on_line)
        finally:
            timer.cancel()
            _groups.discard(group)
            _kill(group)
    checkpoint()  # or our own kill would be taken for the child's failure
    return Outcome(status, output, expired.is_set() and status != 0)


def stop_all() -> None:
    """Stops the Helpers, and kills every thread's children, whose groups Ctrl-C does not reach."""
    for thread in threading.enumerate():
        if isinstance(thread, Helper):
            thread.is_stopped = True
    for group in list(_groups):
        _kill(group)


def _run_in_group(
    command: Sequence[str],
    group: int,
    environ: Mapping[str, str],
    cwd: str | None,
    on_line: Callable[[str], None] | None,
) -> tuple[int, str]:
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=group,
    ) as child:
        head, tail, size = bytearray(), bytearray(), 0
        try:
            for line in _lines(child):
                size += len(line)
                (head if len(head) < _KEPT_BYTES else tail).extend(line)
                del tail[:-_KEPT_BYTES]
                if on_line:
                    on_line(line.decode(errors="replace").rstrip())
            if lost := size - len(head) - len(tail):
                head += b"\n[%d bytes left out]\n" % lost
            return child.wait(), (head + tail).decode(errors="replace")
        except BaseException:
            _kill(group)
            raise


def _lines(child: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """The output until `child` ends. A daemon that it started may keep the pipe open for ever."""
    assert child.stdout is not None
    pipe, poller, pending = child.stdout.fileno(), select.poll(), b""
    poller.register(pipe, select.POLLIN)
    while True:
        has_ended = child.poll() is not None  # asked first, so that its last words are read
        if poller.poll(0 if has_ended else _SECONDS_BETWEEN_LOOKS * 1000):
            if not (data := os.read(pipe, _LONGEST_LINE)):
                break
            *lines, pending = (pending + data).split(b"\n")
            yield from (line + b"\n" for line in lines)
            if len(pending) >= _LONGEST_LINE:
                yield pending
                pending = b""
        elif has_ended:
            break
    if pending:
        yield pending


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
