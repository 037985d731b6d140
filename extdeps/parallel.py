"""Running steps side by side."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from extdeps import processes

Result = TypeVar("Result")

_named_locks: dict[str, threading.Lock] = {}


def run_all(steps: Sequence[Callable[[], Result]], workers: int | None = None) -> list[Result]:
    """The steps' results, in order. The first failure is raised once the started ones end."""
    if len(steps) <= 1:
        return [step() for step in steps]
    with ThreadPoolExecutor(workers or len(steps), "extdeps") as pool:
        futures = [pool.submit(step) for step in steps]
        try:
            return [future.result() for future in futures]
        except BaseException as error:
            pool.shutdown(wait=False, cancel_futures=True)
            if not isinstance(error, Exception):
                processes.stop_all()
            raise


@contextmanager
def one_thread(name: str) -> Iterator[None]:
    """Lets one thread at a time do the work called `name`, whether or not file locks work."""
    with _named_locks.setdefault(name, threading.Lock()):
        yield


# A forked child has none of the threads that held these.
os.register_at_fork(after_in_child=_named_locks.clear)
