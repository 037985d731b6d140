"""Moves spooled contents into their places, and makes the links between them."""

import errno
import os
import shutil
from array import array
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from extdeps.errors import FetchError
from extdeps.fetch import limits
from extdeps.fetch.unpack.members import Kind, Parts
from extdeps.fetch.unpack.spool import Spool

_MOST_HOPS = 40  # as in the kernel
_NO_HARD_LINKS = (errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP, errno.ENOSYS)


class Entry(NamedTuple):
    kind: Kind
    archive: str
    """The name of the file that it came from."""
    content: int = 0
    """A number in the spool. Entries with equal bytes may share one."""
    target: str = ""


def build_tree(entries: Mapping[Parts, Entry], spool: Spool, destination: str) -> None:
    """Checks the whole tree before it makes any of it. Nothing is written through a link."""
    folders = _folders(entries)
    links = {path: entry.target for path, entry in entries.items() if entry.kind is Kind.SYMLINK}
    resolver = _Resolver(links)
    for path, target in links.items():
        if problem := resolver.problem(path):
            raise _refusal(entries[path], f"the link {'/'.join(path)} -> {target} {problem}")

    for folder in folders:
        _make_folder(os.path.join(destination, *folder))
    uses = array("I", [0]) * (1 + max((entry.content for entry in entries.values()), default=0))
    for entry in entries.values():
        uses[entry.content] += bool(entry.content)
    sharers: dict[int, list[Parts]] = {}
    for path, entry in entries.items():
        if uses[entry.content] == 1:
            os.rename(spool.path(entry.content), os.path.join(destination, *path))
        elif entry.content:
            sharers.setdefault(entry.content, []).append(path)
    for content, paths in sharers.items():
        hard = any(entries[path].kind is Kind.HARD_LINK for path in paths)
        _place(spool.path(content), paths, destination, hard)
    for path, target in links.items():
        os.symlink(target, os.path.join(destination, *path))


def _folders(entries: Mapping[Parts, Entry]) -> list[Parts]:
    """Every folder, named or implied, with parents first."""
    folders: set[Parts] = set()
    for path, entry in entries.items():
        folder = path if entry.kind is Kind.FOLDER else path[:-1]
        while folder and folder not in folders:
            if folder in entries and entries[folder].kind is not Kind.FOLDER:
                what = "link" if entries[folder].kind is Kind.SYMLINK else "file"
                raise _refusal(entry, f"{'/'.join(path)} lies under the {what} {'/'.join(folder)}")
            folders.add(folder)
            folder = folder[:-1]
        if len(folders) > limits.MAX_ENTRIES:
            raise _refusal(entry, f"it has more than the limit of {limits.MAX_ENTRIES:,} folders")
    return sorted(folders, key=len)


def _make_folder(path: str) -> None:
    try:
        os.mkdir(path)
    except FileExistsError:
        if os.path.islink(path) or not os.path.isdir(path):
            raise


def _place(content: str, paths: Iterable[Parts], destination: str, hard: bool) -> None:
    # The longest name is the most exact one: libx.so.3.2 rather than libx.so.
    ordered = sorted(paths, key=lambda path: (-len(path[-1]), path))
    original, *others = (os.path.join(destination, *path) for path in ordered)
    os.rename(content, original)
    for other in others:
        if not hard:
            os.symlink(os.path.relpath(original, os.path.dirname(other)), other)
            continue
        try:
            os.link(original, other)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            shutil.copy(original, other)


class _BadLink(Exception):
    pass


class _Resolver:
    """Follows links as the kernel will, and each only once."""

    def __init__(self, links: Mapping[Parts, str]) -> None:
        self._links = links
        self._ends: dict[Parts, Parts] = {}

    def problem(self, link: Parts) -> str:
        try:
            self._follow(link, 0)
        except _BadLink as bad:
            return str(bad)
        return ""

    def _follow(self, link: Parts, hops: int) -> Parts:
        if link in self._ends:
            return self._ends[link]
        target = self._links[link]
        if hops >= _MOST_HOPS:
            raise _BadLink("leads round in a circle")
        if not target:
            raise _BadLink("leads nowhere")
        if target.startswith("/"):
            raise _BadLink("leaves the tree")
        here = link[:-1]
        for part in target.split("/"):
            if part == "..":
                if not here:
                    raise _BadLink("leaves the tree")
                here = here[:-1]
            elif part not in ("", "."):
                here += (part,)
                if here in self._links:
                    here = self._follow(here, hops + 1)
        if len(here) > limits.MAX_PATH_BYTES:
            raise _BadLink("leads nowhere")
        self._ends[link] = here
        return here


def _refusal(entry: Entry, reason: str) -> FetchError:
    return FetchError(
        f"cannot unpack {entry.archive}: {reason}", "Leave it out with 'drop' in the recipe."
    )
