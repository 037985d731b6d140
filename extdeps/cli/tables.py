"""Tables for people, on standard output."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import click

from extdeps.cli.reporting import size_text
from extdeps.errors import some_of

_LEAST_ROOM = 12


def print_table(rows: Sequence[Sequence[str]], fits: bool = False) -> None:
    """If it `fits`, a terminal gets only as much of the last column as it has room for."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    taken = sum(width + 2 for width in widths[:-1])
    room = max(shutil.get_terminal_size().columns - taken, _LEAST_ROOM)
    for *cells, last in rows:
        if fits and sys.stdout.isatty() and len(last) > room:
            last = last[: room - 3].rstrip() + "..."
        click.echo("  ".join(map(str.ljust, [*cells, last], widths)).rstrip())


def print_installed(reports: Sequence[dict[str, Any]], indent: bool = False) -> None:
    """A row for each copy. A column that says only the usual thing is left out."""
    usual = {"build": None, "cuda": None, "origin": "download", "smoke": "ran", "base_store": None}
    rows = [
        {**report, **copy, "size": size_text(copy["bytes"])}
        for report in reports
        for copy in report["copies"]
    ]
    telling = [key for key, value in usual.items() if any(row[key] != value for row in rows)]
    keys, margin = ["name", "version", *telling], [""] if indent else []
    if len({tuple(row[key] for key in keys) for row in rows}) < len(rows):
        keys.append("installed_with")
        for row in rows:
            beside = [other for other in rows if other["root"] == row["root"] and other is not row]
            row["installed_with"] = some_of([other["name"] for other in beside])
    keys += ["size", "summary"]
    lines = [
        [key.upper().replace("_", " ") for key in keys],
        *([row[key] or "" for key in keys] for row in rows),
    ]
    print_table([margin + line for line in lines if rows], fits=True)


def print_names(title: str, names: Sequence[str]) -> None:
    if names:
        width = max(shutil.get_terminal_size().columns, _LEAST_ROOM) - 2
        lines = textwrap.wrap(", ".join(names), width, break_on_hyphens=False)
        click.echo("\n  ".join([f"\n{title}:", *lines]))
