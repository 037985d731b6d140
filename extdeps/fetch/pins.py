"""What a recipe says of a file, and why a source did not give that file."""

import os
from typing import NamedTuple

from extdeps.recipe.schema import Archive, Container
from extdeps.settings import Settings

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "PIP_CERT")
SOCKS_HINT = "A SOCKS proxy needs PySocks: run `pip install pysocks` beside extdeps."


class ExpectedFile(NamedTuple):
    file: str
    size: int | None = None
    md5: str = ""
    sha256: str = ""

    @classmethod
    def of(cls, pinned: Archive | Container) -> "ExpectedFile":
        return cls(pinned.file, pinned.size, pinned.md5, pinned.sha256)

    @property
    def digest(self) -> str:
        return self.sha256 or self.md5

    def describe(self) -> str:
        return describe_file(self.size, self.md5, self.sha256)


def describe_file(size: int | None, md5: str, sha256: str) -> str:
    facts = (
        "" if size is None else f"{size} bytes",
        md5 and f"MD5 {md5}",
        sha256 and f"SHA-256 {sha256}",
    )
    return ", ".join(filter(None, facts))


class SourceError(Exception):
    """Why one source did not give a file. The search goes on to the next."""

    def __init__(self, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.hint = hint


class MissingError(SourceError):
    """The source does not have the file."""


class UnsolvableError(SourceError):
    """The index has no set of packages that fits what was asked for."""


class MismatchError(SourceError):
    """The source gave something other than the pinned file."""


def too_long(length: int, pin: ExpectedFile) -> MismatchError:
    return MismatchError(f"it has at least {length} bytes, more than the pinned size of {pin.size}")


def require_network(settings: Settings, offline: bool) -> None:
    mirror = "fill a mirror folder elsewhere with 'extdeps fetch'."
    if settings.offline:
        raise SourceError(
            "not tried, as EXTDEPS_OFFLINE is set", f"Unset EXTDEPS_OFFLINE, or {mirror}"
        )
    if offline:
        raise SourceError(
            "not tried, as offline was asked for",
            f"Leave out offline=True or --offline, or {mirror}",
        )


def download_timeout(settings: Settings) -> int:
    return settings.number("EXTDEPS_DOWNLOAD_TIMEOUT", 30)


def authorities(settings: Settings) -> tuple[str, str]:
    """The variable that names the trusted CAs, and its file or folder; or two empty strings."""
    for name in _CA_VARIABLES:
        if path := settings.path(name):
            if not os.path.exists(path):
                raise SourceError(f"{name} names {path}, which does not exist", f"Correct {name}.")
            return name, path
    return "", ""
