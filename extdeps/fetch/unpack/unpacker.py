"""Unpacks archives in the background, while others are still on their way."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Self

from extdeps import events
from extdeps.errors import FetchError
from extdeps.fetch.handles import Handle
from extdeps.fetch.limits import Refused
from extdeps.fetch.pins import Miss, Pin
from extdeps.fetch.unpack.crew import Crew
from extdeps.fetch.unpack.extraction import Extraction, Job
from extdeps.fetch.unpack.members import Parts
from extdeps.fetch.unpack.spool import Spool
from extdeps.fetch.unpack.tree import Entry, build_tree
from extdeps.recipe.schema import Archive
from extdeps.store.files import remove_tree, unique_name


class Unpacker:
    """Archives arrive in any order. Where two have the same path, the later in the list wins."""

    def __init__(self, archives: Sequence[Archive], destination: str) -> None:
        self._archives = archives
        self._destination = destination
        self._entries: list[dict[Parts, Entry]] = [{} for _ in archives]
        self._crew = Crew()
        folder = os.path.join(destination, f".unpacking-{unique_name()}")
        self._spool = Spool(folder, self._crew.checkpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._crew.stop()
        remove_tree(self._spool.folder)

    def start(self, pin: Pin, handle: Handle) -> None:
        """Takes a verified file, which must stay open until we are done."""
        for index, archive in enumerate(self._archives):
            if Pin.of(archive) == pin:
                self._add(archive, partial(self._plan, index, handle))

    def finish(self) -> None:
        if not self._archives:
            return
        more = f" and {len(self._archives) - 1} more" if len(self._archives) > 1 else ""
        with events.task(f"Unpacking {self._archives[0].file}{more}") as progress:
            self._spool.progress = progress
            try:
                self._crew.wait()
            finally:
                self._crew.stop()  # no thread may report to a task that has ended
            merged = self._entries[0]
            for part in self._entries[1:]:
                merged.update(part)
                part.clear()
            build_tree(merged, self._spool, self._destination)

    def _plan(self, index: int, handle: Handle) -> None:
        archive = self._archives[index]
        extraction = Extraction(archive, self._spool, self._crew.checkpoint)
        self._entries[index], jobs = extraction.plan(handle)
        for job in jobs:
            self._add(archive, job)

    def _add(self, archive: Archive, job: Job) -> None:
        def named() -> None:
            try:
                job()
            except (Refused, Miss) as error:
                hint = error.hint or "Try again."
                raise FetchError(f"cannot unpack {archive.file}: {error}", hint) from None

        self._crew.add(named)
