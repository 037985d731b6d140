"""extdeps.compile_custom_ops and extdeps.compile_custom_op."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from extdeps import frameworks as frameworks  # which registers their adapters
from extdeps.api.arguments import (
    Flags,
    NeedsLike,
    read_flags,
    read_needs,
)
from extdeps.cxx.sources import OpSources, SourceFile, read_source_text, read_sources
from extdeps.errors import ArgumentTypeError, ArgumentValueError, CompileError
from extdeps.loading.options import LockLike, Options, read_lock_text
from extdeps.ops.building import OpBuilder
from extdeps.ops.pickles import pickled_sources, read_pickle, require_pickled_headers
from extdeps.runtime.functions import Op
from extdeps.runtime.ops_module import Ops
from extdeps.runtime.provider import load_builds, provider_of
from extdeps.session import Session

Path = str | os.PathLike[str]


def compile_custom_ops(
    files: Path | Sequence[Path],
    extra_flags: Flags = "",
    needs: NeedsLike = (),
    *,
    lock: LockLike = None,
    offline: bool = False,
) -> Ops:
    """Compiles op sources, or finds them compiled, and returns their ops.

    Each NAME_op.h is paired with its NAME_op.cc, and other sources are linked in; a folder
    stands for the files in it. `needs` names the libraries whose headers and binaries they use.
    `lock` and `offline` are as for `load`, and hold for the kernels of later calls too.
    """
    try:
        paths = [
            os.fsdecode(file)
            for file in ([files] if isinstance(files, str | os.PathLike) else files)
        ]
    except TypeError:
        raise ArgumentTypeError("files must be a list of paths") from None
    if any("\0" in path for path in paths):
        raise ArgumentValueError("a path in files holds a NUL character", "Take it out.")
    sources = read_sources(map(os.path.expanduser, paths), read_flags(extra_flags))
    return _load(sources, needs, lock, offline)[1]


def compile_custom_op(
    header: str,
    source: str,
    name: str,
    extra_flags: Flags = "",
    needs: NeedsLike = (),
    *,
    lock: LockLike = None,
    offline: bool = False,
) -> Op:
    """Compiles one op from bare text, adding the includes and the namespace, and returns it."""
    for argument, value in {"header": header, "source": source, "name": name}.items():
        read_source_text(argument, value)
    if not (name.isascii() and name.isidentifier() and len(name) <= 100):
        raise ArgumentValueError(f"name is {name!r}", "Give the name that the op's name() returns.")
    files = SourceFile(f"{name}_op.cc", source), SourceFile(f"{name}_op.h", header)
    ops = _load(OpSources(files, read_flags(extra_flags)), needs, lock, offline)[0]
    if name not in ops:
        raise CompileError(
            f"the header declares {', '.join(ops)}, and no op named '{name}'",
            "Give the name that the op's name() returns.",
        )
    return ops[name]


def _load(
    sources: OpSources, needs: NeedsLike, lock: LockLike, offline: bool
) -> tuple[dict[str, Op], Ops]:
    session = Session(Options(offline=offline, lock=read_lock_text(lock)))
    builder = OpBuilder(session)
    builds = builder.build_ops(builder.project(sources, read_needs(needs)))
    ops = load_builds(session, builds, unpickle)
    if recorder := provider_of(ops).recorder:
        recorder.library(builds.project, [builds.op_library])
    reduce = partial(provider_of(ops).reduce, "")
    return ops, Ops(sources.label, "Ops compiled by extdeps.", ops, reduce)


def unpickle(fields: object) -> Any:
    """Pickles name this function, so it must stay where it is."""
    saved = read_pickle(fields)
    by_name, ops = _load(pickled_sources(saved), saved.needs, saved.lock_if_present, saved.offline)
    require_pickled_headers(saved, provider_of(by_name).headers_by_path())
    return by_name[saved.op] if saved.op else ops
