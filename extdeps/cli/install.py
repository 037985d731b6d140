"""`extdeps install`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from extdeps import events, facts
from extdeps.cli import common
from extdeps.cli.reporting import announce, announcement
from extdeps.errors import Error
from extdeps.loading.options import Options, SourceChoice
from extdeps.loading.warm_call import WarmCall
from extdeps.ops.building import Installed, OpBuilder
from extdeps.ops.load_records import prepare_load
from extdeps.recipe.spec import Spec
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.loading.warm_call import Saved
    from extdeps.runtime.recording import Recorder

_Found = tuple[Session, Sequence[Spec], "Recorder | None", list[Installed | Error]]


def _save(level: int, found: _Found) -> "Saved":
    """What `main` is to print, for a run in which all was well."""
    *_, recorder, outcomes = found
    libraries = [outcome.library for outcome in outcomes if isinstance(outcome, Installed)]
    rehearsal = facts.rehearsal()
    has_said_more = rehearsal and any(said > events.DEBUG for said, _ in rehearsal.messages)
    if recorder or has_said_more or len(libraries) < len(outcomes):
        return None
    lines = [f"{announcement(library)}\n" for library in libraries if level <= events.INFO]
    return {"lines": lines}, ()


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

    def find() -> _Found:
        session, wanted = common.open_session(specs, options)
        session.store.remove_old_index()  # even with nothing to install, as CI then saves the store
        recorder = None if no_ops else recorder_for(session)
        return session, wanted, recorder, list(OpBuilder(session).install(wanted, not no_ops))

    context = click.get_current_context()
    level = context.meta.get(common.LEVEL, events.INFO)
    with events.busy(f"Installing {', '.join(specs) or 'the project'}"):
        if context.obj and level > events.DEBUG and not (force or require_gpu or as_json):
            found = WarmCall("command", context.obj).find(find, partial(_save, level))
        else:
            found = find()
        session, wanted, recorder, outcomes = found
        for text, outcome in zip(specs or map(str, wanted), outcomes, strict=True):
            if not isinstance(outcome, Error):
                for word in {text, outcome.library.name}:
                    prepare_load(word, source, None if specs else True)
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
