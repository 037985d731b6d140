"""File operations that leave nothing half-done."""

import errno
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from extdeps import facts, records
from extdeps.errors import StoreError

Record = TypeVar("Record")

_READ_REMEDIES = {
    errno.EACCES: "Get read access to it: its owner's umask may have kept others out",
    errno.ESTALE: "It was replaced from another machine, or its mount is stale. Try again",
    errno.EIO: "Check its file system",
}


def unique_name() -> str:
    return os.urandom(6).hex()


def write_atomically(path: str, content: str | bytes) -> None:
    """Replaces the file at `path`, so that readers see all of the old one or all of the new."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    temporary = f"{path}.{unique_name()}.tmp"
    try:
        with open(temporary, "xb") as file:
            with suppress(OSError):
                old = os.stat(path)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                os.fchown(file.fileno(), old.st_uid, old.st_gid)  # as root does in a container
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def write_record(path: str, record: object) -> None:
    write_atomically(path, json.dumps(records.encode(record), indent=1) + "\n")


def read_record(kind: type[Record], path: str, unnoticed: bool = False) -> Record | None:
    """A record that we wrote, or None if it is missing or damaged."""
    facts.note_content(path)
    for is_last_try in (False, True):  # on NFS, another machine may have just replaced it
        try:
            with open(path, "rb", opener=facts.open_unnoticed if unnoticed else None) as file:
                return records.decode(kind, json.load(file), tolerant=True)
        except (
            FileNotFoundError,
            IsADirectoryError,
            NotADirectoryError,
            ValueError,
            RecursionError,
        ):
            break
        except OSError as error:
            if is_last_try:  # what cannot be read now may be sound, so it is not to be replaced
                raise unreadable(error, path) from error
    return None


def unreadable(error: OSError, otherwise: str) -> StoreError:
    """`otherwise` names what was being read, if the error does not."""
    remedy = _READ_REMEDIES.get(error.errno or 0, "Try again")
    return StoreError(
        f"cannot read {error.filename or otherwise}: {error.strerror or error}",
        f"{remedy}. If it is in the store, EXTDEPS_HOME can name another.",
    )


def inodes(paths: Iterable[str]) -> frozenset[int]:
    """What tells these files or folders from any that take their names later."""
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add(os.lstat(path).st_ino)
    return frozenset(found)


def list_folder(folder: str) -> list[str]:
    """The sorted names in a folder that may not exist."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def list_bucket(folder: str) -> list[str]:
    """Like `list_folder`, where one that cannot be read must not pass for an empty one."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unreadable(error, folder) from error


def files_under(root: str) -> Iterator[str]:
    """The files and links in a tree. A folder that cannot be read is not passed over."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, folders, files in os.walk(root, onerror=refuse):
        yield from (os.path.join(folder, name) for name in files)
        yield from filter(os.path.islink, (os.path.join(folder, name) for name in folders))


def link_or_copy(source: str, target: str) -> None:
    """Gives a file or a symbolic link a second name, which shares its space if it can."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        import shutil

        shutil.copy2(source, target, follow_symlinks=False)


def remove_tree(path: str) -> None:
    """Removes what it can: what stays is unreachable, and is swept later."""
    import shutil

    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.unlink(path)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def tree_size(path: str) -> int:
    """The bytes in a file, or in all the files of a folder. Hard links count for their shares."""
    size = 0.0
    pending = [path]
    while pending:
        current = pending.pop()
        with suppress(OSError):
            status = os.lstat(current)
            if stat.S_ISDIR(status.st_mode):
                pending += [os.path.join(current, name) for name in os.listdir(current)]
            else:
                size += status.st_size / max(status.st_nlink, 1)
    return round(size)
