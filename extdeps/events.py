"""Progress and messages. They go to `logging` unless a front end sets its own reporter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from extdeps.credentials import scrub_urls

DEBUG, INFO, WARNING = 10, 20, 30  # logging's levels, without the cost of importing it

Progress = Callable[[int, int | None], None]
"""Takes the bytes done so far, and the total if it is known."""


class Reporter:
    """Receives events, from any thread."""

    def message(self, level: int, text: str) -> None:
        import logging

        logging.getLogger("extdeps").log(level, "%s", text)

    @contextmanager
    def task(self, description: str) -> Iterator[Progress]:
        self.message(INFO, description)
        yield lambda done, total: None


_reporter = Reporter()


def set_reporter(reporter: Reporter) -> Reporter:
    """Sends events to `reporter` from now on, and returns the one that it replaces."""
    global _reporter
    previous, _reporter = _reporter, reporter
    return previous


@contextmanager
def task(description: str) -> Iterator[Progress]:
    """A step that takes long enough to show."""
    with _reporter.task(scrub_urls(description)) as progress:
        yield progress


def detail(text: str) -> None:
    _reporter.message(DEBUG, scrub_urls(text))


def note(text: str) -> None:
    _reporter.message(INFO, scrub_urls(text))


def warn(text: str) -> None:
    _reporter.message(WARNING, scrub_urls(text))
