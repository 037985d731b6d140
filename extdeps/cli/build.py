"""extdeps build."""

import click

from extdeps import events
from extdeps.api.ahead import build
from extdeps.api.session import read_flags, read_needs
from extdeps.cli import options


@click.command("build", cls=options.Command)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--needs", metavar="SPEC", multiple=True, help="A library that the folders' ops use.")
@click.option("--extra-flags", metavar="FLAGS", default="", help="Flags for the folders' ops.")
@options.json_option
def build_command(
    paths: tuple[str, ...], needs: tuple[str, ...], extra_flags: str, as_json: bool
) -> None:
    """Compile op folders, or the kernels that EXTDEPS_RECORD listed, and run nothing."""
    outcomes = build(paths, read_flags(extra_flags), read_needs(needs))
    errors = [outcome.error for outcome in outcomes if outcome.error]
    for error in errors:
        options.show_error(error)
    if as_json:
        options.print_json(
            [{**one._asdict(), "error": one.error and str(one.error)} for one in outcomes]
        )
    events.note(f"{len(outcomes) - len(errors)} of {len(outcomes)} are built")
    if errors:
        raise click.exceptions.Exit(1)
