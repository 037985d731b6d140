"""Writing a project's lock file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from extdeps import events
from extdeps.commands.project_files import update_files
from extdeps.errors import RecipeError, SettingsError, suggest
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.schema import CONDA, PYPI, Archive, normal_version
from extdeps.recipe.spec import UNKNOWN_VERSION, Spec
from extdeps.resolve import lockfile
from extdeps.resolve.lockfile import LockedContainer, LockedFile, LockedLibrary, LockFile
from extdeps.resolve.locking import Planner, draft, lock_of, lock_path, plan_project, solve_choices
from extdeps.resolve.places import Search
from extdeps.resolve.plan import Choice
from extdeps.resolve.project import Project, nearest_project, read_project
from extdeps.resolve.search import Candidate, Discovery
from extdeps.session import Session

File = TypeVar("File", LockedFile, LockedContainer)


class LockResult(NamedTuple):
    path: str
    lock: LockFile
    earlier: LockFile | None

    @property
    def texts(self) -> dict[str, str]:
        """What to write, by path. A file that already says the same is left as it is."""
        return {} if self.lock == self.earlier else {self.path: lockfile.lock_text(self.lock)}


def lock_project(session: Session, upgrade: Sequence[str] | None = None) -> LockResult:
    """Pins what the recipes choose today."""
    project = nearest_project()

    def work() -> tuple[LockResult, dict[str, str]]:
        result = plan_lock(session, read_project(project.path), upgrade)
        return result, result.texts

    return update_files([project.path, lock_path(project)], work)


def plan_lock(session: Session, project: Project, upgrade: Sequence[str] | None) -> LockResult:
    """What came from an index stays, unless `upgrade` names it or is empty."""
    path, specs = lock_path(project), project.specs
    earlier = lockfile.read_lock(path) if os.path.lexists(path) else None
    known = earlier.pins if earlier else {}
    solved = [pinned for pinned in known.values() if pinned.packages]
    is_free = _freedom(upgrade, list(known.values()))
    kept = {one.key: one for one in solved if not is_free(one, one.packages[0])}
    catalogue = Catalogue(session.settings, lambda: specs)
    choices = plan_project(Planner(catalogue, kept), project)
    choices = solve_choices(choices, session.resolver.fetcher(), solved, is_free)
    digests = _Digests(session, list(known.values()))
    pins = [
        digests.complete(choice)
        if choice.variant
        else _pin_found(session, choice, known.get(choice.key))
        for choice in choices
    ]
    return LockResult(path, lock_of(project, catalogue, pins), earlier)


def _freedom(
    upgrade: Sequence[str] | None, pins: Sequence[LockedLibrary]
) -> Callable[[LockedLibrary, Archive], bool]:
    """Whether a package may move. A library's name frees all of its packages."""
    names = {name.strip().lower() for name in upgrade or ()}
    known = {name for pin in pins for one in pin.packages for name in _names_of(one)}
    known |= {pin.name for pin in pins}
    for name in sorted(names - known):
        raise RecipeError(f"the lock file pins no {name}", suggest(name, known or ["nothing"]))
    return lambda pin, package: (
        upgrade is not None and (not names or not names.isdisjoint([pin.name, *_names_of(package)]))
    )


def _names_of(package: Archive) -> list[str]:
    return [package.package_name, f"{CONDA if package.subdir else PYPI}:{package.package_name}"]


class _Digests:
    """Fills in what recipes lack, from the earlier lock file or else from the real files."""

    def __init__(self, session: Session, earlier: Sequence[LockedLibrary]) -> None:
        self._session = session
        self._known: dict[str, tuple[int | None, str, str]] = {}
        for archive in (archive for pinned in earlier for archive in pinned.archive):
            self._remember(archive.size, archive.md5, archive.sha256)
            if outer := archive.inside:
                self._remember(outer.size, outer.md5, outer.sha256)

    def complete(self, choice: Choice) -> LockedLibrary:
        assert choice.variant
        archives = []
        for archive in choice.variant.archive:
            pinned = lockfile.pin_of_archive(archive)
            self._measure(archive, choice.platform.arch)
            inside = pinned.inside and self._filled(pinned.inside)
            archives.append(self._filled(pinned)._replace(inside=inside))
        return draft(choice, None)._replace(archive=tuple(archives))

    def _measure(self, archive: Archive, machine: str) -> None:
        files = [archive]
        if outer := archive.inside:
            files.append(
                Archive(
                    outer.file, outer.package, md5=outer.md5, sha256=outer.sha256, size=outer.size
                )
            )
        lacking = [
            file
            for file in files
            if not (file.md5 and file.sha256) and (file.sha256 or file.md5) not in self._known
        ]
        for measured in self._session.resolver.fetcher(machine).measure(lacking) if lacking else ():
            self._remember(*measured)

    def _remember(self, size: int | None, md5: str, sha256: str) -> None:
        self._known[md5] = self._known[sha256] = size, md5, sha256

    def _filled(self, file: File) -> File:
        if file.md5 and file.sha256:
            return file
        size, md5, sha256 = self._known[file.sha256 or file.md5]
        return file._replace(size=file.size or size, md5=md5, sha256=sha256)


def _pin_found(session: Session, choice: Choice, earlier: LockedLibrary | None) -> LockedLibrary:
    """Of a library with no download, only the version can be pinned."""
    pinned = draft(choice, earlier)
    if choice.file.recipe.detect.within:
        return pinned
    if choice.platform.arch == session.toolchain.machine:
        pinned = pinned._replace(version=_version_here(session, choice) or pinned.version)
    wanted = f"version {pinned.version}" if pinned.version else choice.constraint or "any version"
    events.note(
        f"{pinned.name} has no download for {choice.platform}: {wanted} must be found there"
    )
    return pinned


def _version_here(session: Session, choice: Choice) -> str:
    search = Search(choice.narrowed_recipe, choice.platform, session.settings)
    try:
        for found in Discovery(search, Spec(), "auto", session.store):
            if isinstance(found, Candidate) and choice.admits(found.version):
                with suppress(ValueError):
                    return "" if found.version == UNKNOWN_VERSION else normal_version(found.version)
    except SettingsError as error:
        events.warn(error.message)  # an override may be meant for another CUDA major
    return ""
