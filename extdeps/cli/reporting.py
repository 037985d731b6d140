"""Events as text for people, on standard error."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from extdeps import events

if TYPE_CHECKING:
    from extdeps.cli.bars import Bars
    from extdeps.loading.library import Library

_STATES = {
    "ran": "is ready",
    "built": "is built, but not tested on a GPU",
    "loaded": "is installed without a compiler: it loads, but has no smoke test and no ops",
}
_SECONDS_BETWEEN_LINES = 5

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
    def task(self, description: str) -> Iterator[events.Progress]:
        self.message(events.INFO, description)
        last_line = time.monotonic()

        def progress(done: int, total: int | None) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.message(events.INFO, f"{description}: {amount(done, total)}")

        yield progress

    def close(self) -> None:
        """Called before anything else is printed."""


class TerminalReporter(LineReporter):
    """Shows bars, and imports rich only once there is one to show."""

    def __init__(self, level: int) -> None:
        import threading

        super().__init__(level)
        self._lock = threading.Lock()
        self._bars: Bars | None = None

    def write(self, line: str) -> None:
        if self._bars:
            self._bars.write(line)
        else:
            super().write(line)

    @contextmanager
    def task(self, description: str) -> Iterator[events.Progress]:
        from extdeps.cli.bars import Bars

        with self._lock:
            self._bars = self._bars or Bars(amount)
        with self._bars.task(description) as progress:
            yield progress

    def close(self) -> None:
        if self._bars:
            self._bars.close()


def reporter_for(level: int) -> LineReporter:
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return TerminalReporter(level) if is_terminal and level <= events.INFO else LineReporter(level)


def size_text(size: int) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return f"{size} B"


def amount(done: int, total: int | None) -> str:
    return f"{size_text(done)} of {size_text(total)}" if total else size_text(done)


def announce(library: "Library") -> None:
    state = _STATES[library.smoke]
    events.note(f"{library.name} {library.version} {state} ({library.origin}): {library.root}")
