"""extdeps verify and extdeps remove."""

import shlex
from collections.abc import Sequence

import click

from extdeps import events
from extdeps.api.session import Session
from extdeps.cli import options
from extdeps.cli.tables import SMOKE_TEXT
from extdeps.errors import Error, NotFoundError, RecipeError
from extdeps.library import upkeep
from extdeps.library.receipt import Receipt, installed_entries
from extdeps.recipe.spec import parse_spec

_SHOWN_PROBLEMS = 10


@click.command("verify", cls=options.Command)
@options.specs_argument(required=False)
@options.json_option
def verify_command(specs: tuple[str, ...], as_json: bool) -> None:
    """Check installed files against their digests, and rerun the smoke tests."""
    session = Session()
    entries = {} if specs else installed_entries(session.store)
    for spec, found in _entries(session, specs):
        if not found:
            raise NotFoundError(
                f"{spec} is not installed", f"Run `extdeps install {shlex.quote(spec)}`."
            )
        entries |= found
    verdicts = upkeep.verify(entries, session.store, session.settings)
    if as_json:
        options.print_json([{**one._asdict(), "ok": not one.problems} for one in verdicts])
    else:
        for one in verdicts:
            state = (
                "FAILED" if one.problems else f"files intact; smoke test {SMOKE_TEXT[one.smoke]}"
            )
            click.echo(
                "\n  ".join([f"{one.name} {one.version}: {state}", *one.problems[:_SHOWN_PROBLEMS]])
            )
    if not verdicts:
        events.note("Nothing is installed.")
    failed = [f"{one.name}=={one.version}" for one in verdicts if one.problems]
    if failed:
        raise Error(
            f"{', '.join(failed)} failed verification",
            f"Run `extdeps install --force {' '.join(failed)}`, or `extdeps remove` it.",
        )


@click.command("remove", cls=options.Command)
@options.specs_argument()
@options.json_option
def remove_command(specs: tuple[str, ...], as_json: bool) -> None:
    """Uninstall libraries, with their ops. A bare name removes every version."""
    session = Session()
    entries: dict[str, Receipt | None] = {}
    for spec, found in _entries(session, specs):
        if not found:
            events.warn(f"{spec} is not installed")
        entries |= found
    removed = []
    for entry, receipt in entries.items():
        upkeep.remove(entry, session.store)
        name, version = upkeep.name_and_version(entry, receipt)
        events.note(f"Removed {name} {version}")
        removed.append({"entry": entry, "name": name, "version": version})
    if as_json:
        options.print_json(removed)


def _entries(session: Session, specs: Sequence[str]) -> list[tuple[str, dict[str, Receipt | None]]]:
    found = []
    for text in specs:
        spec = parse_spec(text)
        try:
            entries = upkeep.entries_of(session.store, session.catalogue.find(spec).name, spec)
        except RecipeError:
            # What was installed by a recipe's path is known here by its name alone.
            entries = upkeep.entries_of(session.store, spec.name, spec)
            if not entries:
                raise
        found.append((text, entries))
    return found
