"""Plain text for standard output, the same on a terminal and in a pipe."""

from collections.abc import Sequence

import click

SMOKE_TEXT = {"ran": "passed", "built": "built only: its GPU part has not run", None: ""}


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
