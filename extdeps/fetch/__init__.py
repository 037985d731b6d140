"""Pinned archives: getting them, checking them and unpacking them."""

from extdeps.fetch.archives import fetch_archives, fetch_into
from extdeps.fetch.checksums import Measurement, measure
from extdeps.fetch.credentials import without_credentials
from extdeps.fetch.kept import forget_downloads
from extdeps.fetch.unpinned import download_unpinned

__all__ = [
    "Measurement",
    "download_unpinned",
    "fetch_archives",
    "fetch_into",
    "forget_downloads",
    "measure",
    "without_credentials",
]
