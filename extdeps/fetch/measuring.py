"""Taking the digests that a recipe lacks from the real files."""

import os
from collections.abc import Sequence

from extdeps.fetch import kept
from extdeps.fetch.checksums import Measurement, Tally
from extdeps.fetch.pins import Pin
from extdeps.fetch.sources import Search
from extdeps.recipe.schema import Archive
from extdeps.settings import Settings
from extdeps.store.layout import Store


def measure_archives(
    archives: Sequence[Archive], store: Store, settings: Settings, machine: str
) -> list[Measurement]:
    """Each is first checked against the digest that it has. The store keeps no new file."""
    if not archives:
        return []
    paths = (kept.kept_path(pin, store) for archive in archives for pin in kept.pins_of(archive))
    new = [path for path in paths if not os.path.exists(path)]
    with Search.begin(store, settings, machine) as search:
        found = search.find(archives)
        measured = [Tally(found[Pin.of(archive)]).catch_up() for archive in archives]
    for path in new:
        kept.take_out(path)
    return measured
