"""Pinned files from the user's package index, through pip."""

import glob
import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.credentials import scrub
from extdeps.fetch.cache import Downloads
from extdeps.fetch.checksums import Hasher, check_file
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile, SourceError, too_long
from extdeps.fetch.pip_errors import explain
from extdeps.settings import Settings
from extdeps.store.files import list_folder, remove_tree, unique_name

_PROGRESS = re.compile(r"Progress (\d+) of (\d+)")
_COLLECTING = re.compile(r"Collecting (\S+)")
_LAST_CHUNK_SECONDS = 0.25
_MOST_PROMPTS = 1000


class PackageFile(NamedTuple):
    package: str
    """As in name==1.0."""
    pin: ExpectedFile

    @property
    def name(self) -> str:
        return self.package.partition("==")[0]

    @property
    def tags(self) -> list[str]:
        """A wheel's interpreter, ABI and platform tags; none for an sdist."""
        parts = self.pin.file.removesuffix(".whl").split("-")
        return parts[-3:] if self.pin.file.endswith(".whl") and len(parts) >= 5 else []


def pip_requirements(requests: list[PackageFile]) -> str:
    return "".join(f"{package} --hash=sha256:{pin.sha256}\n" for package, pin in requests)


def find_python() -> str:
    """In uWSGI, QGIS or a frozen app, sys.executable is the host program, or nothing."""
    own = sys.executable or ""
    is_python = re.fullmatch(r"(platform-)?python[\d.]*[dt]?", os.path.basename(own))
    name = "python{}.{}".format(*sys.version_info)
    candidates = [own] if is_python and not getattr(sys, "frozen", False) else []
    candidates += [f"{sys.prefix}/bin/{name}", f"{sys.base_prefix}/bin/{name}", name, "python3"]
    if found := next(filter(None, map(shutil.which, candidates)), None):
        return found
    raise SourceError(
        f"pip needs a Python, and this program ({own or 'embedded'}) is none: there is no {name} "
        f"in {sys.prefix}/bin or on PATH",
        "Put one with pip on PATH, or run `extdeps install` beforehand.",
    )


def pip_command(requests: list[PackageFile], listing: str, folder: str, machine: str) -> list[str]:
    # -P: a pip.py in the current folder must not run.
    words = [find_python(), "-P", "-m", "pip", "download", "--no-deps", "--require-hashes"]
    words += ["--no-cache-dir", "--progress-bar", "raw", "--no-color"]
    words += ["--disable-pip-version-check", "--ignore-requires-python"]
    words += ["--requirement", listing, "--dest", folder]
    # The wheels' own tags, as this machine's say nothing of the machine that they are for.
    platforms = [tag for request in requests if request.tags for tag in request.tags[2].split(".")]
    for platform in dict.fromkeys(platforms or [f"linux_{machine}"]):
        words += ["--platform", platform]
    for request in requests:
        words += ["--only-binary" if request.tags else "--no-binary", request.name]
    return words + _interpreter_options(requests)


def _interpreter_options(requests: list[PackageFile]) -> list[str]:
    """We only unpack a wheel, so one made for another Python will do. pip can pose as one."""
    for interpreter, abi, _ in (request.tags for request in requests if request.tags):
        match = re.match(r"([a-z]+)(\d+)", interpreter)
        if match and "py3" not in interpreter.split("."):
            options = ["--implementation", match[1], "--python-version", match[2]]
            return [*options, "--abi", abi.split(".")[0]]
    return []


def pip_environment(environ: Mapping[str, str], temporary: str) -> dict[str, str]:
    """The user's index, credentials, proxy and CA, without what is meant for their own packages."""
    return {
        **environ,
        # A variable replaces the value in pip's config files, but only if it is not empty.
        "PIP_CONSTRAINT": os.devnull,
        "PIP_REQUIREMENT": os.devnull,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_QUIET": "0",
        "PIP_VERBOSE": "0",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": temporary,
    }


def blank_answers(folder: str) -> str:
    """A file for pip's input. --no-input would turn keyring off; no user name declines as well."""
    with open(path := os.path.join(folder, "answers"), "wb") as file:
        file.write(b"\n" * _MOST_PROMPTS)
    return path


def fetch_packages(
    requests: list[PackageFile], downloads: Downloads, settings: Settings
) -> dict[PackageFile, OpenFile | SourceError]:
    """Each file, checked and cached, or why it did not come."""
    results = _Run(requests, downloads, settings).finish()
    # pip stops at its first failure, so each of the rest gets a run of its own.
    for request in requests if len(requests) > 1 else ():
        if isinstance(results[request], SourceError):
            results |= _Run([request], downloads, settings).finish()
    return results


class _AllArrived(Exception):
    """Stops pip, which would go on to hash and copy each file, and run an sdist's build backend."""


class _Run:
    """One run of pip. Its temporary files are hashed as they grow, which hides the time it takes.

    That saves a quarter of a large install, and keeps an sdist's build backend from running.
    Whatever is not seen there is taken from pip's destination at the end.
    """

    def __init__(
        self, requests: list[PackageFile], downloads: Downloads, settings: Settings
    ) -> None:
        self._requests = requests
        self._awaited = list(requests)
        self._results: dict[PackageFile, OpenFile | SourceError] = {}
        self._downloads, self._settings = downloads, settings
        self._folder = downloads.new_path()
        self._temporary = os.path.join(self._folder, "tmp")
        self._saved = os.path.join(self._folder, "saved")
        self._hashers: dict[PackageFile, Hasher] = {}
        self._current: PackageFile | None = None
        self._sizes = {request: request.pin.size for request in requests}
        self._bytes_done: dict[PackageFile, int] = {}
        self._progress: events.OnProgress = lambda *state: None
        self._pip_has_spoken = False
        self._cleanup = ExitStack()

    def finish(self) -> dict[PackageFile, OpenFile | SourceError]:
        first, *others = (request.name for request in self._requests)
        names = f"{first} and {len(others)} more" if others else first
        with self._cleanup, events.task(f"Downloading {names}") as self._progress:
            self._cleanup.callback(remove_tree, self._folder)
            try:
                result = self._run_pip()
            except _AllArrived:
                result = None
            except SourceError as error:
                return self._results | dict.fromkeys(self._awaited, error)
            for request in list(self._awaited):
                try:
                    path = self._from_saved(request, result) if result else self._held(request)
                    self._hand_over(request, path)
                except SourceError as error:
                    self._results[request] = error
            return self._results

    def _run_pip(self) -> tasks.ProcessResult:
        os.makedirs(self._temporary)
        listing = os.path.join(self._folder, "requirements.txt")
        with open(listing, "x", encoding="utf-8") as file:
            file.write(pip_requirements(self._requests))
        answers = blank_answers(self._folder)
        command = pip_command(self._requests, listing, self._saved, self._downloads.machine)
        environ = pip_environment(self._settings.environ, self._temporary)
        try:
            return tasks.run(command, environ=environ, stdin=answers, on_line=self._on_line)
        except OSError as error:
            if self._pip_has_spoken:
                raise
            raise SourceError(f"pip cannot be started: {error}") from None

    def _on_line(self, line: str) -> None:
        self._pip_has_spoken = True
        self._open_new_files()
        if progress := _PROGRESS.fullmatch(line):
            if self._current:
                self._advance(self._current, int(progress[1]), int(progress[2]))
        else:
            events.detail(f"pip: {scrub(line)}")
            if match := _COLLECTING.match(line):
                named = (request for request in self._requests if request.package == match[1])
                self._current = next(named, None)
        for request in list(self._awaited):
            self._follow(request)
        self._stop_if_all_arrived()

    def _open_new_files(self) -> None:
        for request in set(self._awaited).difference(self._hashers):
            pattern = os.path.join(glob.escape(self._temporary), "*", glob.escape(request.pin.file))
            for path in glob.glob(pattern)[:1]:
                # A name of our own, since pip needs its own and removes it when it ends.
                ours = os.path.join(self._folder, unique_name())
                with suppress(OSError, SourceError):
                    os.link(path, ours)
                    handle = self._cleanup.enter_context(OpenFile(ours))
                    self._hashers[request] = Hasher(handle, with_md5=bool(request.pin.md5))

    def _advance(self, request: PackageFile, done: int, total: int) -> None:
        if request.pin.size and max(done, total) > request.pin.size:
            raise too_long(max(done, total), request.pin)
        self._sizes[request] = request.pin.size or total or None
        self._report(request, done)
        if done == total and request in self._hashers:
            # pip announces the last chunk just before it writes it.
            deadline = time.monotonic() + _LAST_CHUNK_SECONDS
            while self._hashers[request].handle.size() < total and time.monotonic() < deadline:
                time.sleep(0.002)

    def _report(self, request: PackageFile, done: int) -> None:
        self._bytes_done[request] = max(done, self._bytes_done.get(request, 0))
        sizes = [size or 0 for size in self._sizes.values()]
        whole = sum(size == self._sizes[file] for file, size in self._bytes_done.items())
        total = sum(sizes) if all(sizes) else None
        self._progress(sum(self._bytes_done.values()), total, (whole, len(sizes)))

    def _follow(self, request: PackageFile) -> None:
        if not (hasher := self._hashers.get(request)):
            return
        while hasher.step():
            self._stop_if_all_arrived()
            self._report(request, hasher.handle.size())
        if hasher.catch_up().matches(request.pin):
            self._hand_over(request, hasher.handle.path)

    def _stop_if_all_arrived(self) -> None:
        if all(
            request in self._hashers
            and self._hashers[request].handle.size() == self._sizes[request]
            for request in self._awaited
        ):
            raise _AllArrived

    def _hand_over(self, request: PackageFile, path: str) -> None:
        self._awaited.remove(request)
        self._report(request, os.path.getsize(path))
        self._results[request] = self._downloads.keep(path, request.pin)

    def _held(self, request: PackageFile) -> str:
        hasher = self._hashers[request]
        if not hasher.catch_up().matches(request.pin):
            check_file(hasher.handle, request.pin)  # pip may have started the file afresh
        return hasher.handle.path

    def _from_saved(self, request: PackageFile, result: tasks.ProcessResult) -> str:
        if result.status:
            raise explain(result, request.pin, self._settings)
        # pip checked the digest, so a file of another name may still be the pinned one.
        names = list_folder(self._saved)
        name = names[0] if len(names) == len(self._requests) == 1 else request.pin.file
        path = os.path.join(self._saved, name)
        with OpenFile(path) as handle:
            check_file(handle, request.pin)
        return path
