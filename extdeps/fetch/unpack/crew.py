"""Threads that stop together."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_MOST_THREADS = 8


class _Stopped(Exception):
    pass


class Crew:
    """Runs jobs, which may add jobs. The first failure stops the rest."""

    def __init__(self) -> None:
        threads = min(_MOST_THREADS, max(2, len(os.sched_getaffinity(0))))
        self._pool = ThreadPoolExecutor(threads, "extdeps-fetch")
        self._futures: deque[Future[None]] = deque()
        self._stopping = threading.Event()

    def add(self, job: Callable[[], None]) -> None:
        self._futures.append(self._pool.submit(self._run, job))

    def checkpoint(self) -> None:
        """Ends the calling job if the crew is stopping. Jobs call it between chunks."""
        if self._stopping.is_set():
            raise _Stopped

    def wait(self) -> None:
        """Returns when every job is done, or raises a job's failure."""
        while self._futures:
            self._futures.popleft().result()

    def stop(self) -> None:
        self._stopping.set()
        self._pool.shutdown(cancel_futures=True)

    def _run(self, job: Callable[[], None]) -> None:
        try:
            self.checkpoint()
            job()
        except _Stopped:
            pass
        except BaseException:
            self._stopping.set()
            raise
