"""Pinned files from the user's package index, through pip."""

import errno
import glob
import os
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from extdeps import events, processes
from extdeps.fetch import pip_command
from extdeps.fetch.checksums import Tally, verify
from extdeps.fetch.credentials import scrub
from extdeps.fetch.handles import Handle
from extdeps.fetch.pins import Mismatch, Miss, Pin, too_long
from extdeps.fetch.pip_command import Request
from extdeps.settings import Settings
from extdeps.store.files import list_folder, remove_tree, unique_name

_PROGRESS = re.compile(r"Progress (\d+) of (\d+)")
_COLLECTING = re.compile(r"Collecting (\S+)")
_WRONG_HASH = re.compile(r"Got\s+([0-9a-f]{64})")
_DISK_ERROR = re.compile(rf"\[Errno ({errno.ENOSPC}|{errno.EDQUOT})\]")
_LAST_CHUNK_SECONDS = 0.25

Deliver = Callable[[Pin, str], None]
"""Takes over a verified file, by its path."""


def fetch_packages(
    requests: list[Request], work: str, settings: Settings, machine: str, deliver: Deliver
) -> dict[Request, Miss]:
    """Delivers each file as soon as it is verified, and returns why the others were not."""
    misses = _Run(requests, work, deliver).finish(settings, machine)
    if len(requests) > 1:
        # pip stops at its first failure, so each of the rest gets a run of its own.
        for request in list(misses):
            del misses[request]
            misses.update(_Run([request], work, deliver).finish(settings, machine))
    return misses


class _AllInHand(Exception):
    """Stops pip, which would go on to copy each file and to run an sdist's build backend."""


class _Run:
    """One run of pip. Its temporary files are hashed as they grow, which hides the time it takes.

    That only saves time: whatever is not seen there is taken from pip's destination at the end.
    """

    def __init__(self, requests: list[Request], work: str, deliver: Deliver) -> None:
        self._requests = requests
        self._awaited = list(requests)
        self._deliver = deliver
        self._folder = os.path.join(work, unique_name())
        self._temporary = os.path.join(self._folder, "tmp")
        self._saved = os.path.join(self._folder, "saved")
        self._tallies: dict[Request, Tally] = {}
        self._current: Request | None = None
        self._bytes_done: dict[Request, int] = {}
        self._cleanup = ExitStack()

    def finish(self, settings: Settings, machine: str) -> dict[Request, Miss]:
        with self._cleanup:
            self._cleanup.callback(remove_tree, self._folder)
            try:
                outcome = self._run_pip(settings, machine)
            except _AllInHand:
                return {}
            except Miss as miss:
                return dict.fromkeys(self._awaited, miss)
            misses = {}
            for request in self._awaited:
                try:
                    self._collect(request, outcome)
                except Miss as miss:
                    misses[request] = miss
            return misses

    def _run_pip(self, settings: Settings, machine: str) -> processes.Outcome:
        os.makedirs(self._temporary)
        listing = os.path.join(self._folder, "requirements.txt")
        with open(listing, "x", encoding="utf-8") as file:
            file.write(pip_command.requirements(self._requests))
        command = pip_command.command(self._requests, listing, self._saved, machine)
        environ = pip_command.environment(settings.environ, self._temporary)
        names = ", ".join(request.name for request in self._requests)
        # Leaving a task by an exception would show it as failed.
        with events.task(f"Downloading {names}") as progress, suppress(_AllInHand):
            started = False

            def on_line(line: str) -> None:
                nonlocal started
                started = True
                self._read(line, progress)

            try:
                return processes.run(command, environ=environ, on_line=on_line)
            except OSError as error:
                if started:
                    raise
                raise Miss(f"pip cannot be started: {error}") from None
        raise _AllInHand

    def _read(self, line: str, progress: events.Progress) -> None:
        finishing = False
        if match := _PROGRESS.fullmatch(line):
            finishing = match[1] == match[2]
            self._advance(int(match[1]), int(match[2]), progress)
        else:
            events.detail(f"pip: {scrub(line)}")
            if match := _COLLECTING.match(line):
                named = (request for request in self._requests if request.package == match[1])
                self._current = next(named, None)
        for request in list(self._awaited):
            with suppress(Miss):
                self._follow(request, finishing and request == self._current)
        if not self._awaited:
            self._report(progress)
            raise _AllInHand

    def _advance(self, done: int, total: int, progress: events.Progress) -> None:
        if self._current:
            pin = self._current.pin
            if pin.size and max(done, total) > pin.size:
                raise too_long(max(done, total), pin)
            self._bytes_done[self._current] = done
            self._report(progress)

    def _report(self, progress: events.Progress) -> None:
        sizes = [request.pin.size or 0 for request in self._requests]
        progress(sum(self._bytes_done.values()), sum(sizes) if all(sizes) else None)

    def _follow(self, request: Request, finishing: bool) -> None:
        pin = request.pin
        if request not in self._tallies:
            pattern = os.path.join(glob.escape(self._temporary), "*", glob.escape(pin.file))
            if not (paths := glob.glob(pattern)):
                return
            handle = self._cleanup.enter_context(Handle(paths[0]))
            self._tallies[request] = Tally(handle, with_md5=bool(pin.md5))
        tally = self._tallies[request]
        if finishing:
            # pip announces the last chunk just before it writes it.
            tally.catch_up()
            deadline = time.monotonic() + _LAST_CHUNK_SECONDS
            while tally.handle.size() < self._bytes_done[request] and time.monotonic() < deadline:
                time.sleep(0.002)
        if tally.catch_up().matches(pin):
            ours = os.path.join(self._folder, unique_name())
            try:
                os.link(tally.handle.path, ours)  # pip may still need its own name
            except OSError:
                return
            self._awaited.remove(request)
            self._bytes_done[request] = tally.size
            self._deliver(pin, ours)

    def _collect(self, request: Request, outcome: processes.Outcome) -> None:
        if outcome.status:
            raise _explain(outcome, request.pin)
        # pip checked the digest, so a file of another name may still be the pinned one.
        names = list_folder(self._saved)
        name = names[0] if len(names) == len(self._requests) == 1 else request.pin.file
        path = os.path.join(self._saved, name)
        with Handle(path) as handle:
            verify(handle, request.pin)
        self._deliver(request.pin, path)


def _explain(outcome: processes.Outcome, pin: Pin) -> Miss:
    if match := _DISK_ERROR.search(outcome.output):
        raise OSError(int(match[1]), os.strerror(int(match[1])))
    if match := _WRONG_HASH.search(outcome.output):
        return Mismatch(
            f"its digest is wrong\nexpected {pin.describe()}\nactual   SHA-256 {match[1]}"
        )
    lines = [line.strip() for line in outcome.output.splitlines() if not _PROGRESS.match(line)]
    lines = list(filter(None, lines))
    # When the index cannot be reached, the cause stands only in a warning.
    causes = [line for line in lines if line.startswith(("WARNING", "Could not fetch"))][-1:]
    causes += [line for line in lines if line.lower().startswith(("error", "pip:"))][:3]
    words = "".join(f"\n{scrub(line)[:500]}" for line in causes or lines[-3:])
    if "No module named pip" in outcome.output or "--progress-bar" in words:
        return Miss(f"pip {outcome.describe()}:{words}", "Install pip 25.2 or later.")

    return Miss(f"pip {outcome.describe()}:{words}", "'pip config list' shows pip's index.")
