"""A member of an archive, whatever its format, and the limits on what an archive may hold."""

import enum
import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAX_BYTES = 20 << 30
MAX_ENTRIES = 200_000
MAX_PATH_BYTES = 1024

Parts = tuple[str, ...]
"""A relative path, split at its slashes."""

_LONGEST_NAME = 255


class ArchiveError(Exception):
    """Why an archive cannot be unpacked, as words that follow its name; and what to do."""

    def __init__(self, reason: str, hint: str = "Pin another archive in the recipe.") -> None:
        super().__init__(reason)
        self.hint = hint


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise ArchiveError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")


def check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise ArchiveError(f"it holds more than the limit of {MAX_ENTRIES:,} entries")


class MemberKind(enum.Enum):
    FILE = enum.auto()
    FOLDER = enum.auto()
    SYMLINK = enum.auto()
    HARD_LINK = enum.auto()
    SPECIAL = enum.auto()


def _no_bytes() -> Iterator[bytes]:
    return iter(())


class Member(NamedTuple):
    name: str
    kind: MemberKind
    size: int = 0
    executable: bool = False
    target: str = ""
    """Of a link."""
    chunks: Callable[[], Iterator[bytes]] = _no_bytes
    """The content, which can be read only until the next member is."""
    modified: float | None = None


def split_name(name: str) -> Parts:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts:
        raise ArchiveError(f"the path {name[:200]!r} leaves the tree")
    check_length(name)
    return (*map(sys.intern, parts[:-1]), *parts[-1:])  # a folder's name is held once


def check_length(path: str) -> None:
    """Refuses a path that no file system would take, so that the store is not blamed for it."""
    try:
        encoded = os.fsencode(path)
    except UnicodeError:
        raise ArchiveError(
            f"the path {path[:200]!a} cannot be written in this locale", "Set LANG=C.UTF-8."
        ) from None
    if b"\0" in encoded:
        raise ArchiveError(f"the path {path[:200]!r} holds a null character")
    if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > _LONGEST_NAME:
        raise ArchiveError(
            f"the path {path[:60]!r}... is past the limit of {MAX_PATH_BYTES} bytes, "
            f"or {_LONGEST_NAME} for one name"
        )


def damaged(cause: object) -> ArchiveError:
    return ArchiveError(f"it is damaged: {cause}")
