"""File operations that leave nothing half-done."""

import json
import os
from contextlib import suppress
from typing import TypeVar

from extdeps import records

Record = TypeVar("Record")


def unique_name() -> str:
    return os.urandom(6).hex()


def write_atomically(path: str, text: str) -> None:
    """Replaces the file at `path`, so that readers see all of the old text or all of the new."""
    temporary = f"{path}.{unique_name()}.tmp"
    try:
        with open(temporary, "x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def write_record(path: str, record: object) -> None:
    write_atomically(path, json.dumps(records.encode(record), indent=1) + "\n")


def read_record(kind: type[Record], path: str) -> Record | None:
    """A record that we wrote, or None if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            return records.decode(kind, json.load(file))
    except (OSError, ValueError, RecursionError):
        return None


def list_folder(folder: str) -> list[str]:
    """The sorted names in a folder that may not exist."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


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
    """The bytes in a file, or in all the files of a folder. Links are not followed."""
    try:
        if os.path.islink(path) or not os.path.isdir(path):
            return os.lstat(path).st_size
        return sum(tree_size(os.path.join(path, name)) for name in os.listdir(path))
    except OSError:
        return 0
