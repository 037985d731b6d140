"""The conda channel in use, and the name that stands for it where no URL may."""

from extdeps.credentials import shown_url, without_credentials
from extdeps.facts import fact
from extdeps.settings import Settings
from extdeps.store.digests import digest_key

DEFAULT = "conda-forge"
PRIVATE = "private:"
"""Starts the name of a channel that can be reached only through its URL."""


def channel_setting(settings: Settings) -> str:
    """A name or a URL."""
    value = settings.location("EXTDEPS_CONDA_CHANNEL") or DEFAULT
    if value.startswith(("/", ".", "~")):
        from pathlib import Path  # a warm load asks for the setting too

        return Path(settings.path("EXTDEPS_CONDA_CHANNEL")).as_uri()
    return value


def address_key(where: str) -> str:
    """Stands for a channel's whole address. A new password or token leaves it as it is."""
    return digest_key(without_credentials(where).rstrip("/"))


def chosen_channel(settings: Settings) -> tuple[str, str]:
    """The address key and the name of the channel that is set, or two empty strings."""
    return _chosen_channel(settings) if settings.is_set("EXTDEPS_CONDA_CHANNEL") else ("", "")


@fact
def _chosen_channel(settings: Settings) -> tuple[str, str]:
    return address_key(where := channel_setting(settings)), channel_name(where)


def channel_name(where: str) -> str:
    shown = shown_url(where)
    if "://" not in where and shown == where:
        return where
    path = shown.partition("://")[2].partition("/")[2] if "://" in where else shown
    last = path.partition("#")[0].strip("/").rpartition("/")[2]
    return last if last == DEFAULT else PRIVATE + (last or "channel")
