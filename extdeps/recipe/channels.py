"""The conda channel in use, and the name that stands for it where no URL may."""

from extdeps.credentials import shown_url
from extdeps.settings import Settings

DEFAULT = "conda-forge"
PRIVATE = "private:"
"""Starts the name of a channel that can be reached only through its URL."""


def channel_setting(settings: Settings) -> str:
    """A name or a URL."""
    value = settings.location("EXTDEPS_CONDA_CHANNEL") or DEFAULT
    if value.startswith(("/", ".", "~")):
        from pathlib import Path

        return Path(settings.path("EXTDEPS_CONDA_CHANNEL")).as_uri()
    return value


def channel_name(where: str) -> str:
    shown = shown_url(where)
    if "://" not in where and shown == where:
        return where
    path = shown.partition("://")[2].partition("/")[2] if "://" in where else shown
    last = path.partition("#")[0].strip("/").rpartition("/")[2]
    return last if last == DEFAULT else PRIVATE + (last or "channel")
