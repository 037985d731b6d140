"""The places that an archive can come from. A new kind of place is one more Source."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from extdeps import events, tasks
from extdeps.credentials import shown_url
from extdeps.fetch.cache import Downloads, cached_path, partial_path, pins_of
from extdeps.fetch.conda import Channel, pinned_channel
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import (
    ExpectedFile,
    MismatchError,
    MissingError,
    SourceError,
    require_network,
)
from extdeps.fetch.pip import PackageFile, fetch_packages
from extdeps.fetch.urls import in_mirror, local_path
from extdeps.forks import cached_property
from extdeps.recipe.schema import Archive, Container
from extdeps.settings import Settings

if TYPE_CHECKING:
    from extdeps.fetch.http import Client

_AT_ONCE = 6


class FileLocation(NamedTuple):
    """A file that a source may have: an archive itself, or the package that it lies inside."""

    pin: ExpectedFile
    location: str


class Source(ABC):
    def __init__(self, downloads: Downloads, settings: Settings, offline: bool) -> None:
        self._downloads, self._settings, self._offline = downloads, settings, offline

    @cached_property
    def _client(self) -> "Client":
        from extdeps.fetch.http import Client

        return self._downloads.cleanup.enter_context(closing(Client(self._settings)))

    @abstractmethod
    def offers(self, archive: Archive) -> list[FileLocation]:
        """In the order to try them."""

    def describe(self, offer: FileLocation) -> str:
        return shown_url(offer.location)

    def fetch(self, offers: Sequence[FileLocation]) -> dict[FileLocation, OpenFile | SourceError]:
        """Each file, checked against its pin, or why it did not come."""

        def attempt(offer: FileLocation) -> OpenFile | SourceError:
            try:
                return self._open(offer, partial(batch.step, size=offer.pin.size))
            except SourceError as error:
                return error

        with events.Batch([offer.pin.size for offer in offers]) as batch:
            results = tasks.run_all([partial(attempt, offer) for offer in offers], _AT_ONCE)
        return dict(zip(offers, results, strict=True))

    def note_missing(self, archive: Archive) -> None:  # noqa: B027
        """Is told of each archive that none of its offers gave."""

    def _open(self, offer: FileLocation, task: events.StartTask) -> OpenFile:
        """Reads a location that is a path or a URL."""
        downloads, pin = self._downloads, offer.pin
        if path := local_path(offer.location):
            return downloads.open_checked(path, pin, task)
        require_network(self._settings, self._offline)
        from extdeps.fetch.download import download  # requests takes long to import

        path = downloads.new_path()
        shared = partial_path(pin, downloads.store)
        download(offer.location, pin, path, self._client, shared, task)
        return downloads.keep(path, pin)


class CacheSource(Source):
    def offers(self, archive: Archive) -> list[FileLocation]:
        offers = (
            FileLocation(pin, cached_path(pin, self._downloads.store)) for pin in pins_of(archive)
        )
        return [offer for offer in offers if os.path.lexists(offer.location)]


class MirrorSource(Source):
    def offers(self, archive: Archive) -> list[FileLocation]:
        mirror = self._settings.mirror
        return [
            FileLocation(pin, in_mirror(mirror, pin.file)) for pin in pins_of(archive) if mirror
        ]

    def note_missing(self, archive: Archive) -> None:
        if self._settings.mirror:
            facts = ExpectedFile.of(archive).describe()
            events.note(f"EXTDEPS_MIRROR has no usable {archive.file} ({facts})")

    def _open(self, offer: FileLocation, task: events.StartTask) -> OpenFile:
        try:
            return super()._open(offer, task)
        except MissingError:
            pin = offer.pin
            raise MissingError(f"the mirror lacks {pin.file} ({pin.describe()})") from None


class PipSource(Source):
    def offers(self, archive: Archive) -> list[FileLocation]:
        files: list[Archive | Container | None] = (
            [] if archive.subdir else [archive, archive.inside]
        )
        return [
            FileLocation(ExpectedFile.of(file), file.package)
            for file in files
            if file and file.package
        ]

    def describe(self, offer: FileLocation) -> str:
        return f"package {offer.location}"

    def fetch(self, offers: Sequence[FileLocation]) -> dict[FileLocation, OpenFile | SourceError]:
        """All in one run of pip, since starting it costs more than a small package does."""
        try:
            require_network(self._settings, self._offline)
        except SourceError as error:
            return dict.fromkeys(offers, error)
        files = [PackageFile(offer.location, offer.pin) for offer in offers]
        results = fetch_packages(files, self._downloads, self._settings)
        return {offer: results[file] for offer, file in zip(offers, files, strict=True)}


class CondaSource(Source):
    def __init__(self, downloads: Downloads, settings: Settings, offline: bool) -> None:
        super().__init__(downloads, settings, offline)
        self._elsewhere: dict[str, str] = {}

    def offers(self, archive: Archive) -> list[FileLocation]:
        place = f"{archive.channel}/{archive.subdir}"
        return [FileLocation(ExpectedFile.of(archive), place)] if archive.subdir else []

    def describe(self, offer: FileLocation) -> str:
        return f"the conda channel {shown_url(offer.location)}"

    def fetch(self, offers: Sequence[FileLocation]) -> dict[FileLocation, OpenFile | SourceError]:
        """Only for a file that is not in the channel's own folder is the index asked."""
        results = super().fetch(offers)
        lost = [
            offer for offer in offers if isinstance(results[offer], MissingError | MismatchError)
        ]
        for offer in lost:
            with suppress(SourceError):
                if offer.pin.file not in self._elsewhere:
                    files = [other.pin.file for other in lost]
                    self._elsewhere |= dict.fromkeys(files, "")
                    self._elsewhere |= self._channel(offer).locate(files, self._downloads.machine)
        moved = [offer for offer in lost if self._url(offer) != self._usual_url(offer)]
        return results | super().fetch(moved)

    def _channel(self, offer: FileLocation) -> Channel:
        name = offer.location.rpartition("/")[0]
        return pinned_channel(name, self._downloads.store, self._settings, self._offline)

    def _usual_url(self, offer: FileLocation) -> str:
        subdir = offer.location.rpartition("/")[2]
        return in_mirror(self._channel(offer).url(), f"{subdir}/{offer.pin.file}")

    def _url(self, offer: FileLocation) -> str:
        return self._elsewhere.get(offer.pin.file) or self._usual_url(offer)

    def _open(self, offer: FileLocation, task: events.StartTask) -> OpenFile:
        return super()._open(offer._replace(location=self._url(offer)), task)


class UrlSource(Source):
    def offers(self, archive: Archive) -> list[FileLocation]:
        return [FileLocation(ExpectedFile.of(archive), url) for url in archive.urls]


SOURCES: tuple[type[Source], ...] = (CacheSource, MirrorSource, PipSource, CondaSource, UrlSource)
"""In the order that they are tried."""
