"""extdeps build: compiling without running."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from extdeps import tasks
from extdeps.bindings.building import build_binding
from extdeps.build.cache import Build
from extdeps.cxx.sources import OpSources, read_sources
from extdeps.errors import Error, RecipeError, ToolchainError
from extdeps.loading.options import Options
from extdeps.ops.building import OpBuilder
from extdeps.ops.descriptors import Descriptor, decode_entries, read_entries
from extdeps.ops.saved_sources import SavedFile, restore_sources
from extdeps.ops.targets import code_project
from extdeps.platform.machine import job_count
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.session import Session
from extdeps.settings import Settings, absolute


class BuildResult(NamedTuple):
    name: str
    op_library: str | None = None
    kernel: str | None = None
    error: Error | None = None


Builds = tuple[Build | None, Build | None]
OpenSession = Callable[..., Session]
"""Takes what Session does."""


def build_ahead(
    paths: Sequence[str],
    flags: Sequence[str],
    needs: Sequence[Spec],
    open_session: OpenSession = Session,
) -> list[BuildResult]:
    """Builds all that it can. `flags` and `needs` are for the folders among `paths`."""
    jobs = [job for path in paths for job in _jobs(absolute(path), flags, needs, open_session)]
    # Twice the compilers' number, since jobs that share an op library wait for one another.
    return tasks.run_all(jobs, threads=2 * job_count(Settings()))


def _jobs(
    path: str, flags: Sequence[str], needs: Sequence[Spec], open_session: OpenSession
) -> Iterator[Callable[[], BuildResult]]:
    if os.path.isdir(path):
        yield partial(
            _attempt, path, path, partial(_build_folder, path, flags, needs, open_session)
        )
        return
    try:
        entries = decode_entries(read_entries(path), path)
    except RecipeError as error:
        entries = [error]
    for index, entry in enumerate(entries):
        if isinstance(entry, Descriptor):
            where = f"{path}: entry {index} ({entry.name})"
            yield partial(
                _attempt, entry.name, where, partial(_build_descriptor, entry, open_session)
            )
        else:
            yield partial(BuildResult, path, error=entry)


def _attempt(name: str, where: str, work: Callable[[], Builds]) -> BuildResult:
    try:
        op_library, kernel = work()
    except Error as error:
        return BuildResult(name, error=type(error)(f"{where}: {error.message}", error.hint))
    return BuildResult(
        name, op_library.path if op_library else None, kernel.path if kernel else None
    )


def _build_folder(
    folder: str, flags: Sequence[str], needs: Sequence[Spec], open_session: OpenSession
) -> Builds:
    builder = OpBuilder(open_session(Options()))
    return builder.build_ops(builder.project(read_sources([folder], flags), needs)).op_library, None


def _build_descriptor(descriptor: Descriptor, open_session: OpenSession) -> Builds:
    cuda = Settings().text("EXTDEPS_CUDA") or descriptor.cuda
    session = open_session(Options(descriptor.source), EXTDEPS_RECORD="", EXTDEPS_CUDA=cuda)
    builder = OpBuilder(session)
    key, needs = descriptor.kernel_key, tuple(map(parse_spec, descriptor.needs))
    if descriptor.jax:
        return _build_jax_handler(session), None
    if descriptor.headers:
        spec = parse_spec(descriptor.library)
        return build_binding(session, spec, descriptor.headers, descriptor.defines)[1], None
    if descriptor.snippet and key:
        code_op = builder.build_ops(code_project()).op_library
        snippet = descriptor.snippet._replace(flags=descriptor.flags)
        inline = builder.project(OpSources((), snippet.flags), needs)
        return code_op, builder.kernel(inline, code_op, key, snippet)[1]
    if descriptor.library:
        ops = builder.install_one(parse_spec(descriptor.library)).ops
        project = ops.project if ops else None
    else:
        project = builder.project(_sources_of(descriptor), needs)
    if project is None:
        return None, None
    if descriptor.device == "cuda":
        session.with_cuda(project.libraries)  # every call on a GPU goes through the runtime
    op_library = builder.build_ops(project).op_library
    return op_library, builder.kernel(project, op_library, key)[1] if key else None


def _build_jax_handler(session: Session) -> Build:
    try:
        from extdeps.frameworks.xla_handler import handler_job, handler_target
    except ImportError as error:
        raise ToolchainError(f"cannot build it: {error}", "Run `pip install jax`.") from None
    return session.build(handler_target(session.toolchain), handler_job)


def _sources_of(descriptor: Descriptor) -> OpSources:
    """Placed as they were, so that relative includes hold."""
    files = (
        SavedFile(os.path.normpath(path).lstrip("/"), text or "", not os.path.isabs(path), included)
        for path, _, text, included in descriptor.sources
    )
    return restore_sources(files, descriptor.flags)
