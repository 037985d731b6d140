"""Adding libraries to a project: its pyproject.toml, its lock file and the store."""

import os
from collections.abc import Sequence
from pathlib import Path

from extdeps import events, records
from extdeps.commands.lock import plan_lock
from extdeps.commands.planning import catalogue_of
from extdeps.commands.project_files import update_files
from extdeps.commands.pyproject_editing import listed_libraries, with_library
from extdeps.errors import Error
from extdeps.loading.library import Library
from extdeps.loading.options import LOCK_FILE, PROJECT_FILE, LockText, Options, nearest_pyproject
from extdeps.ops.building import OpBuilder
from extdeps.recipe.spec import parse_spec
from extdeps.resolving.lockfile import lock_differences, lock_text
from extdeps.resolving.project import project_in
from extdeps.session import Session


def add_libraries(specs: Sequence[str], options: Options) -> tuple[str, list[Library]]:
    """Returns the path of the pyproject.toml, and all its libraries, installed.

    The files are written last, so they stay as they were if anything fails.
    """
    path = nearest_pyproject() or os.path.abspath(PROJECT_FILE)

    def work() -> tuple[list[Library], dict[str, str]]:
        session, text = Session(options), _read(path)
        for spec in specs:
            text = _add(text, spec, session, path)
        project = project_in(records.parse_text(text.removeprefix("\ufeff"), "TOML", path), path)
        planned = plan_lock(session, project, upgrade=None)
        lock = LockText(planned.path, lock_text(planned.lock), text.removeprefix("\ufeff"))
        for change in lock_differences(planned.earlier, planned.lock) if planned.earlier else ():
            if " was " in change:  # a pin that the new libraries, or another channel, have moved
                events.note(f"In {LOCK_FILE}, {change}")
        libraries = []
        for outcome in list(OpBuilder(Session(options._replace(lock=lock))).install(project.specs)):
            if isinstance(outcome, Error):
                raise outcome
            libraries.append(outcome.library)
        return libraries, {path: text, **planned.texts}

    return path, update_files([path, os.path.join(os.path.dirname(path), LOCK_FILE)], work)


def _read(path: str) -> str:
    if not os.path.lexists(path):
        return ""
    records.parse_file(path, "TOML")  # which names what is wrong with it
    return Path(path).read_bytes().decode()


def _add(text: str, wanted: str, session: Session, path: str) -> str:
    """The new text. A SPEC takes the place of one for the same library."""
    folder, spec, wanted = os.path.dirname(path), parse_spec(wanted), wanted.strip()
    table = {"libraries": listed_libraries(text, path)}
    listed = project_in({"tool": {"extdeps": table}}, path).specs
    catalogue = catalogue_of(session)
    names, name = [catalogue.find(other).name for other in listed], catalogue.find(spec).name
    index = names.index(name) if name in names else len(names)
    if spec.path and not wanted.startswith(("/", "~")):
        wanted = f"./{os.path.relpath(spec.path, folder)}{spec.constraint}"
    elif name in names and not spec.path and (listed_path := listed[index].path):
        wanted = (
            f"./{os.path.relpath(listed_path, folder)}{spec.constraint}"  # a name keeps its path
        )
    return with_library(text, path, index, wanted)
