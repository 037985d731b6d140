"""The store: buckets of immutable entries, each made in staging and published by rename."""

import atexit
import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from extdeps import events, facts
from extdeps.errors import StoreError
from extdeps.platform import locks
from extdeps.platform.swap import swap
from extdeps.settings import EXPORTS, LOADS, Settings, added_bases
from extdeps.store.files import inodes, is_inside, list_folder, remove_tree, unique_name

PREBUILT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "prebuilt")
"""The base store in the wheel that `make wheel` builds."""

_ABANDONED_AFTER_SECONDS = 24 * 3600

_WRITE_REMEDIES = {
    errno.ENOSPC: "Free space there",
    errno.EDQUOT: "Free space within your quota",
    errno.EROFS: "Install into this store where it is writable",
    errno.EACCES: "Get write access to it",
    errno.EPERM: "Get write access to it",
}

_staged: dict[str, tuple[int, threading.Thread]] = {}
"""The staging folders that have not been removed, each with its process and thread."""


@atexit.register
def _remove_staged() -> None:
    """Ctrl-C can come where no `finally` follows. A thread that still runs may be publishing."""
    for folder, (process, thread) in list(_staged.items()):
        is_over = thread is threading.main_thread() or not thread.is_alive()
        if process == os.getpid() and is_over:
            remove_tree(folder)


class Store:
    """Each bucket's name ends in its format version."""

    def __init__(self, root: str, bases: Sequence[str] = ()) -> None:
        self.root = facts.real_path(root)
        others = (path for path in dict.fromkeys(map(facts.real_path, bases)) if path != self.root)
        self.bases = [Store(path) for path in others if _can_serve(path)]
        """They are only read. What they hold is used where it lies."""
        self.layers = [self, *self.bases]
        self.libraries = os.path.join(self.root, "libraries-v2")
        self.library_buckets = self.libraries, os.path.join(self.root, "libraries-v1")
        """An entry of an earlier release stays where it is, since programs hold its path."""
        self.prefixes = os.path.join(self.root, "prefixes-v1")
        self.solutions = os.path.join(self.root, "solutions-v1")
        self.loads = os.path.join(self.root, LOADS)
        self.builds = os.path.join(self.root, "builds-v1")
        self.kernels = os.path.join(self.root, "kernels-v1")
        self.exports = os.path.join(self.root, EXPORTS)
        self.environments = os.path.join(self.root, "environments-v1")
        self.downloads = os.path.join(self.root, "downloads-v1")
        self.logs = os.path.join(self.root, "logs-v1")
        self.locks = os.path.join(self.root, "locks-v1")
        self.staging_area = os.path.join(self.root, "staging-v1")
        self.library_layers = [
            self,
            *(base for base in self.bases if any(map(facts.is_folder, base.library_buckets))),
        ]

    def layer_of(self, path: str) -> "Store | None":
        holding = (layer for layer in self.layers if is_inside(path, layer.root))
        return max(holding, key=lambda layer: len(layer.root), default=None)

    def base_of(self, path: str) -> str | None:
        """The root of the base store that it lies in."""
        layer = self.layer_of(path) if self.bases else None
        return layer.root if layer and layer is not self else None

    def is_in_base(self, path: str) -> bool:
        return self.base_of(path) is not None

    def name_of(self, path: str) -> str:
        """What it is called in any layer."""
        return os.path.relpath(path, (self.layer_of(path) or self).root)

    def locate(self, name: str) -> str:
        """The path for such a name, in the first layer that has it."""
        paths = [f"{layer.root}/{name}" for layer in self.layers]
        return next(filter(facts.exists, paths), paths[0]) if self.bases else paths[0]

    def is_writable(self) -> bool:
        """False only for a store that exists and is closed to us; `writing` reports the rest."""
        return not facts.is_closed(self.root)

    def library(self, name: str) -> str:
        """Where the entry of that name is, in any layer, or else where it would go."""
        paths = [layer.own_library(name) for layer in self.library_layers]
        return next(filter(facts.exists, paths), paths[0])

    def own_library(self, name: str) -> str:
        paths = [os.path.join(bucket, name) for bucket in self.library_buckets]
        return next(filter(facts.exists, paths), paths[0])

    def libraries_named(self, start: str) -> list[str]:
        """The entries whose names begin so. A source build adds its conditions to its name."""
        buckets = (bucket for layer in self.library_layers for bucket in layer.library_buckets)
        return [f"{bucket}/{name}" for bucket in buckets for name in facts.names_in(bucket, start)]

    def lock(self, name: str, activity: str) -> AbstractContextManager[None]:
        return locks.exclusive(os.path.join(self.locks, name), activity)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Reports a failure of the file system as a StoreError."""
        try:
            yield
        except OSError as error:
            remedy = _WRITE_REMEDIES.get(error.errno or 0, "Check that folder and try again")
            raise StoreError(
                f"cannot write to the store {self.root}, on the file system mounted at "
                f"{_mount_point(self.root)}: {error}",
                f"{remedy}, or set EXTDEPS_HOME to another folder.",
            ) from error

    def require_executable(self) -> None:
        if os.statvfs(self.root).f_flag & os.ST_NOEXEC:
            raise StoreError(
                f"nothing can run from the store {self.root}: the file system at "
                f"{_mount_point(self.root)} is mounted noexec",
                "Set EXTDEPS_HOME to a folder on another.",
            )

    @contextmanager
    def staging(self, padding: int = 0) -> Iterator[str]:
        """An empty folder, as deep in the store as a library. It is removed unless published."""
        folder = self._staging_path() + "_" * padding
        self.remove_old_index()
        with self.writing():
            descriptor = -1
            try:
                _staged[folder] = os.getpid(), threading.current_thread()
                os.makedirs(folder)
                descriptor = os.open(folder, os.O_RDONLY)
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
                yield folder
            finally:
                remove_tree(folder)
                _staged.pop(folder, None)
                if descriptor >= 0:
                    os.close(descriptor)

    def _staging_path(self) -> str:
        name = f"{os.uname().nodename}.{os.getpid()}.{unique_name()}"
        return os.path.join(self.staging_area, name)

    def publish(
        self,
        staged: str,
        entry: str,
        outdated: frozenset[int] = frozenset(),
        keep_old: bool = False,
    ) -> None:
        """Renames a finished folder into place. Losing a race to an equal one is a success.

        An entry is replaced only if its inode is among the `outdated`: any other is the fresh work
        of a process that no lock kept out. With `keep_old`, it stays in staging until a sweep.
        """
        if outdated and outdated & inodes([entry]) and (aside := self._replace(staged, entry)):
            if not keep_old:
                remove_tree(aside)
            return
        for tries_left in reversed(range(10)):  # gc may take away its folder while that is empty
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(entry))
            try:
                os.rename(staged, entry)
            except OSError as error:
                if error.errno == errno.ENOENT and tries_left:
                    continue
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
            return

    def _replace(self, staged: str, entry: str) -> str:
        aside = self._staging_path()
        # By this name, /proc goes on telling whose files a process has loaded.
        old = os.path.join(aside, os.path.relpath(entry, self.root))
        try:
            os.makedirs(os.path.dirname(old))
            swap(staged, entry, old)
        except BaseException as error:
            remove_tree(aside)
            if getattr(error, "errno", 0) not in (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY):
                raise
            return ""
        with suppress(OSError):  # after an exchange, that is where the old one is
            os.rename(staged, old)
        return aside

    def set_aside(self, entry: str) -> str:
        """Moves an entry into staging, for the caller to delete. A full disk allows that too."""
        os.makedirs(self.staging_area, exist_ok=True)
        os.rename(entry, aside := self._staging_path())
        return aside

    def discard(self, entry: str) -> None:
        """Takes an entry away at once, so that nobody sees part of it."""
        with self.writing(), suppress(FileNotFoundError):
            remove_tree(self.set_aside(entry))

    def abandoned_staging(self) -> list[str]:
        """Staging folders whose process was killed."""
        folders = (os.path.join(self.staging_area, name) for name in list_folder(self.staging_area))
        return [
            folder for folder in folders if _owner_is_gone(folder) and not locks.is_held(folder)
        ]

    def sweep(self) -> None:
        for folder in self.abandoned_staging():
            remove_tree(folder)

    def remove_old_index(self) -> None:
        """Deletes the conda index that 0.1.0 cached, in which it left channels' passwords."""
        if facts.exists(folder := os.path.join(self.downloads, "conda-index")):
            facts.before_work()
            with locks.attempt(os.path.join(self.locks, "download-conda-index")) as is_free:
                if is_free:
                    remove_tree(folder)


def open_store(settings: Settings, near: str = "") -> Store:
    """The user's store, over its bases. Those in the folder `near` come first among them."""
    bases = [*settings.paths("EXTDEPS_BASE_STORES"), *added_bases]
    bases.sort(key=lambda base: not (near and is_inside(base, near)))
    return Store(settings.home, [*bases, *filter(facts.is_folder, [PREBUILT])])


def is_of_format_1(entry: str) -> bool:
    return os.path.dirname(entry).endswith("-v1")


def _can_serve(base: str) -> bool:
    if problem := facts.why_nothing_runs(base):
        events.detail(f"Passing over the base store {base}: {problem}")
    return not problem


def _owner_is_gone(folder: str) -> bool:
    # Asked as well as the lock, since on some file systems locks do nothing.
    host, _, process = os.path.basename(folder).rpartition(".")[0].rpartition(".")
    if host == os.uname().nodename and not os.path.exists(f"/proc/{process}"):
        return True
    try:
        return time.time() - os.stat(folder).st_mtime > _ABANDONED_AFTER_SECONDS
    except OSError:
        return False


def _mount_point(path: str) -> str:
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
