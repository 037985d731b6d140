"""Moving unpacked files into their places, once their names and links are known to be safe."""

import filecmp
import os
from collections.abc import Mapping
from typing import NamedTuple

from extdeps.errors import FetchError
from extdeps.fetch.unpack.members import MAX_ENTRIES, MAX_PATH_BYTES, MemberKind, Parts
from extdeps.recipe.schema import Archive

LARGE = 1 << 20
"""From this size, an archive's identical files become links. A wheel cannot hold any itself."""
_MOST_HOPS = 40  # as in the kernel


class Node(NamedTuple):
    kind: MemberKind
    archive: Archive
    source: str
    """Where a file was written, a link's target, or why a special member is refused."""


def build_tree(nodes: Mapping[Parts, Node], destination: str, links_copies: bool) -> None:
    """Checks the whole tree before it makes any of it. Nothing is written through a link."""
    folders = _folders(nodes)
    links = {path: node.source for path, node in nodes.items() if node.kind is MemberKind.SYMLINK}
    follower = _LinkFollower(links)
    for path, target in links.items():
        if problem := follower.problem(path):
            raise _refusal(nodes[path], f"the link {'/'.join(path)} -> {target} {problem}")
    for folder in folders:
        os.mkdir(os.path.join(destination, *folder))
    alike: dict[object, list[str]] = {}
    for path, node in nodes.items():
        if node.kind is MemberKind.FILE:
            os.rename(node.source, placed := os.path.join(destination, *path))
            if (status := os.stat(placed)).st_size >= LARGE and status.st_nlink == 1:
                alike.setdefault((node.archive, status.st_size, status.st_mode), []).append(placed)
    for paths in alike.values() if links_copies else ():
        _link_copies(paths)
    for path, target in links.items():
        os.symlink(target, os.path.join(destination, *path))


def _link_copies(paths: list[str]) -> None:
    # The longest name is the most exact one: libx.so.3.2 rather than libx.so.
    original, *others = sorted(paths, key=lambda path: (-len(os.path.basename(path)), path))
    for other in others:
        if filecmp.cmp(original, other, shallow=False):
            os.unlink(other)
            os.symlink(os.path.relpath(original, os.path.dirname(other)), other)


def _folders(nodes: Mapping[Parts, Node]) -> list[Parts]:
    """Every folder, named or implied, with parents first."""
    folders: set[Parts] = set()
    for path, node in nodes.items():
        folder = path if node.kind is MemberKind.FOLDER else path[:-1]
        while folder and folder not in folders:
            if folder in nodes and nodes[folder].kind is not MemberKind.FOLDER:
                what = "link" if nodes[folder].kind is MemberKind.SYMLINK else "file"
                raise _refusal(node, f"{'/'.join(path)} lies under the {what} {'/'.join(folder)}")
            folders.add(folder)
            folder = folder[:-1]
        if len(folders) > MAX_ENTRIES:
            raise _refusal(node, f"it has more than the limit of {MAX_ENTRIES:,} folders")
    return sorted(folders, key=len)


class _BadLink(Exception):
    pass


class _LinkFollower:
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
        if len(here) > MAX_PATH_BYTES:
            raise _BadLink("leads nowhere")
        self._ends[link] = here
        return here


def _refusal(node: Node, reason: str) -> FetchError:
    hint = "Leave it out with 'drop' in the recipe."
    if node.archive.is_whole_package:
        hint = "Ask for another version. If two packages clash, install them in separate commands."
    return FetchError(f"cannot unpack {node.archive.file}: {reason}", hint)
