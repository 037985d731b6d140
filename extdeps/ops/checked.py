"""Keeping the sources of a checked build that lie in no file, so that a debugger can list them.

They are among the logs. gc removes those, and the next load writes the sources again.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from extdeps.build.cache import BuildTarget
from extdeps.ops.targets import OpProject
from extdeps.store.files import write_atomically

if TYPE_CHECKING:
    from extdeps.build.builder import Job


def keep_sources(
    project: OpProject, target: BuildTarget, texts: Mapping[str, str] = {}
) -> dict[str, str]:
    """Writes `texts` and the project's bare files, and returns the path for each name."""
    bare = {file.path: file.text for file in project.sources.files if file.is_bare}
    return {name: _keep(target, name, text) for name, text in {**bare, **texts}.items()}


def keeping_sources(
    project: OpProject,
    target: BuildTarget,
    make_job: Callable[[], "Job"],
    texts: Mapping[str, str] = {},
) -> Callable[[], "Job"]:
    """For a checked build, a job whose #line directives lead to the kept files."""

    def make_checked_job() -> "Job":
        from extdeps.cxx.source_map import rename_files

        job, paths = make_job(), keep_sources(project, target, texts)
        units = [unit._replace(text=rename_files(unit.text, paths)) for unit in job.units]
        for unit in units:
            _keep(target, f"{os.path.basename(unit.name)}.generated", unit.text)
        headers = {name: rename_files(text, paths) for name, text in job.headers.items()}
        return job._replace(units=units, headers=headers)

    return make_checked_job if project.is_checked else make_job


def _keep(target: BuildTarget, name: str, text: str) -> str:
    folder = os.path.join(target.toolchain.store.logs, f"sources-{os.path.basename(target.folder)}")
    path = os.path.join(folder, name)
    with suppress(OSError):  # a read-only store still runs its kernels
        os.makedirs(folder, exist_ok=True)
        write_atomically(path, text)
    return path
