"""Adding libraries to a project, and taking them out: its pyproject.toml and its lock file."""

import os
from collections.abc import Sequence
from pathlib import Path

from extdeps import events, records
from extdeps.commands.lock import LockResult, plan_lock, warn_of_uneven_pins
from extdeps.commands.planning import catalogue_of
from extdeps.commands.project_files import update_files
from extdeps.commands.pyproject_editing import listed, with_item
from extdeps.errors import Error, RecipeError, suggest
from extdeps.loading.library import Library
from extdeps.loading.options import (
    LOCK_FILE,
    PROJECT_FILE,
    LockText,
    Options,
    nearest_pyproject,
    require_pyproject,
)
from extdeps.ops.building import OpBuilder
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.resolving.lockfile import lock_differences, lock_text
from extdeps.resolving.project import Project, project_in
from extdeps.session import Session


def add_libraries(
    specs: Sequence[str], options: Options, platforms: Sequence[str] = ()
) -> tuple[str, list[Library]]:
    """Returns the path of the pyproject.toml, and all its libraries, installed.

    The files are written last, so they stay as they were if anything fails.
    """
    path = nearest_pyproject() or os.path.abspath(PROJECT_FILE)

    def work() -> tuple[list[Library], dict[str, str]]:
        session, text = Session(options), _read(path)
        for spec in specs:
            text = _add(text, spec, session, path)
        if platforms and (machine := session.toolchain.machine) not in platforms:
            raise RecipeError(
                f"`add` installs on this machine, and --platform leaves out {machine}",
                f"Also give --platform {machine}, or edit [tool.extdeps] and run `extdeps lock`.",
            )
        if platforms:
            text = _with_platforms(text, path, platforms)
        project = _project(text, path)
        planned = plan_lock(session, project, upgrade=None)
        _note_moves(planned)
        lock = LockText(planned.path, lock_text(planned.lock), text.removeprefix("\ufeff"))
        libraries = []
        for outcome in list(OpBuilder(Session(options._replace(lock=lock))).install(project.specs)):
            if isinstance(outcome, Error):
                raise outcome
            libraries.append(outcome.library)
        return libraries, {path: text, **planned.texts}

    return path, update_files([path, os.path.join(os.path.dirname(path), LOCK_FILE)], work)


def drop_libraries(specs: Sequence[str], session: Session) -> tuple[str, list[str]]:
    """Returns the path of the pyproject.toml, and the SPECs that it no longer lists.

    The store is left alone, since other projects share it.
    """
    path = require_pyproject()

    def work() -> tuple[list[str], dict[str, str]]:
        project, catalogue = _project(text := _read(path), path), catalogue_of(session)
        names = [name_of(spec, catalogue) for spec in project.specs]
        unwanted = {name_of(parse_spec(spec), catalogue) for spec in specs}
        for name in sorted(unwanted - {*names}):
            hint = suggest(name, names) if names else "It lists no libraries."
            raise RecipeError(f"{path} does not list {name}", hint)
        places = [at for at, name in enumerate(names) if name in unwanted]
        for at in reversed(places):
            text = with_item(text, path, "libraries", at, None)
        planned = plan_lock(session, _project(text, path), upgrade=None, keeps_recipes=True)
        _note_moves(planned)
        return [project.table.libraries[at] for at in places], {path: text, **planned.texts}

    return path, update_files([path, os.path.join(os.path.dirname(path), LOCK_FILE)], work)


def name_of(spec: Spec, catalogue: Catalogue) -> str:
    """Its library's name. A project may still list a recipe that is gone."""
    try:
        return catalogue.find(spec).name
    except RecipeError:
        return spec.path or spec.name


def _note_moves(planned: LockResult) -> None:
    for change in lock_differences(planned.earlier, planned.lock) if planned.earlier else ():
        if " was " in change or change.startswith("platforms"):  # these touch the other libraries
            events.note(f"In {LOCK_FILE}, {change}")
    warn_of_uneven_pins(planned)


def _project(text: str, path: str) -> Project:
    return project_in(records.parse_text(text.removeprefix("\ufeff"), "TOML", path), path)


def _with_platforms(text: str, path: str, platforms: Sequence[str]) -> str:
    for platform in platforms:
        if platform not in (present := listed(text, path, "platforms")):
            text = with_item(text, path, "platforms", len(present), platform)
    for at, platform in reversed(list(enumerate(listed(text, path, "platforms")))):
        if platform not in platforms:
            text = with_item(text, path, "platforms", at, None)
    return text


def _read(path: str) -> str:
    if not os.path.lexists(path):
        return ""
    records.parse_file(path, "TOML")  # which names what is wrong with it
    return Path(path).read_bytes().decode()


def _add(text: str, wanted: str, session: Session, path: str) -> str:
    """The new text. A SPEC takes the place of one for the same library."""
    folder, spec, wanted = os.path.dirname(path), parse_spec(wanted), wanted.strip()
    table = {"libraries": listed(text, path, "libraries")}
    others = project_in({"tool": {"extdeps": table}}, path).specs
    catalogue = catalogue_of(session)
    names, name = [catalogue.find(other).name for other in others], catalogue.find(spec).name
    index = names.index(name) if name in names else len(names)
    if spec.path and not wanted.startswith(("/", "~")):
        wanted = f"./{os.path.relpath(spec.path, folder)}{spec.constraint}"
    elif name in names and not spec.path and (listed_path := others[index].path):
        wanted = (
            f"./{os.path.relpath(listed_path, folder)}{spec.constraint}"  # a name keeps its path
        )
    return with_item(text, path, "libraries", index, wanted)
