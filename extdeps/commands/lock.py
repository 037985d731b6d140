"""Writing a project's lock file."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from extdeps import events
from extdeps.commands.planning import fetcher_of, show_warnings
from extdeps.commands.project_files import update_files
from extdeps.errors import RecipeError, SettingsError, suggest
from extdeps.loading.options import LOCK_FILE, read_lock_text
from extdeps.recipe.names import CONDA, PYPI
from extdeps.recipe.schema import Archive, normal_version
from extdeps.recipe.spec import UNKNOWN_VERSION
from extdeps.recipe.variants import Platform
from extdeps.resolving import lockfile
from extdeps.resolving.lockfile import LockedContainer, LockedFile, LockedLibrary, LockFile
from extdeps.resolving.locking import draft, like_earlier, lock_of, plan_project, project_task
from extdeps.resolving.plan import Candidate, PlannedLibrary
from extdeps.resolving.project import DEFAULT_GLIBC, Project, nearest_project, read_project
from extdeps.resolving.resolver import Task
from extdeps.resolving.search import Search
from extdeps.resolving.solutions import needing_newer_glibc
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


def plan_lock(
    session: Session, project: Project, upgrade: Sequence[str] | None, keeps_recipes: bool = False
) -> LockResult:
    """What came from an index stays, unless `upgrade` names it or is empty.

    With `keeps_recipes`, so do the versions of recipes and of found copies.
    """
    path = lock_path(project)
    text = source.text if (source := read_lock_text(path)) else None
    earlier = None if text is None else lockfile.parse_lock(text, path)
    known = earlier.pins if earlier else {}
    is_free = _freedom(upgrade, list(known.values()))
    solved = {key: pin for key, pin in known.items() if pin.packages}
    free = {
        item.package_name for pin in solved.values() for item in pin.packages if is_free(pin, item)
    }
    keep = {
        key: [package for package in pin.packages if package.package_name not in free]
        for key, pin in solved.items()
    }
    staying = {key: pin for key, pin in solved.items() if not is_free(pin, pin.packages[0])}
    task = project_task(project, session.toolchain, session.options.offline)._replace(
        may_solve=True,
        earlier=known if keeps_recipes else staying,
        solve_again=[key for key, pin in solved.items() if keep[key] != pin.packages],
        keep=keep,
    )
    digests = _Digests(session, list(known.values()))

    def pin_all(task: Task) -> LockFile:
        pins = [
            digests.complete(planned, project.glibc)
            if planned.variant
            else draft(planned, known.get(planned.key))
            if keeps_recipes
            else _pin_found(session, planned, known.get(planned.key))
            for planned in plan_project(task, project)
        ]
        show_warnings(session, task)
        return lock_of(project, task.catalogue, pins)

    if earlier is None:
        return LockResult(path, pin_all(task), None)
    header = lock_of(project, task.catalogue, ())
    if _target_of(like_earlier(header, earlier, project)) == _target_of(earlier):
        lock = pin_all(task)
        if earlier.glibc or like_earlier(lock, earlier, project) == earlier:
            return LockResult(path, like_earlier(lock, earlier, project), earlier)
    # The target has changed, or was never recorded, so no pin can be taken on trust.
    is_same_cuda = _target_of(header)[1] == _target_of(earlier)[1]
    task = task._replace(solve_again=list(solved), keep_cuda_builds=is_same_cuda)
    return LockResult(path, pin_all(task), earlier)


def pinned_versions(lock: LockFile) -> dict[str, str]:
    """By library. Where its platforms got different versions, each is given with its own."""
    found: dict[str, dict[str, list[Platform]]] = {}
    for pin in lock.library:
        versions = found.setdefault(pin.name, {})
        versions.setdefault(pin.version or "any version", []).append(pin.key[1])
    texts = {}
    for name, versions in found.items():
        everywhere = [platform for platforms in versions.values() for platform in platforms]
        parts = [f"{version} for {_place(on, everywhere)}" for version, on in versions.items()]
        texts[name] = "; ".join(parts if parts[1:] else versions)
    return texts


def _place(some: Sequence[Platform], everywhere: Sequence[Platform]) -> str:
    """Names only the processor, or only the CUDA version, if that tells them from the rest."""
    for label in ("{0.arch}", "CUDA {0.cuda}", "{0}"):
        names = {label.format(platform) for platform in some}
        if all(other in some for other in everywhere if label.format(other) in names):
            break
    return ", ".join(sorted(names))


def warn_of_uneven_pins(result: LockResult) -> None:
    """Of new versions that depend on the processor. That they depend on CUDA is no surprise."""
    pins = {(pin.name, pin.cuda, pin.version) for pin in result.lock.library if pin.version}
    counts = Counter((name, cuda) for name, cuda, _ in pins)
    uneven = {name for (name, _), count in counts.items() if count > 1}
    earlier = pinned_versions(result.earlier) if result.earlier else {}
    for name, versions in pinned_versions(result.lock).items():
        if name in uneven and versions != earlier.get(name):
            events.warn(f"The platforms got different versions of {name}: {versions}")


def lock_path(project: Project) -> str:
    return os.path.join(project.folder, LOCK_FILE)


def _target_of(lock: LockFile) -> tuple[str, tuple[str, ...]]:
    return lock.glibc, lock.cuda if lock.cuda_for_conda else ()


def _freedom(
    upgrade: Sequence[str] | None, pins: Sequence[LockedLibrary]
) -> Callable[[LockedLibrary, Archive], bool]:
    """Whether a package may move. A library's name frees all of its packages."""
    names = {name.strip().lower() for name in upgrade or ()}
    known = {name for pin in pins for package in pin.packages for name in _names_of(package)}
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

    def complete(self, planned: PlannedLibrary, glibc: str) -> LockedLibrary:
        assert planned.variant
        pinned_before = (self._known.get(archive.digest) for archive in planned.variant.archive)
        too_new = needing_newer_glibc(planned.variant.archive, glibc)
        if too_new and (glibc != DEFAULT_GLIBC or not all(pinned_before)):
            raise RecipeError(
                f"{planned.name} takes {too_new.file}, which needs glibc {too_new.oldest_glibc}, "
                f"and the lock file must serve {glibc}",
                f'Set glibc = "{too_new.oldest_glibc}" in [tool.extdeps], or use another version.',
            )
        archives = []
        for archive in planned.variant.archive:
            pinned = lockfile.pin_of_archive(archive)
            self._measure(archive, planned.platform.arch)
            inside = pinned.inside and self._filled(pinned.inside)
            archives.append(self._filled(pinned)._replace(inside=inside))
        return draft(planned, None)._replace(archive=tuple(archives))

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
        for measured in fetcher_of(self._session, machine).measure(lacking) if lacking else ():
            self._remember(*measured)

    def _remember(self, size: int | None, md5: str, sha256: str) -> None:
        self._known[md5] = self._known[sha256] = size, md5, sha256

    def _filled(self, file: File) -> File:
        if file.md5 and file.sha256:
            return file
        size, md5, sha256 = self._known[file.sha256 or file.md5]
        return file._replace(size=file.size or size, md5=md5, sha256=sha256)


def _pin_found(
    session: Session, planned: PlannedLibrary, earlier: LockedLibrary | None
) -> LockedLibrary:
    """Of a library with no download, only the version can be pinned."""
    pinned = draft(planned, earlier)
    if planned.file.recipe.detect.within:
        return pinned
    if planned.platform.arch == session.toolchain.machine:
        pinned = pinned._replace(version=_version_here(session, planned) or pinned.version)
    wanted = f"version {pinned.version}" if pinned.version else planned.constraint or "any version"
    events.note(
        f"{pinned.name} has no download for {planned.platform}: {wanted} must be found there"
    )
    return pinned


def _version_here(session: Session, planned: PlannedLibrary) -> str:
    """Of the first copy that this machine has."""
    planned = planned._replace(file=planned.file._replace(recipe=planned.narrowed_recipe))
    try:
        for candidate in Search(planned, session.toolchain, "auto", None).candidates(True):
            if isinstance(candidate, Candidate) and (found := candidate.found):
                with suppress(ValueError):
                    return "" if found.version == UNKNOWN_VERSION else normal_version(found.version)
    except SettingsError as error:
        events.warn(error.message)  # an override may be meant for another CUDA major
    return ""
