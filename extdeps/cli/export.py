"""extdeps flags and extdeps env."""

from collections.abc import Sequence

import click

from extdeps.api.session import Session, open_session
from extdeps.cli import options
from extdeps.library.policy import Policy, Source
from extdeps.recipe.spec import Spec, parse_spec


@click.command("flags", cls=options.Command)
@options.specs_argument(required=False)
@click.option("--cflags", is_flag=True, help="Print the compiler's flags.")
@click.option("--libs", is_flag=True, help="Print the linker's flags. The default is both.")
@options.source_option
@options.offline_option
def flags_command(
    specs: tuple[str, ...], cflags: bool, libs: bool, source: Source, offline: bool
) -> None:
    """Print compiler and linker flags on one line, quoted for a shell.

    Installs what is missing. With no SPEC, uses the project's lock file.
    """
    from extdeps.export.flags import flags_line
    from extdeps.export.text import LINE, RUN_PATH

    session, wanted = _open(specs, source, offline)
    cflags, libs = cflags or not libs, libs or not cflags
    for form in (LINE, RUN_PATH) if libs else (LINE,):
        form.check([session.store.root])  # before anything is installed there
    libraries = [session.resolve(spec) for spec in wanted]
    line = flags_line(libraries, session.store, session.settings, cflags, libs)
    click.echo(line, color=True)  # else click would cut escape characters out of a path


@click.command("env", cls=options.Command)
@options.specs_argument(required=False)
@click.option("--github", is_flag=True, help="Append to $GITHUB_ENV and $GITHUB_PATH instead.")
@options.source_option
@options.offline_option
def env_command(specs: tuple[str, ...], github: bool, source: Source, offline: bool) -> None:
    """Print the export lines through which pkg-config and CMake find libraries.

    Installs what is missing. With no SPEC, uses the project's lock file.
    """
    from extdeps.export.environment import check_store, export_environment, shell_lines
    from extdeps.export.github import GithubFiles

    session, wanted = _open(specs, source, offline)
    check_store(session.store)
    files = GithubFiles(session.settings) if github else None
    libraries = [session.resolve(spec) for spec in wanted]
    environment = export_environment(libraries, session.store, session.settings)
    if files:
        files.append(environment)
    else:
        click.echo("\n".join(shell_lines(environment)), color=True)


def _open(specs: Sequence[str], source: Source, offline: bool) -> tuple[Session, list[Spec]]:
    if not specs:
        from extdeps.cli.lock import project_session

        return project_session(Policy(source), offline)
    session = open_session(Policy(source), offline)
    wanted = [parse_spec(spec) for spec in specs]
    for spec in wanted:
        session.catalogue.find(spec)  # a typing mistake should not wait behind a download
    return session, wanted
