"""Holding a session to a lock file, once that is known to be up to date."""

import os
from collections.abc import Sequence

from extdeps.api.closure import Planner
from extdeps.api.session import Session, open_session
from extdeps.errors import ArgumentTypeError, RecipeError
from extdeps.library.pinned import Choice, Lock
from extdeps.library.policy import Policy
from extdeps.recipe import lockfile
from extdeps.recipe import project as projects
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.lockfile import LockFile, Pinned
from extdeps.recipe.project import Project
from extdeps.recipe.spec import Spec
from extdeps.settings import Settings, absolute


def locked_session(policy: Policy, offline: bool = False) -> tuple[Session, list[Spec]]:
    """A session held to the nearest project's lock file, and the libraries that it lists."""
    lock = open_lock(True)
    return open_session(policy._replace(lock=lock), offline), lock.specs


def open_lock(where: bool | str | os.PathLike[str]) -> Lock:
    """Takes True for the nearest project's lock file. Raises if it is stale."""
    path, project = _locate(where)
    if not os.path.lexists(path):
        raise RecipeError(f"there is no lock file {path}", "Run `extdeps lock` to write it.")
    locked = lockfile.read_lock(path)
    project = project or Project(path, locked.request)
    catalogue, pins = Catalogue(Settings()), locked.pins
    planner = Planner(catalogue, {key: pinned.version for key, pinned in pins.items()})
    choices = plan_project(planner, project)
    wanted = lock_of(project, catalogue, [draft(one, pins.get(one.key)) for one in choices])
    if changes := lockfile.differences(locked, wanted):
        raise RecipeError(
            "\n  ".join(
                [f"{path} is stale: it does not match the project or its recipes", *changes]
            ),
            "If these changes are meant, run `extdeps lock` and commit the result.",
        )
    held = {choice.key: (choice, pins[choice.key]) for choice in choices}
    return Lock(path, project.specs, wanted.cuda, held)


def lock_path(project: Project) -> str:
    return os.path.join(project.folder, lockfile.FILE_NAME)


def plan_project(planner: Planner, project: Project) -> list[Choice]:
    return planner.plan(project.specs, project.request.platforms, lambda: project.request.cuda)


def draft(choice: Choice, earlier: Pinned | None) -> Pinned:
    """What the recipe pins. A library that can only be found keeps its earlier version."""
    pinned = lockfile.pin_of(choice.file.recipe, choice.platform, choice.variant)
    if earlier and not (choice.variant or earlier.archive) and choice.admits(earlier.version):
        return pinned._replace(version=earlier.version)
    return pinned


def lock_of(project: Project, catalogue: Catalogue, pins: Sequence[Pinned]) -> LockFile:
    request = project.request
    libraries = set()
    for text, spec in zip(request.libraries, project.specs, strict=True):
        # An absolute path is one machine's, so the recipe's name stands for it.
        if spec.path and not text.startswith(("/", "~")):
            libraries.add(f"./{os.path.relpath(spec.path, project.folder)}{spec.constraint}")
        else:
            libraries.add(catalogue.find(spec).name + spec.constraint)
    lists = (tuple(sorted({*words})) for words in (libraries, request.platforms, request.cuda))
    return LockFile(lockfile.SCHEMA, next(lists), next(lists), next(lists), tuple(pins))


def _locate(where: bool | str | os.PathLike[str]) -> tuple[str, Project | None]:
    """A lock file that was shipped without its pyproject.toml has no project."""
    if where is True:
        project = projects.nearest_project()
        return lock_path(project), project
    if not isinstance(where, str | os.PathLike) or "\0" in os.fsdecode(where):
        raise ArgumentTypeError(f"lock is {where!r}", "Give a lock file's path, or True.")
    path = absolute(os.fsdecode(where))
    if os.path.basename(path) == projects.FILE_NAME:
        path = os.path.dirname(path)
    if os.path.isdir(path):
        path = os.path.join(path, lockfile.FILE_NAME)
    beside = os.path.join(os.path.dirname(path), projects.FILE_NAME)
    return path, projects.read_project(beside) if os.path.isfile(beside) else None
