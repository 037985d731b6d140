"""Filling a mirror with everything that installing some libraries takes."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from extdeps import events
from extdeps.commands.planning import catalogue_of, fetcher_of, show_warnings, task_of
from extdeps.errors import FetchError
from extdeps.fetch.cache import cached_path, forget_downloads, take_out
from extdeps.fetch.checksums import Hasher, Measurement
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile, SourceError
from extdeps.platform import locks
from extdeps.platform.machine import glibc_version
from extdeps.recipe.schema import Archive
from extdeps.recipe.spec import Spec
from extdeps.resolving.locking import plan_targets
from extdeps.resolving.plan import PlannedLibrary
from extdeps.resolving.search import download_name
from extdeps.resolving.solutions import Target
from extdeps.session import Session
from extdeps.store.files import list_folder, remove_tree, unique_name, write_record

_ONE_NAME_HINT = (
    "A mirror holds one file of each name. Use another folder for one of them, or give one "
    "another 'file' in its recipe."
)

_UNFINISHED = ".extdeps-unfinished-"


class Mirror:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, file: str) -> str:
        return os.path.join(self.folder, file)

    def prepare(self) -> None:
        """Makes the folder, and clears away what a killed run left in it."""
        with self._writing():
            os.makedirs(self.folder, exist_ok=True)
        for name in list_folder(self.folder):
            if name.startswith(_UNFINISHED) and not locks.is_held(self.path(name)):
                remove_tree(self.path(name))

    def measure(self, file: str) -> Measurement | None:
        with (
            suppress(SourceError),
            OpenFile(self.path(file)) as handle,
            events.task(f"Checking {file}"),
        ):
            return Hasher(handle).catch_up()
        return None

    def add(self, archives: Sequence[Archive], fetcher: Fetcher) -> None:
        """The cache keeps only their containers, which may hold the next archive too."""
        with fetcher.open(archives) as files:
            for pin, file in zip(map(ExpectedFile.of, archives), files, strict=True):
                self._write(pin, file)
                take_out(cached_path(pin, fetcher.store))

    def add_solution(self, planned: PlannedLibrary) -> None:
        """With it, a SPEC that names packages can be installed without their index."""
        if solution := planned.solution:
            with self._writing():
                write_record(self.path(solution.file_name(download_name(planned))), solution)

    def _write(self, pin: ExpectedFile, source: OpenFile) -> None:
        unfinished = self.path(_UNFINISHED + unique_name())
        try:
            with self._writing(), open(unfinished, "xb") as file:
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                file.writelines(source.chunks(0, source.size()))
                file.flush()
                os.fsync(file.fileno())  # a mirror is often a disk that is about to be unplugged
                os.replace(unfinished, self.path(pin.file))
        except SourceError as error:
            raise FetchError(f"cannot copy {source.path}: {error}", "Try again.") from None
        finally:
            remove_tree(unfinished)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FetchError(
                f"cannot write to the mirror {self.folder}: {error}",
                "Give --dest a folder that you can write to, with room for the files.",
            ) from error


class Mirrored(NamedTuple):
    file: str
    library: str
    version: str
    bytes: int
    fetched: bool
    """False if it was already there."""


class _Wanted(NamedTuple):
    planned: PlannedLibrary
    archive: Archive

    def __str__(self) -> str:
        return f"{self.planned.file.name} for {self.planned.platform} ({self.pin.describe()})"

    @property
    def pin(self) -> ExpectedFile:
        return ExpectedFile.of(self.archive)


def fill_mirror(
    session: Session,
    specs: Sequence[Spec],
    folder: str,
    arches: Sequence[str] = (),
    majors: Sequence[str] = (),
) -> list[Mirrored]:
    """For this machine, unless told otherwise. What this machine has installed has no bearing."""
    libraries = _plan(session, specs, arches or [session.toolchain.machine], majors)
    files, mirror = _files(libraries), Mirror(folder)
    _announce(libraries)
    missing = {
        name: wanted
        for name, wanted in files.items()
        if not _is_there(wanted, mirror, session, libraries)
    }
    mirror.prepare()
    for planned in libraries:
        if archives := [item.archive for item in missing.values() if item.planned is planned]:
            mirror.add(archives, fetcher_of(session, planned.platform.arch))
        mirror.add_solution(planned)
    forget_downloads([wanted.archive for wanted in missing.values()], session.store)
    return [
        Mirrored(
            name,
            planned.file.name,
            planned.variant.version if planned.variant else "",
            os.path.getsize(mirror.path(name)),
            name in missing,
        )
        for name, (planned, _) in sorted(files.items())
    ]


def _plan(
    session: Session, specs: Sequence[Spec], arches: Sequence[str], majors: Sequence[str]
) -> list[PlannedLibrary]:
    task = task_of(session, specs)._replace(may_solve=True, with_ops=True)
    machines = [Target(arch, glibc_version()) for arch in arches]
    targets = [
        machine._replace(cuda=major).with_cuda_builds() for machine in machines for major in majors
    ]
    libraries = plan_targets(task, targets or machines)
    show_warnings(session, task)
    return libraries


def _files(libraries: Sequence[PlannedLibrary]) -> dict[str, _Wanted]:
    files: dict[str, _Wanted] = {}
    for planned in libraries:
        rest_of_prefix = planned.solution.others if planned.solution else ()
        for archive in (*(planned.download.archive if planned.download else ()), *rest_of_prefix):
            wanted = _Wanted(planned, archive)
            first = files.setdefault(archive.file, wanted)
            if not _are_one_file(first.pin, wanted.pin):
                raise FetchError(
                    f"two different files are named {archive.file}: that of {first}, and that of "
                    f"{wanted}",
                    _ONE_NAME_HINT,
                )
    return files


def _are_one_file(first: ExpectedFile, second: ExpectedFile) -> bool:
    pairs = [(first.md5, second.md5), (first.sha256, second.sha256)]
    return {left == right for left, right in pairs if left and right} == {True}


def _announce(libraries: Sequence[PlannedLibrary]) -> None:
    terms: dict[tuple[str, str], dict[str, None]] = {}
    for planned in libraries:
        recipe = planned.file.recipe
        if planned.variant:
            licence = recipe.license or planned.variant.archive[0].license or "not stated"
            terms.setdefault((licence, recipe.notice), {})[recipe.name] = None
        elif not recipe.detect.within:
            events.warn(
                f"{recipe.name}{planned.constraint} has no download for {planned.platform}, so "
                f"that machine must have a copy. {recipe.detect.help}".rstrip()
            )
    for (licence, notice), names in terms.items():
        show = events.warn if notice else events.note
        show(f"Licence of {', '.join(names)}: {licence}. {notice}".rstrip())


def _is_there(
    wanted: _Wanted, mirror: Mirror, session: Session, libraries: Sequence[PlannedLibrary]
) -> bool:
    """A damaged file is to be replaced, but not one that another install relies on."""
    found = mirror.measure(wanted.archive.file)
    if found is None or found.matches(wanted.pin):
        return found is not None
    path = mirror.path(wanted.archive.file)
    if owner := _owner(found, wanted.archive.file, session, libraries):
        raise FetchError(
            f"two different files are named {wanted.archive.file}: {path} is that of {owner}, and "
            f"that of {wanted} is asked for",
            _ONE_NAME_HINT,
        )
    events.warn(f"{path} is not the pinned file, and is to be replaced")
    return False


def _owner(
    found: Measurement, name: str, session: Session, libraries: Sequence[PlannedLibrary]
) -> str:
    files = [*(planned.file for planned in libraries), *catalogue_of(session).everything()[0]]
    owners = (
        f"{file.name} {variant.version}"
        for file in files
        for variant in file.recipe.variant
        for archive in variant.archive
        if archive.file == name and found.matches(ExpectedFile.of(archive))
    )
    return next(owners, "")
