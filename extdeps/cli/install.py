"""`extdeps install`. It imports little, since CI runs it when all is installed already."""

import click

from extdeps import events
from extdeps.cli import common
from extdeps.cli.reporting import announce
from extdeps.errors import Error
from extdeps.loading.options import Options, SourceChoice
from extdeps.ops.building import OpBuilder
from extdeps.runtime.recorder import recorder_for


@click.command("install", cls=common.Command)
@common.specs_argument(required=False)
@common.source_option
@common.offline_option
@click.option("--force", is_flag=True, help="Install again, even if it is installed.")
@click.option("--no-ops", is_flag=True, help="Do not compile its ops.")
@click.option("--require-gpu", is_flag=True, help="Fail unless the GPU smoke tests really ran.")
@common.json_option
def install_command(
    specs: tuple[str, ...],
    source: SourceChoice,
    offline: bool,
    force: bool,
    no_ops: bool,
    require_gpu: bool,
    as_json: bool,
) -> None:
    """Find or fetch libraries, test them and compile their ops.

    With no SPEC, install exactly what the project's extdeps.lock pins.
    """
    options = Options(
        source, offline, force=force, require_gpu=require_gpu, recheck=True, fetches_compiler=True
    )
    with events.busy(f"Installing {', '.join(specs) or 'the project'}"):
        session, wanted = common.open_session(specs, options)
        session.store.remove_old_index()  # even with nothing to install, as CI then saves the store
        recorder = None if no_ops else recorder_for(session)
        outcomes = list(OpBuilder(session).install(wanted, not no_ops))
    installed, shown = [], set()
    for spec, outcome in zip(wanted, outcomes, strict=True):
        if not isinstance(outcome, Error):
            announce(outcome.library)
            installed.append((spec, outcome.library))
            if recorder:
                recorder.library(outcome.project)
        elif len(wanted) == 1:
            raise outcome
        elif outcome.message not in shown:  # those that were solved together fail alike
            common.show_error(outcome)
            shown.add(outcome.message)
    if as_json:
        from extdeps.commands.info import describe

        common.print_json([describe(session, spec, library) for spec, library in installed])
    if len(installed) < len(wanted):
        raise click.exceptions.Exit(1)
