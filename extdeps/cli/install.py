"""extdeps install."""

import click

from extdeps import events
from extdeps.api.session import open_session
from extdeps.cli import options
from extdeps.cli.installed import install_summary
from extdeps.errors import Error
from extdeps.library.policy import Policy, Source
from extdeps.recipe.spec import parse_spec


@click.command("install", cls=options.Command)
@options.specs_argument(required=False)
@options.source_option
@options.offline_option
@click.option("--force", is_flag=True, help="Install again, even if it is installed.")
@click.option("--no-ops", is_flag=True, help="Do not compile its ops.")
@click.option("--require-gpu", is_flag=True, help="Fail unless the GPU smoke tests really ran.")
@options.json_option
def install_command(
    specs: tuple[str, ...],
    source: Source,
    offline: bool,
    force: bool,
    no_ops: bool,
    require_gpu: bool,
    as_json: bool,
) -> None:
    """Find or fetch libraries, smoke-test them and compile their ops.

    With no SPEC, install exactly what the project's extdeps.lock pins.
    """
    policy = Policy(source, force=force, require_gpu=require_gpu, retest_built=True)
    if specs:
        session, wanted = open_session(policy, offline), [parse_spec(spec) for spec in specs]
    else:
        from extdeps.cli.lock import project_session

        session, wanted = project_session(policy, offline)
    for spec in wanted:
        session.catalogue.find(spec)  # a typing mistake should not wait behind a download
    installed = []
    for spec in wanted:
        try:
            library = session.install(spec, with_ops=not no_ops).library
        except Error as error:
            if len(wanted) == 1:
                raise
            options.show_error(error)  # one library's failure does not stop the others
        else:
            events.note(install_summary(library))
            installed.append((spec, library))
    if as_json:
        from extdeps.api.reports import describe

        options.print_json([describe(session, spec, library) for spec, library in installed])
    if len(installed) < len(wanted):
        raise click.exceptions.Exit(1)
