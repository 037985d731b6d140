"""The libraries that sources get without `needs`, because they include their headers.

Only the compiler knows which branches are live and what its search path holds. So the sources
are first built as they are, and get a library only if that fails for lack of it. A note in the
compile cache then names those libraries, and spares the next process the failure.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from extdeps.build.cache import Build, BuildTarget
from extdeps.errors import CompileError, Error
from extdeps.ops.targets import OpProject
from extdeps.recipe.spec import Spec
from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.build.builder import Builder

_NOTE_FILE = "needs.txt"

Built = tuple[OpProject, Build]


class Implied:
    def __init__(
        self, session: Session, project: OpProject, target_of: Callable[[OpProject], BuildTarget]
    ) -> None:
        self._session, self._project, self._target_of = session, project, target_of
        self._plain = target_of(project)

    def find(self) -> Built | None:
        if built := self._plain.find():
            return self._project, built
        if note := self._note().find():
            with suppress(OSError, Error), open(note.path, encoding="utf-8") as file:
                project = self._with(file.read().split())
                if built := self._target_of(project).find():
                    return project, built
        return None

    def build(self, attempt: Callable[[OpProject], Build]) -> Built:
        project = self._project
        names: list[str] = []
        while True:
            try:
                built = attempt(project)
                break
            except CompileError as failure:
                from extdeps.ops.missing import explain, lacking_recipes, root_cause

                error = root_cause(failure, project, attempt)
                if not (lacking := lacking_recipes(error, project)):
                    raise explain(error) from None
                names += lacking
                project = self._with(names, lacking)
        if names:
            self._write_note(names, built)
        return project, built

    def _with(self, names: Sequence[str], added: Sequence[str] = ()) -> OpProject:
        try:
            implied = [self._session.need(Spec(name)) for name in names]
        except Error as error:
            cause = f"the source includes a header of {', '.join(added or names)}, but"
            remedy = "needs=[...] or -I in extra_flags names another copy."
            raise type(error)(
                f"{cause} {error.message}", f"{error.hint} {remedy}".strip()
            ) from None
        libraries = [*self._project.libraries, *implied]
        return self._project._replace(
            libraries=libraries, implied=[*self._project.implied, *implied]
        )

    def _note(self) -> BuildTarget:
        inputs = {"of": os.path.basename(self._plain.folder)}
        description = f"the list of libraries for {self._plain.description}"
        return BuildTarget(
            self._session.toolchain,
            "needs",
            description,
            inputs,
            None,
            {"of": self._plain.portable_names[0]},
        )

    def _write_note(self, names: Sequence[str], built: Build) -> None:
        from extdeps.build.builder import Job
        from extdeps.build.publishing import build

        def write(builder: "Builder", objects: list[str]) -> str:
            with open(os.path.join(builder.folder, _NOTE_FILE), "w", encoding="utf-8") as file:
                file.write("\n".join(names))
            return _NOTE_FILE

        if self._session.toolchain.can_build:
            build(self._note(), Job([], write, uses=[built.folder]), force=True)
