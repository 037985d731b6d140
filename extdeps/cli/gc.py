"""extdeps gc."""

import click

from extdeps import events
from extdeps.cli import options
from extdeps.cli.quantities import parse_age, parse_size
from extdeps.cli.reporting import size_text
from extdeps.cli.tables import print_table
from extdeps.library.collector import Collector
from extdeps.settings import Settings
from extdeps.store.layout import Store


@click.command("gc", cls=options.Command)
@click.option("--dry-run", is_flag=True, help="Show what would be removed.")
@click.option(
    "--max-size",
    type=parse_size,
    metavar="SIZE",
    help="Also remove the least recently used, down to a size such as 2GB.",
)
@click.option(
    "--older-than",
    type=parse_age,
    metavar="AGE",
    help="Also remove what has not been used for a time such as 30d.",
)
@options.json_option
def gc_command(
    dry_run: bool, max_size: int | None, older_than: float | None, as_json: bool
) -> None:
    """Free space in the store. What a process uses, or exported flags point at, stays."""
    result = Collector(Store(Settings().home), dry_run).collect(max_size, older_than)
    lists = {"removed": result.removed, "spared": result.spared}
    if as_json:
        plain = {key: [item._asdict() for item in items] for key, items in lists.items()}
        options.print_json({"dry_run": dry_run, **result._asdict(), **plain})
    else:
        verbs = {"removed": "would remove" if dry_run else "removed", "spared": "spared"}
        print_table(
            [
                (verbs[key], item.entry, size_text(item.bytes), item.reason)
                for key, items in lists.items()
                for item in items
                if item.kind != "lock"  # every install leaves some, and they take no room
            ]
        )
    freed, remaining = size_text(result.freed_bytes), size_text(result.remaining_bytes)
    events.note(f"{'Would free' if dry_run else 'Freed'} {freed}, leaving {remaining}.")
    if max_size is not None and result.remaining_bytes > max_size:
        events.warn(f"The store stays above {size_text(max_size)}: the rest of it is in use.")
