"""Events as text for people, on standard error."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from extdeps import events

if TYPE_CHECKING:
    from rich.live import Live

    from extdeps.cli.bars import State
    from extdeps.loading.library import Library

_STATES = {
    "ran": "is ready",
    "built": "is built, but not tested on a GPU",
    "loaded": "is installed without a compiler: it loads, but has no smoke test and no ops",
}
_SECONDS_BETWEEN_LINES = 5
_ERASE = "\r\x1b[K"

SMOKE_TEXT = {
    "ran": "passed",
    "built": "built only: its GPU part has not run",
    "loaded": "not run: its libraries were only opened",
    None: "",
}


class LineReporter(events.Reporter):
    def __init__(self, level: int) -> None:
        self.level = level

    def message(self, level: int, text: str) -> None:
        if level >= self.level:
            self.write(f"warning: {text}" if level >= events.WARNING else text)

    def write(self, line: str) -> None:
        sys.stderr.write(f"{line}\n")
        sys.stderr.flush()

    @contextmanager
    def task(self, description: str) -> Iterator[events.OnProgress]:
        self.message(events.INFO, description)
        last_line = time.monotonic()

        def progress(done: int, total: int | None, count: events.Count | None = None) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.message(events.INFO, f"{description}: {amount(done, total, count)}")

        yield progress

    def close(self) -> None:
        """Called before anything else is printed."""


class TerminalReporter(LineReporter):
    """Shows one bar for as long as anything runs.

    Until a task starts it shows only words, so that a command with nothing to do imports no rich.
    """

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._lock = threading.RLock()
        self._running: dict[object, State] = {}
        self._bar: Live | None = None

    def write(self, line: str) -> None:
        with self._lock:
            if self._bar:
                self._bar.console.out(line, highlight=False)
            else:
                super().write(_ERASE + line if self._running else line)
                if self._running:
                    self._draw()

    @contextmanager
    def busy(self, description: str) -> Iterator[object]:
        with self._lock:
            self._running[key := object()] = description, None, ""
            self._draw()
        try:
            yield key
        finally:
            with self._lock:
                if len(self._running) == 1:
                    self.close()
                self._running.pop(key, None)

    @contextmanager
    def task(self, description: str) -> Iterator[events.OnProgress]:
        from extdeps.cli.bars import live_bar

        def progress(done: int, total: int | None, count: events.Count | None = None) -> None:
            fraction = done / total if total else count[0] / count[1] if count else None
            self._running[key] = description, fraction, amount(done, total, count)

        with self.busy(description) as key:
            with self._lock:
                if not self._bar:
                    self._bar = live_bar(self._current)
                    sys.stderr.write(_ERASE)
                    self._bar.start(refresh=True)
            yield progress

    def close(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            elif self._running:
                print(_ERASE, end="", file=sys.stderr, flush=True)
            self._bar = None
            self._running.clear()

    def _current(self) -> "State":
        """Of the things that run side by side, the newest that can say how far it is."""
        newest_first = list(self._running.values())[::-1]
        return max(newest_first, key=lambda state: bool(state[2]), default=("", None, ""))

    def _draw(self) -> None:
        if self._bar:
            self._bar.refresh()
        else:
            room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 3
            print(f"{_ERASE}  {self._current()[0][:room]}", end="", file=sys.stderr, flush=True)


def reporter_for(level: int) -> LineReporter:
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return TerminalReporter(level) if is_terminal and level <= events.INFO else LineReporter(level)


def size_text(size: int) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size} B"


def amount(done: int, total: int | None, count: events.Count | None) -> str:
    sizes = f"{size_text(done)} of {size_text(total)}" if total else size_text(done)
    return f"{count[0]}/{count[1]}, {sizes}" if count and count[1] > 1 else sizes


def announcement(library: "Library") -> str:
    return f"{library.name} {library.version} {_STATES[library.smoke]} ({library.origin})"


def announce(library: "Library") -> None:
    events.note(announcement(library))
    events.detail(f"Its root is {library.root}")
