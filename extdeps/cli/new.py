"""extdeps new."""

import os
import shlex

import click

from extdeps import events
from extdeps.api.scaffold import new_recipe
from extdeps.api.session import Session
from extdeps.cli import options
from extdeps.recipe.fields import normal_name, normal_version
from extdeps.settings import absolute


def _checked_name(text: str) -> str:
    normal_name(text)
    return text.strip()  # the folder is named as it was typed


@click.command("new", cls=options.Command)
@click.argument("name", type=_checked_name)
@click.option("--url", required=True, help="The archive: a tar, a zip or a wheel.")
@click.option("--dest", type=click.Path(file_okay=False), help="The recipe's folder: ./NAME.")
@click.option(
    "--version", type=normal_version, metavar="TEXT", help="If the file's name does not tell it."
)
def new_command(name: str, url: str, dest: str | None, version: str | None) -> None:
    """Write a starting recipe for an archive, with its checksums and a smoke test."""
    folder = dest or name
    recipe = new_recipe(Session(), normal_name(name), url, absolute(folder), version or "")
    files = [*recipe.provides.headers, *(f"lib{one}.so" for one in recipe.provides.libraries)]
    spec = folder if folder.startswith(("/", "./", "../")) else os.path.join(".", folder)
    events.note(
        f"Wrote {name} {recipe.variant[0].version}, which provides {', '.join(files)}. Fill in its "
        f"summary and licence, and run `extdeps install {shlex.quote(spec)}`."
    )
