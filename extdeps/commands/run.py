"""The environment of `extdeps run`: a project's libraries, and some more."""

from collections.abc import Sequence

from extdeps.errors import RecipeError
from extdeps.export.environment import check_store, export_environment
from extdeps.load.options import Options
from extdeps.prefix.merged import Environment
from extdeps.recipe.spec import parse_spec
from extdeps.resolve.locking import open_lock
from extdeps.resolve.project import is_in_project
from extdeps.session import Session


def environment_for(more: Sequence[str], options: Options) -> Environment:
    """The lock file holds for what it pins, and leaves the rest free."""
    extra = list(map(parse_spec, more))
    lock = open_lock(True)._replace(allows_others=bool(extra)) if is_in_project() else None
    if not (lock or extra):
        raise RecipeError(
            "there are no libraries to run with",
            "Name some with --with SPEC, or run this in a project that has [tool.extdeps].",
        )
    session = Session(options._replace(lock=lock))
    check_store(session.store)
    specs = [*(lock.specs if lock else ()), *map(session.locate, extra)]
    session.expect(specs)
    return export_environment(specs, session)
