"""The commands that show, verify and remove libraries."""

import os
import re
import shlex

import click

from extdeps import events
from extdeps.cli import common
from extdeps.cli.reporting import SMOKE_TEXT
from extdeps.cli.tables import print_installed, print_names, print_table
from extdeps.errors import Error, NotFoundError, RecipeError, some_of
from extdeps.loading.options import Options, SourceChoice
from extdeps.recipe.spec import parse_spec
from extdeps.session import Session
from extdeps.store.receipt import Receipt, files_entry, installed_entries, installed_names

_SHOWN_PROBLEMS = 10


@click.command("list", cls=common.Command)
@click.option("--all", "shows_all", is_flag=True, help="Also say what each other recipe is.")
@common.json_option
def list_command(shows_all: bool, as_json: bool) -> None:
    """Show what is installed, and name the other recipes."""
    from extdeps.commands.info import overview

    reports, problems = overview(Session(Options(install=False)))
    for problem in problems:
        events.warn(problem)
    if as_json:
        common.print_json(reports)
        return
    others = [(report["name"], report["summary"]) for report in reports if not report["installed"]]
    if len(others) == len(reports):
        click.echo("Nothing is installed.")
    print_installed(reports)
    if shows_all:
        print_table([("", ""), ("NOT INSTALLED", "SUMMARY"), *others], fits=True)
    else:
        print_names("Other recipes, which --all describes", [name for name, _ in others])


@click.command("search", cls=common.Command)
@click.argument("text")
@common.offline_option
@common.json_option
def search_command(text: str, offline: bool, as_json: bool) -> None:
    """Find recipes and conda-forge's packages by a part of their name."""
    from extdeps.commands.search import search

    found = search(Session(Options(offline=offline, install=False)), text)
    if as_json:
        common.print_json(found)
    elif not found:
        events.note(f"No name holds '{text}'.")
    else:
        rows = [(row["name"], "".join(row["versions"][:1]), row["summary"]) for row in found]
        print_table([("SPEC", "VERSION", "SUMMARY"), *rows], fits=True)
        for row in found:
            if row["name"].removeprefix("conda:") == text.strip().lower().removeprefix("conda:"):
                print_names(f"Versions of {row['name']} ({row['license']})", row["versions"])


@click.command("info", cls=common.Command)
@common.spec_argument
@common.source_option
@common.json_option
def info_command(spec: str, source: SourceChoice, as_json: bool) -> None:
    """Show one library in full, with its ops' signatures."""
    from extdeps.commands.info import describe

    report = describe(Session(Options(source, install=False)), parse_spec(spec))
    if as_json:
        common.print_json(report)
        return
    click.echo(f"{report['name']} {report['version'] or ''}".rstrip() + f": {report['summary']}")
    root, licenses = report["root"], report["licenses"]
    shown = report | {
        key: [path.removeprefix(f"{root}/") for path in report[key]]
        for key in ("include_dirs", "lib_dirs", "libraries", "licenses")
    }
    if licenses[1:]:
        shown["licenses"] = f"{len(licenses)} files, which --json lists"
    shown |= {
        "programs": some_of([os.path.basename(path) for path in report["programs"]]),
        "installed": "yes" if report["installed"] else "no",
        "smoke": SMOKE_TEXT[report["smoke"]],
        "versions": ", ".join(report["versions"]),
        "needs": ", ".join(report["needs"]),
        "packages": some_of(report["packages"]),
        "ops": [op["signature"] for op in report["ops"]],
    }
    rows = []
    for key, value in shown.items():
        if value and key not in ("name", "version", "summary"):
            lines = value if isinstance(value, list) else [value]
            rows += [
                ("", "" if at else key.replace("_", " "), line) for at, line in enumerate(lines)
            ]
    print_table(rows)


@click.command("verify", cls=common.Command)
@common.specs_argument(required=False, offers_recipes=False)
@common.json_option
def verify_command(specs: tuple[str, ...], as_json: bool) -> None:
    """Check installed files, and rerun the smoke tests."""
    from extdeps.commands.verify import installed_as, verify

    session = Session()
    entries = {} if specs else installed_entries(session.store, with_bases=True)
    for spec in specs:
        if not (found := installed_as(session, parse_spec(spec))):
            raise NotFoundError(
                f"{spec} is not installed", f"Run `extdeps install {shlex.quote(spec)}`."
            )
        entries |= found
    verdicts = verify(entries, session.store, session.settings)
    if as_json:
        common.print_json(
            [{**verdict._asdict(), "ok": not verdict.problems} for verdict in verdicts]
        )
    else:
        for verdict in verdicts:
            state = (
                "FAILED"
                if verdict.problems
                else f"files intact; smoke test {SMOKE_TEXT[verdict.smoke]}"
            )
            where = f" (in {verdict.base_store})" if verdict.base_store else ""
            title = f"{verdict.name} {verdict.version}{where}: {state}"
            click.echo("\n  ".join([title, *verdict.problems[:_SHOWN_PROBLEMS]]))
    if not verdicts:
        events.note("Nothing is installed.")
    if failed := [verdict for verdict in verdicts if verdict.problems]:
        # One whose receipt is damaged is known only by its folder's name.
        names = [
            re.sub("^(conda|pypi)-", r"\1:", f"{item.name}=={item.version}") for item in failed
        ]
        is_ours = not any(verdict.base_store for verdict in failed)
        raise Error(
            f"{', '.join(names)} failed verification",
            f"Run `extdeps install --force {' '.join(names)}`"
            + (
                ", or `extdeps remove` it."
                if is_ours
                else " for a copy of your own, and tell whoever keeps the base store."
            ),
        )


@click.command("remove", cls=common.Command)
@common.specs_argument(offers_recipes=False)
@click.option("--project", is_flag=True, help="Undo `add`, and leave the store as it is.")
@common.offline_option
@common.json_option
def remove_command(specs: tuple[str, ...], project: bool, offline: bool, as_json: bool) -> None:
    """Uninstall libraries, or take them out of the project.

    A bare name removes every version, with its ops. Only --project edits pyproject.toml and
    extdeps.lock.
    """
    with events.busy(f"Removing {', '.join(specs)}"):
        removed = (_drop if project else _uninstall)(specs, Session(Options(offline=offline)))
    if as_json:
        common.print_json(removed)


def _drop(specs: tuple[str, ...], session: Session) -> list[dict[str, str]]:
    from extdeps.commands.add import drop_libraries

    path, dropped = drop_libraries(specs, session)
    events.note(f"Removed {', '.join(dropped)} from {path} and its lock file")
    events.note("What is installed stays in the store. `remove` without --project frees it.")
    return [{"spec": spec, "project": path} for spec in dropped]


def _uninstall(specs: tuple[str, ...], session: Session) -> list[dict[str, str]]:
    from extdeps.commands.add import name_of
    from extdeps.commands.planning import catalogue_of
    from extdeps.commands.verify import installed_as
    from extdeps.installing.removal import name_and_version, remove_entry
    from extdeps.resolving.project import nearest_specs

    entries: dict[str, Receipt | None] = {}
    installed = installed_names(session.store)
    for spec in specs:
        name = parse_spec(spec).name
        meant = [other for other in installed if other.partition(":")[2] == name != ""]
        remedy = f", but {meant[0]} is: run `extdeps remove {meant[0]}`" if meant else ""
        try:
            found = installed_as(session, parse_spec(spec))
        except RecipeError as error:
            raise (RecipeError(f"{spec} is not installed{remedy}") if meant else error) from None
        if not found:
            events.warn(f"{spec} is not installed{remedy}")
        for entry, receipt in found.items():
            if session.store.is_in_base(entry):
                events.warn(f"{entry} stays, since a base store is never changed")
            else:
                entries[entry] = receipt
    removed = []
    for entry, receipt in entries.items():
        remove_entry(entry, session.store)
        name, version = name_and_version(entry, receipt)
        events.note(f"Removed {name} {version}")
        removed.append({"entry": entry, "name": name, "version": version})
    gone = {files_entry(entry, item) for entry, item in entries.items() if item and item.is_solved}
    left = installed_entries(session.store).items()
    if sharing := sorted(
        {item.name for entry, item in left if item and files_entry(entry, item) in gone}
    ):
        events.warn(
            f"The files stay in the prefix of {', '.join(sharing)}. For one without them, run "
            f"`extdeps install --force {' '.join(sharing)}`."
        )
    catalogue = catalogue_of(session)
    listed = {name_of(spec, catalogue) for spec in nearest_specs()}
    if names := " ".join(sorted(listed & {name_of(parse_spec(spec), catalogue) for spec in specs})):
        events.note(
            f"The project still lists {names}. To drop it: extdeps remove --project {names}"
        )
    return removed
