"""extdeps lock, and the project's libraries for commands that are given no SPEC."""

import click

from extdeps import events
from extdeps.api.locking import locked_session, open_lock
from extdeps.api.session import Session, open_session
from extdeps.cli import options
from extdeps.library.policy import Policy
from extdeps.recipe.lockfile import differences
from extdeps.recipe.project import nearest_pyproject
from extdeps.recipe.spec import Spec


@click.command("lock", cls=options.Command)
@click.option("--check", is_flag=True, help="Write nothing, and fail if the lock file is stale.")
@options.offline_option
def lock_command(check: bool, offline: bool) -> None:
    """Pin [tool.extdeps] of the nearest pyproject.toml in extdeps.lock."""
    if check:
        events.note(f"{open_lock(True).path} is up to date")
        return
    from extdeps.api.pinning import lock_project

    path, lock, earlier = lock_project(open_session(Policy(install=False), offline))
    if lock == earlier:
        events.note(f"{path} is up to date")
        return
    names = sorted({pinned.name for pinned in lock.library})
    changes = differences(earlier, lock) if earlier else []
    events.note("\n  ".join([f"Pinned {', '.join(names) or 'nothing'} in {path}", *changes]))


def project_session(policy: Policy, offline: bool) -> tuple[Session, list[Spec]]:
    if nearest_pyproject() is None:
        raise click.UsageError("Give a SPEC, or run this in a project that has a pyproject.toml.")
    return locked_session(policy, offline)
