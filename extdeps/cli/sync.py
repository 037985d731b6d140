"""`extdeps sync`."""

import click

from extdeps import events
from extdeps.cli import common
from extdeps.cli.reporting import announce
from extdeps.loading.options import Options
from extdeps.settings import Settings


@click.command("sync", cls=common.Command)
@common.specs_argument(required=False)
@common.python_option
@click.option("--remove", is_flag=True, help="Take away what was attached.")
@common.offline_option
def sync_command(specs: tuple[str, ...], python: str | None, remove: bool, offline: bool) -> None:
    """Let the packages of a virtual environment find the project's libraries.

    Installs what the project's extdeps.lock pins, or else the SPECs, and attaches that to the
    active environment or the project's .venv, in place of what was attached.
    """
    from extdeps.commands.python_environment import find_environment
    from extdeps.commands.sync import attach, detach

    if remove and specs:
        raise click.UsageError("--remove takes no SPEC. To keep some libraries, sync only those.")
    environment = find_environment(Settings(), python)
    if remove:
        done = "Removed the libraries from" if detach(environment) else "Nothing was attached to"
        events.note(f"{done} {environment.prefix}")
        return
    session, wanted = common.open_session(specs, Options(offline=offline))
    with events.busy(f"Syncing {environment.prefix}"):
        libraries = attach(environment, wanted, session)
    for library in libraries:
        announce(library)
    count = "1 library" if len(libraries) == 1 else f"{len(libraries)} libraries"
    events.note(f"Attached {count} to {environment.prefix}")
