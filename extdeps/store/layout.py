"""The store: buckets of immutable entries, each made in staging and published by rename."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from extdeps.errors import StoreError
from extdeps.store import locks
from extdeps.store.files import list_folder, remove_tree, unique_name

_ABANDONED_AFTER_SECONDS = 24 * 3600

_WRITE_REMEDIES = {
    errno.ENOSPC: "Free space there",
    errno.EDQUOT: "Free space within your quota",
    errno.EROFS: "Install into this store where it is writable",
    errno.EACCES: "Get write access to it",
    errno.EPERM: "Get write access to it",
}


class Store:
    """Each bucket's name ends in its format version."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self.libraries = os.path.join(self.root, "libraries-v1")
        self.builds = os.path.join(self.root, "builds-v1")
        self.kernels = os.path.join(self.root, "kernels-v1")
        self.downloads = os.path.join(self.root, "downloads-v1")
        self.logs = os.path.join(self.root, "logs-v1")
        self.locks = os.path.join(self.root, "locks-v1")
        self.staging_area = os.path.join(self.root, "staging-v1")

    def is_writable(self) -> bool:
        """False only for a store that exists and is closed to us; `writing` reports the rest."""
        return not os.path.isdir(self.root) or os.access(self.root, os.W_OK)

    def libraries_named(self, name: str) -> list[str]:
        """The entry of that name, and those that add their GPU architectures to it."""
        names = (other for other in list_folder(self.libraries) if other.startswith(name))
        return [os.path.join(self.libraries, other) for other in names]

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

    @contextmanager
    def staging(self) -> Iterator[str]:
        """An empty folder, as deep in the store as a library. It is removed unless published."""
        name = f"{os.uname().nodename}.{os.getpid()}.{unique_name()}"
        folder = os.path.join(self.staging_area, name)
        with self.writing():
            os.makedirs(folder)
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
                yield folder
            finally:
                remove_tree(folder)
                os.close(descriptor)

    def publish(self, staged: str, entry: str) -> None:
        """Renames a finished folder into place. Losing a race to an equal one is a success."""
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        try:
            os.rename(staged, entry)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise

    def discard(self, entry: str) -> None:
        """Takes an entry away at once, so that nobody sees part of it."""
        with self.staging() as trash, suppress(FileNotFoundError):
            os.rename(entry, os.path.join(trash, "discarded"))

    def abandoned_staging(self) -> list[str]:
        """Staging folders whose process was killed."""
        folders = (os.path.join(self.staging_area, name) for name in list_folder(self.staging_area))
        return [
            folder for folder in folders if _owner_is_gone(folder) and not locks.is_held(folder)
        ]

    def sweep(self) -> None:
        for folder in self.abandoned_staging():
            remove_tree(folder)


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
