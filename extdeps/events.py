"""Progress and messages. They go to `logging` unless a front end sets its own reporter."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Protocol

from extdeps import facts
from extdeps.credentials import scrub_urls

DEBUG, INFO, WARNING = 10, 20, 30  # logging's levels, without the cost of importing it

Count = tuple[int, int]
"""How many files are done, and how many there are."""


class OnProgress(Protocol):
    def __call__(self, done: int, total: int | None, count: Count | None = None, /) -> None:
        """Takes the bytes done so far, and the total if it is known."""


StartTask = Callable[[str], AbstractContextManager[OnProgress]]


class Reporter:
    """Receives events, from any thread."""

    def message(self, level: int, text: str) -> None:
        import logging

        logging.getLogger("extdeps").log(level, "%s", text)

    @contextmanager
    def task(self, description: str) -> Iterator[OnProgress]:
        self.message(INFO, description)
        yield lambda *state: None

    def busy(self, description: str) -> AbstractContextManager[object]:
        return nullcontext()


_reporter = Reporter()


def set_reporter(reporter: Reporter) -> Reporter:
    """Sends events to `reporter` from now on, and returns the one that it replaces."""
    global _reporter
    previous, _reporter = _reporter, reporter
    return previous


@contextmanager
def task(description: str) -> Iterator[OnProgress]:
    """A step that takes long enough to show."""
    with _reporter.task(scrub_urls(description)) as progress:
        yield progress


def busy(description: str) -> AbstractContextManager[object]:
    """What a terminal shows between tasks, so that it never goes blank. A log does not get it."""
    return _reporter.busy(scrub_urls(description))


class Batch(ExitStack):
    """Shows a step for each of several files as one task. It starts with the first step."""

    def __init__(self, sizes: list[int | None]) -> None:
        super().__init__()
        self._files = len(sizes)
        self._total = sum(filter(None, sizes)) if all(sizes) else None
        self._lock = threading.Lock()
        self._progress: OnProgress | None = None
        self._bytes: dict[str, int] = {}
        self._finished = 0

    @contextmanager
    def step(self, description: str, size: int | None) -> Iterator[OnProgress]:
        """`description` starts with a verb."""
        if self._files == 1:
            with task(description) as progress:
                yield progress
            return
        detail(description)
        self._advance(description, 0)
        yield lambda done, *rest: self._advance(description, done)
        self._advance(description, size or self._bytes[description], finished=1)

    def _advance(self, description: str, done: int, finished: int = 0) -> None:
        with self._lock:
            if not self._progress:
                verb = description.split()[0]
                self._progress = self.enter_context(task(f"{verb} {self._files} files"))
            self._bytes[description] = done
            self._finished += finished
            self._progress(sum(self._bytes.values()), self._total, (self._finished, self._files))


def send(level: int, text: str) -> None:
    if rehearsal := facts.rehearsal():
        rehearsal.messages.append((level, scrub_urls(text)))
    else:
        _reporter.message(level, scrub_urls(text))


def detail(text: str) -> None:
    send(DEBUG, text)


def note(text: str) -> None:
    send(INFO, text)


def warn(text: str) -> None:
    send(WARNING, text)
