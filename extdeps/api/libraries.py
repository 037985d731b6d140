"""extdeps.install and extdeps.load."""

import os
from typing import TYPE_CHECKING

from extdeps.api.ready import Ready, find_ready
from extdeps.library.model import Library
from extdeps.library.policy import Policy, Source
from extdeps.recipe.spec import SpecLike, parse_spec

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
    return _make_ready(spec, policy, offline, lock, ops).library


def load(
    spec: SpecLike,
    *,
    install: bool = True,
    source: Source = "auto",
    offline: bool = False,
    lock: LockLike = None,
) -> "Ops":
    """A library's ops, with the library itself as `.library`. Installs it if it is missing."""
    from extdeps.api.loading import Ops, load_builds

    library, summary, builds = _make_ready(spec, Policy(source, install), offline, lock, True)
    library.load()
    ops = load_builds(builds) if builds else {}
    loaded = Ops(library.name, summary, ops, prefix=f"{library.name.replace('-', '_')}_")
    loaded.library = library
    return loaded


def _make_ready(
    spec: SpecLike, policy: Policy, offline: bool, lock: LockLike, with_ops: bool
) -> Ready:
    wanted = parse_spec(spec)
    if lock is not None and lock is not False:
        from extdeps.api.locking import open_lock

        held = open_lock(lock)
        policy, wanted = policy._replace(lock=held), held.locate(wanted)
    if ready := find_ready(wanted, policy, with_ops):
        return ready
    from extdeps.api.session import open_session

    return open_session(policy, offline).install(wanted, with_ops)
