"""The environment of `extdeps run`: a project's libraries, and some more."""

from collections.abc import Sequence

from extdeps.errors import RecipeError
from extdeps.export.environment import check_store, export_environment
from extdeps.loading.options import Options, read_lock_text
from extdeps.prefix.merged import Environment
from extdeps.recipe.spec import parse_spec
from extdeps.resolving.locking import open_lock
from extdeps.resolving.project import is_in_project
from extdeps.session import Session


def environment_for(more: Sequence[str], options: Options) -> Environment:
    """The lock file holds for what it pins, and leaves the rest free."""
    extra = list(map(parse_spec, more))
    lock = read_lock_text(is_in_project())
    if not (lock or extra):
        raise RecipeError(
            "there are no libraries to run with",
            "Name some with --with SPEC, or run this in a project that has [tool.extdeps].",
        )
    session = Session(options._replace(lock=lock and lock._replace(allows_others=bool(extra))))
    check_store(session.store)
    pinned = open_lock(lock, session.toolchain).specs if lock else ()
    return export_environment([*pinned, *extra], session)
