"""The long way of `extdeps.bind`: finding or building a binding's library."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from extdeps import facts
from extdeps.build.cache import Build, BuildTarget
from extdeps.build.loading import code_file
from extdeps.errors import ArgumentValueError
from extdeps.loading.library import Library, save_libraries, with_needs
from extdeps.ops.targets import as_downloads, identities, library_folders
from extdeps.platform.elf import SharedObject
from extdeps.recipe.names import index_of
from extdeps.recipe.spec import Spec
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.build.builder import Job

_FORMAT = 2
"""Where nothing can be compiled, an earlier release's binding is used unless this differs."""


def build_binding(
    session: Session, spec: Spec, headers: Sequence[str] | None, defines: Sequence[str]
) -> tuple[Library, Build]:
    [library] = session.libraries([spec])
    if headers is None:
        headers = library.headers[:1] if index_of(library.name) else library.headers
    if not headers:
        raise ArgumentValueError(
            f"bind: no header of {library.name} is named",
            "Give `headers`. A conda package's may be in another, whose name ends in -devel.",
        )
    inputs = {
        "format": _FORMAT,
        "headers": headers,
        "defines": defines,
        "needs": identities([library]),
    }
    folders = library_folders([library], session.store)
    target = BuildTarget(
        session.toolchain,
        "binding",
        f"a binding of {headers[0]}",
        inputs,
        folders,
        as_downloads([library]),
    )

    def make_job() -> "Job":
        from extdeps.bindings.job import binding_job

        return binding_job(library, headers, defines)

    built = session.build(target, make_job)
    if recorder := recorder_for(session):
        facts.before_work()
        recorder.binding(library.located(spec), library, headers, defines)
    return library, built


def save_binding(library: Library, built: Build) -> tuple[object, list[str]]:
    """Plain data from which to open it, and the libraries that this loads."""
    statuses = [tuple(used.recipe.status) for used in with_needs([library]) if used.recipe.status]
    libraries, files = save_libraries([library])
    declarations = json.loads(SharedObject(built.path).string_variable("extdeps_declarations"))
    return (libraries, code_file(built), declarations, statuses), files
