"""extdeps.install and extdeps.load."""

import os
from typing import TYPE_CHECKING

from extdeps.api.session import Session
from extdeps.library.discovery import Source
from extdeps.library.model import Library
from extdeps.library.resolver import Policy
from extdeps.recipe.spec import Spec, SpecLike, parse_spec

if TYPE_CHECKING:
    from extdeps.api.loading import Ops

LockLike = bool | str | os.PathLike[str] | None


def install(
    spec: SpecLike,
    *,
    source: Source = "auto",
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
    policy = Policy(source, force=force, require_gpu=require_gpu, retest_built=True)
    session, wanted = _begin(spec, policy, offline, lock)
    return session.install(wanted, ops)[0]


def load(
    spec: SpecLike,
    *,
    install: bool = True,
    source: Source = "auto",
    offline: bool = False,
    lock: LockLike = None,
) -> "Ops":
    """A library's ops, with the library itself as `.library`. Installs it if it is missing."""
    from extdeps.api.loading import Ops, load_project

    session, wanted = _begin(spec, Policy(source, install), offline, lock)
    library, project = session.install(wanted)
    library.load()
    ops = load_project(session, project) if project else {}
    summary = session.catalogue.find(wanted).recipe.summary
    loaded = Ops(library.name, summary, ops, prefix=f"{library.name.replace('-', '_')}_")
    loaded.library = library
    return loaded


def _begin(spec: SpecLike, policy: Policy, offline: bool, lock: LockLike) -> tuple[Session, Spec]:
    wanted = parse_spec(spec)
    if lock is None or lock is False:
        return open_session(policy, offline), wanted
    from extdeps.api.locking import open_lock

    held = open_lock(lock)
    return open_session(policy._replace(lock=held), offline), held.locate(wanted)


def open_session(policy: Policy, offline: bool = False) -> Session:
    return Session(policy, EXTDEPS_OFFLINE="1") if offline else Session(policy)
