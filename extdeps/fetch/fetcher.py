"""Asking each source in turn, until every archive has been found and checked."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import NamedTuple

from extdeps import events
from extdeps.errors import ChecksumError, FetchError, RecipeError
from extdeps.fetch.cache import Downloads, cached_path, pins_of, take_out
from extdeps.fetch.checksums import Hasher, Measurement
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile, MismatchError, SourceError
from extdeps.fetch.sources import SOURCES, CacheSource, FileLocation, Source
from extdeps.fetch.unpack.extraction import Unpacked, unpack
from extdeps.fetch.unpack.formats import extract
from extdeps.recipe.schema import Archive
from extdeps.settings import Settings
from extdeps.store.layout import Store

_MOST_NAMED = 5


class Fetcher(NamedTuple):
    store: Store
    settings: Settings
    machine: str
    """What the archives are for, which need not be this machine."""
    offline: bool = False

    @contextmanager
    def open(self, archives: Sequence[Archive]) -> Iterator[list[OpenFile]]:
        """Each archive, checked. If some are missing the rest are still cached, for a rerun.

        Inside it, an OSError becomes a StoreError.
        """
        with self.store.staging() as folder, ExitStack() as cleanup:
            downloads = Downloads(self.store, self.machine, folder, cleanup)
            wanted = _Wanted(archives, downloads)
            wanted.ask(CacheSource(downloads, self.settings, self.offline))
            with self._locks(wanted.missing):
                for kind in SOURCES:  # the cache again: whoever held a lock may have filled it
                    wanted.ask(kind(downloads, self.settings, self.offline))
            if wanted.missing:
                raise wanted.failure()
            yield [wanted.found[ExpectedFile.of(archive)] for archive in archives]

    def prefetch(self, archives: Sequence[Archive]) -> list[str]:
        """The paths of checked copies, in the download cache or where they lie in a folder."""
        with self.open(archives) as files:
            return [file.path for file in files]

    def unpack(
        self,
        archives: Sequence[Archive],
        destination: str,
        present: Mapping[Archive, str] = {},
        links_copies: bool = True,
    ) -> Unpacked:
        """Fetches, checks and unpacks. A failure leaves `destination` unfinished.

        `present` has a folder for each archive whose files are at hand.
        """
        missing = [archive for archive in archives if archive not in present]
        with self.open(missing) as files:
            opened = dict(zip(missing, files, strict=True))
            return unpack(
                [(archive, present.get(archive) or opened[archive]) for archive in archives],
                destination,
                links_copies,
            )

    def measure(self, archives: Sequence[Archive]) -> list[Measurement]:
        """Every digest of archives that are pinned by only one. The cache keeps no new file."""
        paths = (cached_path(pin, self.store) for archive in archives for pin in pins_of(archive))
        new = [path for path in paths if not os.path.exists(path)]
        with self.open(archives) as files:
            measured = [Hasher(file).catch_up() for file in files]
        for path in new:
            take_out(path)
        return measured

    @contextmanager
    def _locks(self, archives: Sequence[Archive]) -> Iterator[None]:
        files = {pin.digest: pin.file for archive in archives for pin in pins_of(archive)}
        with ExitStack() as locks:
            for digest in sorted(files):  # one order for every process, so no deadlock
                activity = f"downloading {files[digest]}"
                locks.enter_context(self.store.lock(f"download-{digest}", activity))
            yield


class _Wanted:
    """Some archives, with the file of each that has come, and each source's reason otherwise."""

    def __init__(self, archives: Sequence[Archive], downloads: Downloads) -> None:
        self._archives, self._downloads = archives, downloads
        self.found: dict[ExpectedFile, OpenFile] = {}
        self._errors: dict[ExpectedFile, dict[str, SourceError]] = {
            ExpectedFile.of(archive): {} for archive in archives
        }
        for pin in self._errors:
            if not pin.digest:
                raise RecipeError(f"{pin.file} has no digest", "Give it 'sha256' in its recipe.")
            if not pin.sha256:
                events.warn(
                    f"{pin.file} is pinned by MD5 alone, which can be forged: add its 'sha256'"
                )

    @property
    def missing(self) -> list[Archive]:
        return [archive for archive in self._archives if ExpectedFile.of(archive) not in self.found]

    def ask(self, source: Source) -> None:
        """Tries every archive's first offer, then the second of those still missing, and so on."""
        offers = {archive: source.offers(archive) for archive in self.missing}
        for turn in count():
            due = {
                archive: offers[archive][turn]
                for archive in self.missing
                if turn < len(offers[archive])
            }
            if not due:
                break
            results = source.fetch(list(dict.fromkeys(due.values())))
            for archive, offer in due.items():
                try:
                    self._accept(archive, offer, results[offer])
                except SourceError as error:
                    events.detail(f"{source.describe(offer)}: {error}")
                    self._errors[ExpectedFile.of(archive)][source.describe(offer)] = error
        for archive in self.missing:
            source.note_missing(archive)

    def _accept(self, archive: Archive, offer: FileLocation, file: OpenFile | SourceError) -> None:
        pin = ExpectedFile.of(archive)
        if isinstance(file, SourceError):
            raise file
        if archive.inside and offer.pin != pin:
            extract(file, archive.inside.path, pin, path := self._downloads.new_path())
            file = self._downloads.keep(path, pin)
        for place, error in self._errors[pin].items():
            if isinstance(error, MismatchError):
                events.warn(f"Passed over {place}: {error}")
        self.found[pin] = file

    def failure(self) -> FetchError:
        pins = list(dict.fromkeys(map(ExpectedFile.of, self.missing)))
        pins, others = pins[:_MOST_NAMED], len(pins) - _MOST_NAMED
        lines = []
        for pin in pins:
            lines.append(f"cannot fetch {pin.file} ({pin.describe()})")
            lines += [
                f"  {at}: {why}".replace("\n", "\n    ") for at, why in self._errors[pin].items()
            ]
        lines += [f"and {others} more files"] if others > 0 else []
        errors = [
            error
            for archive in self.missing
            for error in self._errors[ExpectedFile.of(archive)].values()
        ]
        is_wrong = any(isinstance(error, MismatchError) for error in errors)
        hints = [error.hint for error in errors if error.hint]
        if is_wrong:
            hints.append("Change the pinned digests only if you know why the file changed.")
        places = " and ".join(cached_path(pin, self._downloads.store) for pin in pins)
        hints.append(
            f"A file fetched by hand goes in a folder named by EXTDEPS_MIRROR, or at {places}."
        )
        kind = ChecksumError if is_wrong else FetchError
        return kind("\n".join(lines), " ".join(dict.fromkeys(hints)))
