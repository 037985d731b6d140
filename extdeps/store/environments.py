"""The Python environments that `sync` has attached libraries to, for gc to keep those."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from extdeps.errors import StoreError
from extdeps.store.digests import digest_key
from extdeps.store.files import link_or_copy, list_folder, read_record
from extdeps.store.layout import Store

SYNC_FILE = "synced.json"


class Synced(NamedTuple):
    environment: str
    folder: str
    """In the environment. It holds this record too."""
    libraries: tuple[str, ...]
    """Each one's name and version."""
    uses: tuple[str, ...]
    """Entries, relative to the store."""
    lock: str = ""
    lock_digest: str = ""


def register(folder: str, store: Store) -> None:
    """With a hard link if it can, since that shows an environment to exist after it has moved."""
    if store.is_writable():  # nobody collects in one that is not
        with store.staging() as staged:
            link_or_copy(f"{folder}/{SYNC_FILE}", f"{staged}/{SYNC_FILE}")
            os.makedirs(store.environments, exist_ok=True)
            name = digest_key([folder, os.stat(f"{folder}/{SYNC_FILE}").st_ino])
            os.replace(f"{staged}/{SYNC_FILE}", f"{store.environments}/{name}.json")


def synced_environments(store: Store) -> Iterator[tuple[str, Synced | None]]:
    """Each record's path, with what it says unless its environment is gone or has others now."""
    for path in (f"{store.environments}/{name}" for name in list_folder(store.environments)):
        synced = None
        try:
            if (synced := read_record(Synced, path)) and os.stat(path).st_nlink == 1:
                is_same = read_record(Synced, f"{synced.folder}/{SYNC_FILE}") == synced
                synced = synced if is_same else None
        except (StoreError, FileNotFoundError):
            pass  # another user's, who may still need it
        yield path, synced
