"""The error for archives that no source gave."""

from collections.abc import Mapping

from extdeps.errors import ChecksumError, FetchError
from extdeps.fetch.kept import kept_path
from extdeps.fetch.pins import Mismatch, Miss, Pin
from extdeps.store.layout import Store


def failure(misses: Mapping[Pin, Mapping[str, Miss]], store: Store) -> FetchError:
    """Takes each missing file's reasons, by source."""
    lines = []
    for pin, by_source in misses.items():
        lines.append(f"cannot fetch {pin.file} ({pin.describe()})")
        lines += [f"  {at}: {miss}".replace("\n", "\n    ") for at, miss in by_source.items()]
    every = [miss for by_source in misses.values() for miss in by_source.values()]
    wrong = any(isinstance(miss, Mismatch) for miss in every)
    hints = [miss.hint for miss in every if miss.hint]
    if wrong:
        hints.append("Change the recipe's digests only if you know why the file changed.")
    places = " and ".join(kept_path(pin, store) for pin in misses)
    hints.append(
        f"A file fetched by hand goes in a folder named by EXTDEPS_MIRROR, or at {places}."
    )
    kind = ChecksumError if wrong else FetchError
    return kind("\n".join(lines), " ".join(dict.fromkeys(hints)))
