"""extdeps.install and extdeps.load."""

import os
from functools import partial
from typing import Any

from extdeps.errors import ArgumentTypeError
from extdeps.loading.library import Library
from extdeps.loading.options import LockLike, Options, SourceChoice, read_lock_text
from extdeps.ops.building import Installed, OpBuilder
from extdeps.recipe.spec import Spec, SpecLike, parse_spec
from extdeps.runtime.ops_module import Ops, reduce_ops
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session
from extdeps.settings import absolute
from extdeps.store.layout import added_bases


def install(
    spec: SpecLike,
    *,
    source: SourceChoice = "auto",
    offline: bool = False,
    force: bool = False,
    ops: bool = True,
    require_gpu: bool = False,
    lock: LockLike = None,
) -> Library:
    """Finds or fetches a library, smoke-tests it and compiles its ops. Loads nothing.

    `spec` is a name, a name and version such as "mkl==2.2.0", or a recipe's path. `lock` holds it
    to a lock file: its path, or True for that of the project around the current folder.
    """
    wanted, held = parse_spec(spec), read_lock_text(lock)
    options = Options(
        source,
        offline,
        held,
        force=force,
        require_gpu=require_gpu,
        recheck=True,
        fetches_compiler=True,
    )
    return _install(Session(options), wanted, ops).library


def load(
    spec: SpecLike,
    *,
    install: bool = True,
    source: SourceChoice = "auto",
    offline: bool = False,
    lock: LockLike = None,
) -> Ops:
    """A library's ops, with the library itself as `.library`. Installs it if it is missing."""
    wanted = parse_spec(spec)
    session = Session(Options(source, offline, read_lock_text(lock), install))
    library, project, builds = _install(session, wanted, with_ops=True)
    library.load()
    ops = {}
    if builds:  # only ops need NumPy
        from extdeps import frameworks as frameworks  # which registers their adapters
        from extdeps.runtime.provider import load_builds

        ops = load_builds(session, builds, unpickle)
    reduce = partial(reduce_ops, unpickle, project, session.options)
    prefix = f"{library.name.replace('-', '_')}_"
    loaded = Ops(library.name, library.recipe.summary, ops, reduce, prefix)
    loaded.library = library
    return loaded


def add_base_store(path: str | os.PathLike[str]) -> None:
    """For this process: a store that is only read, as an item of EXTDEPS_BASE_STORES is."""
    if (
        not isinstance(path, str | os.PathLike)
        or "\0" in (folder := os.fsdecode(path))
        or not folder
    ):
        raise ArgumentTypeError(f"the base store is {path!r}", "Give its folder's path.")
    if absolute(folder) not in added_bases:
        added_bases.append(absolute(folder))


def _install(session: Session, spec: Spec, with_ops: bool) -> Installed:
    installed = OpBuilder(session).install_one(spec, with_ops)
    if with_ops and (recorder := recorder_for(session)):
        recorder.library(installed.project)
    return installed


def unpickle(fields: object) -> Any:
    """Pickles name this function, so it must stay where it is."""
    from extdeps.ops.pickles import read_pickle

    saved = read_pickle(fields)
    options: dict[str, Any] = {"source": saved.source, "offline": saved.offline}
    ops = load(saved.library, install=saved.install, lock=saved.lock_if_present, **options)
    return getattr(ops, saved.op) if saved.op else ops
