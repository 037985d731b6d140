"""extdeps.install and extdeps.load."""

from functools import partial
from typing import Any

from extdeps.api.arguments import LockLike, read_lock_argument
from extdeps.cxx.sources import OpSources
from extdeps.load.library import Library
from extdeps.load.options import Options, SourceChoice
from extdeps.ops.targets import OpProject
from extdeps.recipe.spec import SpecLike, parse_spec
from extdeps.runtime.ops_module import Ops, reduce_ops
from extdeps.session import Session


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
    wanted, held = parse_spec(spec), read_lock_argument(lock)
    options = Options(source, offline, held, force=force, require_gpu=require_gpu, recheck=True)
    return Session(options).install(wanted, with_ops=ops)[0]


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
    session = Session(Options(source, offline, read_lock_argument(lock), install))
    library, builds = session.install(wanted)
    library.load()
    ops = {}
    if builds:
        from extdeps.runtime.provider import load_builds

        ops = load_builds(session, builds, unpickle)
    summary = session.catalogue.find(session.locate(wanted)).recipe.summary
    project = OpProject(OpSources(()), [library], recipe=wanted)
    reduce = partial(reduce_ops, unpickle, project, session.options)
    loaded = Ops(library.name, summary, ops, reduce, prefix=f"{library.name.replace('-', '_')}_")
    loaded.library = library
    return loaded


def unpickle(fields: object) -> Any:
    """Pickles name this function, so it must stay where it is."""
    from extdeps.ops.pickles import read_pickle

    saved = read_pickle(fields)
    options: dict[str, Any] = {"source": saved.source, "offline": saved.offline}
    ops = load(saved.library, install=saved.install, lock=saved.lock_if_present, **options)
    return getattr(ops, saved.op) if saved.op else ops
