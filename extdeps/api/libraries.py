"""extdeps.install and extdeps.load. What a warm load does not need is imported late."""

from __future__ import annotations

import os

from extdeps.errors import ArgumentTypeError
from extdeps.loading.library import Library, restore_libraries
from extdeps.loading.warm_call import WarmCall
from extdeps.runtime.ops_module import Ops
from extdeps.settings import absolute, added_bases

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from extdeps.loading.options import LockLike, Options, SourceChoice
    from extdeps.ops.building import Installed
    from extdeps.ops.targets import OpProject
    from extdeps.recipe.spec import SpecLike
    from extdeps.runtime.functions import Op
    from extdeps.runtime.provider import OpProvider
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
    from extdeps.loading.options import Options, read_lock_text
    from extdeps.ops.building import OpBuilder
    from extdeps.ops.load_records import prepare_load
    from extdeps.recipe.spec import parse_spec
    from extdeps.session import Session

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
    installed = OpBuilder(session := Session(options)).install_one(wanted, ops)
    if ops:
        _record_use(session, installed)
    prepare_load(spec, source, lock)
    return installed.library


def load(
    spec: SpecLike,
    *,
    install: bool = True,
    source: SourceChoice = "auto",
    offline: bool = False,
    lock: LockLike = None,
) -> Ops:
    """A library's ops, with the library itself as `.library`. Installs it if it is missing."""
    # Only our own recipes' ops are recorded, and nobody edits their headers under a process.
    call = WarmCall("load", spec, source, lock, follows_headers=False)
    if saved := call.recall():
        return _load_recorded(saved, install, offline)
    from extdeps.ops import load_records

    session, installed = call.find(
        lambda: load_records.find(spec, source, offline, lock, install), load_records.save, install
    )
    _record_use(session, installed)
    library, project, builds = installed
    library.load()
    ops = {}
    if builds:  # only ops need NumPy
        from extdeps import frameworks as frameworks  # which registers their adapters
        from extdeps.runtime.provider import load_builds

        ops = load_builds(session, builds, unpickle)
    return _module(library, library.recipe.summary, ops, lambda: _reduce(project, session.options))


def _load_recorded(saved: Any, install: bool, offline: bool) -> Ops:
    libraries, summary, saved_ops, lock_files, pickled = saved
    [library] = restore_libraries(libraries)
    library.load()
    lock_contents = []
    for path in lock_files:  # now, since an op keeps the lock file that it was loaded under
        with open(path, "rb") as file:
            lock_contents.append(file.read())

    def details() -> Any:
        from extdeps.ops.load_records import restore

        return restore(pickled, lock_contents, install, offline)

    def make_provider() -> OpProvider:
        from extdeps.runtime.provider import OpProvider
        from extdeps.session import Session

        _, options, store, builds = details()
        session = Session(options, EXTDEPS_HOME=store, EXTDEPS_RECORD="", EXTDEPS_COMPILE_ALL="")
        return OpProvider(session, builds, unpickle, {})

    ops = {}
    if saved_ops:
        from extdeps import frameworks as frameworks
        from extdeps.runtime.recorded_ops import load_recorded_ops

        ops = load_recorded_ops(saved_ops, library, (install, offline), make_provider)
    return _module(library, summary, ops, lambda: _reduce(*details()[:2]))


def _module(
    library: Library, summary: str, ops: dict[str, Op], reduce: Callable[[], tuple[Any, ...]]
) -> Ops:
    loaded = Ops(library.name, summary, ops, reduce, f"{library.name.replace('-', '_')}_")
    loaded.library = library
    return loaded


def _reduce(project: OpProject, options: Options) -> tuple[Any, ...]:
    from extdeps.ops.pickles import pickled

    return unpickle, (pickled(project, options, "", {}),)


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


def _record_use(session: Session, installed: Installed) -> None:
    from extdeps.runtime.recorder import recorder_for

    if recorder := recorder_for(session):
        recorder.library(installed.project)


def unpickle(fields: object) -> Any:
    """Pickles name this function, so it must stay where it is."""
    from extdeps.ops.pickles import read_pickle

    saved = read_pickle(fields)
    options: dict[str, Any] = {"source": saved.source, "offline": saved.offline}
    ops = load(saved.library, install=saved.install, lock=saved.lock_if_present, **options)
    return getattr(ops, saved.op) if saved.op else ops
