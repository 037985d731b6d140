"""Fetch, verify and unpack, strung together."""

from collections.abc import Sequence

from extdeps.fetch.pins import Pin
from extdeps.fetch.sources import Search
from extdeps.recipe.schema import Archive
from extdeps.settings import Settings
from extdeps.store.layout import Store


def fetch_archives(
    archives: Sequence[Archive], store: Store, settings: Settings, machine: str
) -> list[str]:
    """The paths of verified copies, in the store's downloads or where they lie in a folder."""
    with Search.begin(store, settings, machine) as search:
        found = search.find(archives)
        return [found[Pin.of(archive)].path for archive in archives]


def fetch_into(
    archives: Sequence[Archive], destination: str, store: Store, settings: Settings, machine: str
) -> None:
    """Unpacks each archive as soon as it is verified. A failure leaves `destination` unfinished."""
    from extdeps.fetch.unpack import Unpacker

    with (
        Search.begin(store, settings, machine) as search,
        Unpacker(archives, destination) as unpacker,
    ):
        search.find(archives, on_found=unpacker.start)
        unpacker.finish()
