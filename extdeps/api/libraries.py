"""extdeps.install and extdeps.load."""

from typing import TYPE_CHECKING

from extdeps.api.session import Session
from extdeps.library.discovery import Source
from extdeps.library.model import Library
from extdeps.library.resolver import Policy
from extdeps.recipe.spec import SpecLike, parse_spec

if TYPE_CHECKING:
    from extdeps.api.loading import Ops


def install(
    spec: SpecLike,
    *,
    source: Source = "auto",
    offline: bool = False,
    force: bool = False,
    ops: bool = True,
    require_gpu: bool = False,
) -> Library:
    """Finds or fetches a library, smoke-tests it and compiles its ops. Loads nothing.

    `spec` is a name, a name and version such as "mkl==2.2.0", or a recipe's path.
    """
    policy = Policy(source, force=force, require_gpu=require_gpu, retest_built=True)
    return open_session(policy, offline).install(parse_spec(spec), ops)[0]


def load(
    spec: SpecLike, *, install: bool = True, source: Source = "auto", offline: bool = False
) -> "Ops":
    """A library's ops, with the library itself as `.library`. Installs it if it is missing."""
    from extdeps.api.loading import Ops, load_project

    wanted = parse_spec(spec)
    session = open_session(Policy(source, install), offline)
    library, project = session.install(wanted)
    library.load()
    ops = load_project(session, project) if project else {}
    summary = session.catalogue.find(wanted).recipe.summary
    loaded = Ops(library.name, summary, ops, prefix=f"{library.name.replace('-', '_')}_")
    loaded.library = library
    return loaded


def open_session(policy: Policy, offline: bool = False) -> Session:
    return Session(policy, EXTDEPS_OFFLINE="1") if offline else Session(policy)
