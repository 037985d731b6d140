"""extdeps list and extdeps info."""

import click

from extdeps import events
from extdeps.api.reports import describe, overview
from extdeps.api.session import Session
from extdeps.cli import options
from extdeps.cli.reporting import size_text
from extdeps.cli.tables import SMOKE_TEXT, print_table
from extdeps.library.policy import Policy, Source
from extdeps.recipe.spec import parse_spec


@click.command("list", cls=options.Command)
@options.json_option
def list_command(as_json: bool) -> None:
    """Show every recipe, and what is installed."""
    reports, problems = overview(Session(Policy(install=False)))
    for problem in problems:
        events.warn(problem)
    if as_json:
        options.print_json(reports)
        return
    rows = [("NAME", "VERSION", "ORIGIN", "SMOKE", "SIZE", "SUMMARY")]
    for report in reports:
        states = [
            (copy["version"], copy["origin"], copy["smoke"], size_text(copy["bytes"]))
            for copy in report["copies"]
        ]
        rows += [(report["name"], *state, report["summary"]) for state in states or [("-",) * 4]]
    print_table(rows)


@click.command("info", cls=options.Command)
@options.spec_argument
@options.source_option
@options.json_option
def info_command(spec: str, source: Source, as_json: bool) -> None:
    """Show one recipe in full, with its ops' signatures."""
    report = describe(Session(Policy(source, install=False)), parse_spec(spec))
    if as_json:
        options.print_json(report)
        return
    click.echo(f"{report['name']} {report['version'] or ''}".rstrip() + f": {report['summary']}")
    shown = report | {
        "installed": "yes" if report["installed"] else "no",
        "smoke": SMOKE_TEXT[report["smoke"]],
        "versions": ", ".join(report["versions"]),
        "needs": ", ".join(report["needs"]),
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
