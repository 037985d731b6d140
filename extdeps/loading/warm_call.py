"""A load record for a whole call, such as `load("mkl")`, under the arguments as they were given.

Most of a warm call's time would go on imports. So this module, and those that open what a record
names, import little: tests/api/test_warm_path.py has the budget.
"""

from __future__ import annotations

import os
import sys
import time

from extdeps import facts
from extdeps.errors import Error
from extdeps.loading.record import holding_record, new_record, record_path, write_record
from extdeps.settings import Settings, added_bases, current_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    Found = TypeVar("Found")
    Saved = tuple[Any, Sequence[str]] | None
    """Plain data from which to make the call's result, and the libraries that it opens."""

# A repeated call looks only at whether the paths of these facts have changed.
_LOOKED_AT = {
    *(f"facts:{name}" for name in ("_content", "names_in", "exists", "is_file", "is_folder")),
    *(f"facts:{name}" for name in ("size", "real_path", "why_nothing_runs")),
}
_STAMP = "facts:stamp_of"

_repeated: dict[str, tuple[dict[str, Any], list[str], object]] = {}
"""By each call that has been made: its record, the paths to look at, and how all stood then."""


class WarmCall:
    def __init__(self, *arguments: object, follows_headers: bool = True) -> None:
        """A build has read hundreds of headers, which a repeated call need not always check."""
        self._looked_at = {*_LOOKED_AT, _STAMP} if follows_headers else _LOOKED_AT
        words = ([os.fspath(item)] if isinstance(item, os.PathLike) else item for item in arguments)
        self._key = ascii([*words, added_bases])

    def recall(self) -> Any:
        """What was saved for this call, if that still holds."""
        record, paths, state = _repeated.get(self._key, (None, [], None))
        if not (record and _state_of(paths) == state):
            started = time.time_ns()
            if not (record := self._stored()):
                return None
            self._remember(record, started)
        _say(record["messages"])
        return record["result"]

    def find(
        self, find: Callable[[], Found], save: Callable[[Found], Saved], may_write: bool = True
    ) -> Found:
        """The long way, which leaves a record for the next time."""
        started, watch = time.time_ns(), facts.Watch(is_rehearsal=True)
        try:
            found, record = self._rehearse(watch, find, save, may_write)
        except facts.WorkNeeded:
            watch.messages.clear()
        else:
            if record:
                self._remember(record, started)
            return found
        finally:
            _say(watch.messages)
        found = find()
        if may_write:
            self.prepare(find, save)
        return found

    def prepare(self, find: Callable[[], Found], save: Callable[[Found], Saved]) -> None:
        """Leaves a record, if the call would have no work to do."""
        from contextlib import suppress

        with suppress(facts.WorkNeeded, Error):
            if not self._stored():
                self._rehearse(facts.Watch(is_rehearsal=True), find, save, may_write=True)

    def _stored(self) -> dict[str, Any] | None:
        settings = Settings()
        return holding_record(record_path(settings.usual_home, self._key), settings)

    def _rehearse(
        self,
        watch: facts.Watch,
        find: Callable[[], Found],
        save: Callable[[Found], Saved],
        may_write: bool,
    ) -> tuple[Found, dict[str, Any] | None]:
        from extdeps.events import DEBUG

        with watch:
            saved = save(found := find())
        if not (saved and watch.is_complete):
            return found, None
        record = new_record(watch, *saved)
        record["messages"] = [message for message in watch.messages if message[0] > DEBUG]
        home = (settings := Settings()).home
        if may_write and home == settings.usual_home and os.path.isdir(home):
            write_record(record_path(home, self._key), record)
        return found, record

    def _remember(self, record: dict[str, Any], started: int) -> None:
        paths = list({asked[1] for asked in record["questions"] if asked[0] in self._looked_at})
        for asked in (asked for asked in record["questions"] if asked[0] == "facts:nearest_file"):
            parts = current_folder().split("/")
            paths += ["/".join([*parts[: at + 1], asked[1]]) for at in range(len(parts))]
        state = _state_of(paths)
        if all(facts.settled_after(changed) < started for changed in state[0]):
            _repeated[self._key] = record, paths, state
        else:
            _repeated.pop(self._key, None)


def _state_of(paths: Sequence[str]) -> tuple[list[int], object]:
    return change_times(paths), (variables(), sys.path.copy(), current_folder())


def change_times(paths: Sequence[str]) -> list[int]:
    times = []
    for path in paths:
        try:
            times.append(os.stat(path).st_ctime_ns)
        except OSError:
            times.append(0)
    return times


def variables() -> object:
    """The environment as it stands, to compare. `os.environ.copy` would decode every item."""
    return vars(os.environ)["_data"].copy()


def _say(messages: Sequence[tuple[int, str]]) -> None:
    if messages:
        from extdeps import events

        for level, text in messages:
            events.send(level, text)
