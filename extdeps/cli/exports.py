"""The commands that hand libraries to other builds and tools."""

import os
import signal
import sys

import click

from extdeps.build.formats import LINE, RUN_PATH
from extdeps.cli import common
from extdeps.loading.options import Options, SourceChoice

_NOT_FOUND, _NOT_STARTED = 127, 126  # as a shell has them


@click.command("flags", cls=common.Command)
@common.specs_argument(required=False)
@click.option("--cflags", is_flag=True, help="Print the compiler's flags.")
@click.option("--libs", is_flag=True, help="Print the linker's flags. The default is both.")
@click.option("--nvcc", is_flag=True, help="Write them as nvcc takes them.")
@common.source_option
@common.offline_option
def flags_command(
    specs: tuple[str, ...],
    cflags: bool,
    libs: bool,
    nvcc: bool,
    source: SourceChoice,
    offline: bool,
) -> None:
    """Print compiler and linker flags on one line, quoted for a shell.

    Installs what is missing. With no SPEC, uses the project's lock file.
    """
    from extdeps.export.flags import flags_line
    from extdeps.export.own_symbols import linking_with, own_symbols_object

    session, wanted = common.open_session(specs, Options(source, offline))
    cflags, libs = cflags or not libs, libs or not cflags
    for form in (LINE, RUN_PATH) if libs else (LINE,):
        form.check([session.store.root])  # before anything is installed there
    libraries = session.libraries(wanted)
    if libs:
        libraries = linking_with(libraries, own_symbols_object(libraries, session))
    line = flags_line(libraries, session.store, cflags, libs, nvcc)
    click.echo(line, color=True)  # else click would cut escape characters out of a path


@click.command("env", cls=common.Command)
@common.specs_argument(required=False)
@click.option("--github", is_flag=True, help="Append to $GITHUB_ENV and $GITHUB_PATH instead.")
@common.source_option
@common.offline_option
def env_command(specs: tuple[str, ...], github: bool, source: SourceChoice, offline: bool) -> None:
    """Print the export lines through which any build finds libraries.

    Installs what is missing. With no SPEC, uses the project's lock file.
    """
    from extdeps.export.environment import GithubFiles, check_store, export_environment, shell_lines

    session, wanted = common.open_session(specs, Options(source, offline))
    check_store(session.store)
    files = GithubFiles(session.settings) if github else None
    environment = export_environment(wanted, session)
    if files:
        files.append(environment)
    else:
        click.echo("\n".join(shell_lines(environment)), color=True)


@click.command("run", cls=common.Command, context_settings={"allow_interspersed_args": False})
@click.option("--with", "more", metavar="SPEC", multiple=True, help="One more library.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@common.source_option
@common.offline_option
def run_command(
    more: tuple[str, ...], command: tuple[str, ...], source: SourceChoice, offline: bool
) -> None:
    """Run a command in the environment that `env` prints, for the project's libraries and more."""
    from extdeps.commands.run import environment_for

    changes = environment_for(more, Options(source, offline)).applied_to(os.environ)
    sys.stderr.flush()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would the command
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | changes)
    except (OSError, ValueError) as error:
        click.echo(f"error: cannot run {command[0]}: {getattr(error, 'strerror', error)}", err=True)
        is_missing = isinstance(error, FileNotFoundError)
        raise click.exceptions.Exit(_NOT_FOUND if is_missing else _NOT_STARTED) from None


@click.command("sbom", cls=common.Command)
@common.specs_argument(required=False)
@common.offline_option
def sbom_command(specs: tuple[str, ...], offline: bool) -> None:
    """Print a CycloneDX bill of materials. With no SPEC, that of the project's lock file."""
    from extdeps.commands.sbom import bill_of_materials

    common.print_json(
        bill_of_materials(*common.open_session(specs, Options(offline=offline, install=False)))
    )
