"""The long way of `extdeps.load`, and what its load record keeps."""

import pickle
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from extdeps.build.loading import code_file
from extdeps.loading.library import save_libraries
from extdeps.loading.options import LockLike, Options, SourceChoice, project_beside, read_lock_text
from extdeps.loading.warm_call import WarmCall
from extdeps.ops.building import Installed, OpBuilder, OpBuilds
from extdeps.ops.targets import OpProject
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.recipe.spec import SpecLike, parse_spec
from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.loading.warm_call import Saved


def find(
    spec: SpecLike, source: SourceChoice, offline: bool, lock: LockLike, install: bool
) -> tuple[Session, Installed]:
    wanted = parse_spec(spec)
    session = Session(Options(source, offline, read_lock_text(lock), install))
    return session, OpBuilder(session).install_one(wanted)


def save(found: tuple[Session, Installed]) -> "Saved":
    session, (library, project, builds) = found
    ops = None
    if session.settings.path("EXTDEPS_RECORD"):
        return None
    if builds:
        lacks_openmp = builds.op_library.manifest.portable and not system_copy(OPENMP)
        # The user's own ops are loaded with a snapshot of their headers.
        if session.settings.compile_all or lacks_openmp or not project.is_shipped:
            return None
        if len(builds.project.libraries) > 1:
            return None
        files = code_file(builds.op_library), code_file(builds.bridge)
        ops = *files, builds.keys({}), builds.variant(session)[-1]
    libraries, opened = save_libraries([library])
    options, lock_files = session.options, []
    if lock := options.lock:  # without its texts: a pyproject.toml may hold an index's password
        beside = project_beside(lock.path)
        lock_files = [lock.path] if lock.project is None else [lock.path, beside]
        options = options._replace(lock=lock._replace(text=None, project=None))
    rest = pickle.dumps((project, options, session.store.root, builds))
    return (libraries, library.recipe.summary, ops, lock_files, rest), opened


def restore(
    pickled: bytes, lock_contents: Sequence[bytes], install: bool, offline: bool
) -> tuple[OpProject, Options, str, OpBuilds | None]:
    """What `save` has pickled. The string is the store's root."""
    project, options, store, builds = pickle.loads(pickled)
    texts = (content.decode("utf-8-sig") for content in lock_contents)
    lock = options.lock and options.lock._replace(text=next(texts), project=next(texts, None))
    return project, options._replace(lock=lock, install=install, offline=offline), store, builds


def prepare_load(spec: SpecLike, source: SourceChoice, lock: LockLike) -> None:
    """After an install, so that the first load is warm too."""
    WarmCall("load", spec, source, lock).prepare(
        partial(find, spec, source, True, lock, True), save
    )
