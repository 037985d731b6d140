"""extdeps fetch."""

import click

from extdeps import events
from extdeps.api.mirror import fill_mirror
from extdeps.api.session import open_session
from extdeps.cli import options
from extdeps.cli.lock import project_session
from extdeps.cli.reporting import size_text
from extdeps.library.policy import Policy
from extdeps.recipe.fields import normal_cuda, normal_machine
from extdeps.recipe.spec import parse_spec
from extdeps.settings import absolute


def _cuda_major(text: str) -> str:
    return normal_cuda(text.partition(".")[0])


@click.command("fetch", cls=options.Command)
@options.specs_argument(required=False)
@click.option("--dest", required=True, type=click.Path(file_okay=False), help="The mirror.")
@click.option(
    "--arch",
    "arches",
    multiple=True,
    type=normal_machine,
    metavar="x86_64|aarch64",
    help="For this processor instead of this machine's. May be repeated.",
)
@click.option(
    "--cuda",
    "majors",
    multiple=True,
    type=_cuda_major,
    metavar="12|13",
    help="For this CUDA major instead of this machine's. May be repeated.",
)
@options.offline_option
@options.json_option
def fetch_command(
    specs: tuple[str, ...],
    dest: str,
    arches: tuple[str, ...],
    majors: tuple[str, ...],
    offline: bool,
    as_json: bool,
) -> None:
    """Fill a mirror folder with every file that installing the libraries takes.

    With no SPEC, fetch what the project's extdeps.lock pins.
    """
    if not dest.strip():
        raise click.BadParameter("it is empty", param_hint="--dest")
    policy, folder = Policy(install=False), absolute(dest)
    if specs:
        session, wanted = open_session(policy, offline), [parse_spec(spec) for spec in specs]
    else:
        session, wanted = project_session(policy, offline)
    files = fill_mirror(session, wanted, folder, arches, majors)
    if as_json:
        options.print_json([file._asdict() for file in files])
    fetched = [file for file in files if file.fetched]
    events.note(
        f"{folder}: {len(fetched)} fetched ({size_text(sum(file.bytes for file in fetched))}), "
        f"{len(files) - len(fetched)} already there. Point EXTDEPS_MIRROR at it."
    )
