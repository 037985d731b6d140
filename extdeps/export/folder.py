"""Export folders: small immutable trees, named by their content, that other builds point at."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress

from extdeps.build.toolchain import INCLUDE
from extdeps.errors import ExportError, StoreError
from extdeps.loading.library import Library, with_needs
from extdeps.prefix.merged import Files, LinkTo, write_files
from extdeps.settings import user_folder
from extdeps.store.digests import digest_key
from extdeps.store.files import inodes
from extdeps.store.layout import Store
from extdeps.store.users import USES_FILE, entry_of

_HEADER = "extdeps/op_abi.h"


class Export:
    """Holds the C interface's header, the record that gc reads, and what `render` gives.

    `render` is told where the folder will lie, and raises ExportError if it cannot lie there.
    """

    def __init__(
        self,
        libraries: Sequence[Library],
        store: Store,
        render: Callable[[str], Files] = lambda folder: {},
    ) -> None:
        self._store, self._render = store, render
        # A copy, since the names of our other headers (common.h, op.h) would shadow a user's.
        with open(os.path.join(INCLUDE, _HEADER), encoding="utf-8") as header:
            self._common = {
                f"include/{_HEADER}": header.read(),
                USES_FILE: json.dumps(entries_used(libraries, store), indent=1) + "\n",
            }

    def publish(self) -> str:
        """Its folder: in the store if that can hold it, or else in a place of the user's own."""
        try:
            return self._publish_in(self._store)
        except StoreError:
            if self._store.is_writable():
                raise
        except ExportError:
            pass
        if cache := user_folder("cache", "extdeps-exports"):
            with suppress(StoreError, ExportError):
                return self._publish_in(Store(cache))
        with self._store.writing():
            self._render(tempfile.gettempdir())  # so that a refusal leaves nothing behind
            return self._publish_in(Store(tempfile.mkdtemp(prefix="extdeps-exports-")))

    def record(self) -> None:
        """Tells gc that the libraries are in use. Nobody collects in a read-only store."""
        if self._store.is_writable():
            _publish(self._store, digest_key(self._common), self._common)

    def _publish_in(self, place: Store) -> str:
        name = digest_key({**self._render(place.exports), **self._common})
        files = {**self._render(os.path.join(place.exports, name)), **self._common}
        if place is not self._store:
            self.record()
        return _publish(place, name, files)


def entries_used(libraries: Sequence[Library], store: Store) -> list[str]:
    # A found copy may lie inside another entry, which is then in use too.
    paths = (path for lib in with_needs(libraries) for path in (lib.entry, lib.root))
    return sorted({entry_of(path, store) for path in paths} - {""})


def _publish(store: Store, name: str, files: Files) -> str:
    folder = os.path.join(store.exports, name)
    if _holds(folder, files):
        return folder
    with store.staging() as staged:
        write_files(staged, files)
        present = inodes([folder])
        store.publish(staged, folder, frozenset() if _holds(folder, files) else present)
    return folder


def _holds(folder: str, files: Files) -> bool:
    try:
        return all(_is_at(os.path.join(folder, name), content) for name, content in files.items())
    except OSError:
        return False


def _is_at(path: str, content: str | LinkTo) -> bool:
    if isinstance(content, LinkTo):
        return os.readlink(path) == content.target
    with open(path, "rb") as file:
        return file.read() == os.fsencode(content)
