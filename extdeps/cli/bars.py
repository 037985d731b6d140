"""The one line of progress that a terminal shows."""

import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

State = tuple[str, float | None, str]
"""What is being done, the fraction that is done if that is known, and the amount in words."""


def live_bar(current: Callable[[], State]) -> Live:
    console, spinner, began = Console(stderr=True), Spinner("dots", style="green"), time.monotonic()

    def line() -> Table:
        description, fraction, amount = current()
        # The description alone gives way on a narrow terminal.
        columns = (Column(ratio=1 if at == 1 else None, no_wrap=True) for at in range(5))
        table = Table.grid(*columns, padding=(0, 1))
        table.width = console.width - 3  # an echoed ^C must not wrap, or the line would stay
        bar = ProgressBar(None if fraction is None else 1, fraction or 0, width=16)
        seconds = f"{time.monotonic() - began:2.0f} s"
        table.add_row(spinner, Text(description), amount, bar, seconds)
        return table

    return Live(
        console=console,
        get_renderable=line,
        refresh_per_second=10,
        transient=True,
        redirect_stdout=False,
    )
