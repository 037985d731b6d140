"""Unpacking archives side by side, and merging them into one tree.

Files are first written under numbers, in a folder of their own. So no name from an archive is used
before the whole tree has been checked.
"""

import errno
import filecmp
import os
import shutil
import threading
from collections import deque
from collections.abc import Container, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.errors import FetchError
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import SourceError
from extdeps.fetch.unpack.formats import is_zip, read_members
from extdeps.fetch.unpack.members import (
    ArchiveError,
    Member,
    MemberKind,
    Parts,
    check_bytes,
    check_length,
    split_name,
)
from extdeps.fetch.unpack.selection import select
from extdeps.fetch.unpack.tree import Node, build_tree
from extdeps.recipe.schema import Archive
from extdeps.store.files import files_under, link_or_copy, remove_tree, unique_name

_MOST_THREADS = 8
_WORTH_A_THREAD = 16 << 20
_CHUNKS_AHEAD = 4
_BUFFER = 4096  # given, or Python would ask of each file whether it is a terminal


class Unpacked(NamedTuple):
    files: dict[Archive, list[str]]
    """Of each whole package."""
    clashes: dict[str, tuple[Archive, Archive]]
    """Each path at which two whole packages differ, with the one that lost and the one that won."""


def unpack(
    archives: Sequence[tuple[Archive, OpenFile | str]], destination: str, links_copies: bool = True
) -> Unpacked:
    """Where two archives have the same path, the later one wins.

    A string is a folder that holds an archive's files already. They are moved.
    """
    unpacked = Unpacked({}, {})
    if not archives:
        return unpacked
    what = f"{len(archives)} files" if archives[1:] else archives[0][0].file
    with events.task(f"Unpacking {what}") as progress:
        os.makedirs(folder := os.path.join(destination, f".unpacking-{unique_name()}"))
        try:
            writer = _Writer(folder, progress, len(archives))
            # The largest first, so that no thread is left to work alone at the end.
            order = sorted(range(len(archives)), key=lambda at: -(archives[at][0].size or 0))
            steps = [partial(writer.read_tree, *archives[at]) for at in order]
            # Over conda's many small files, more threads would only take turns at the GIL.
            is_conda = any(archive.subdir for archive, _ in archives)
            threads = min(
                _MOST_THREADS, len(os.sched_getaffinity(0)) if is_conda else _MOST_THREADS
            )
            trees = dict(zip(order, tasks.run_all(steps, threads), strict=True))
            merged: dict[Parts, Node] = {}
            for at, (archive, _) in enumerate(archives):
                tree = trees[at]
                if archive.is_whole_package:
                    _note_package(archive, tree, merged, unpacked)
                merged.update(tree)
                tree.clear()  # it can be long
            build_tree(merged, destination, links_copies)
        finally:
            remove_tree(folder)
    return unpacked


def _note_package(
    archive: Archive, tree: dict[Parts, Node], earlier: dict[Parts, Node], unpacked: Unpacked
) -> None:
    names = unpacked.files[archive] = []
    for path, node in tree.items():
        if node.kind is not MemberKind.FOLDER:
            names.append("/".join(path))
            if (other := earlier.get(path)) and other.kind is not MemberKind.FOLDER:
                are_files = node.kind is other.kind is MemberKind.FILE
                is_same = are_files and filecmp.cmp(node.source, other.source, shallow=False)
                if not (is_same or node.source == other.source):
                    unpacked.clashes[names[-1]] = other.archive, archive


class _Writer:
    """Writes members under numbers, and fails early if the disk cannot hold them."""

    def __init__(self, folder: str, progress: events.OnProgress, archives: int) -> None:
        self._folder, self._progress, self._archives = folder, progress, archives
        self._lock = threading.Lock()
        self._count = self._promised = self._written = self._finished = 0
        usage = shutil.disk_usage(folder)
        self._free = usage.free if usage.total else None  # some FUSE mounts report no size

    def read_tree(self, archive: Archive, source: OpenFile | str) -> dict[Parts, Node]:
        self._advance()
        tree = _read_tree(archive, source, self)
        self._advance(finished=1)
        return tree

    def _advance(self, written: int = 0, finished: int = 0) -> None:
        with self._lock:
            self._written += written
            self._finished += finished
            if self._archives == 1:
                self._progress(self._written, self._promised)
            else:  # those that are not open yet have promised nothing
                self._progress(self._written, None, (self._finished, self._archives))

    def reserve(self, size: int, archive: Archive) -> None:
        with self._lock:
            self._promised += size
            if self._free is not None and self._promised > self._free:
                raise OSError(
                    errno.ENOSPC,
                    f"unpacking {archive.file} needs at least {self._promised} bytes, "
                    f"and only {self._free} are free",
                )

    def new_path(self) -> str:
        with self._lock:
            self._count += 1
            return f"{self._folder}/{self._count}"

    def write(self, member: Member) -> str:
        path = self.new_path()
        # The kernel applies the umask. Other bits are not kept: a mode of 0 is of no use.
        mode = 0o777 if member.executable else 0o666
        with (
            closing(_read(member)) as chunks,
            open(path, "xb", _BUFFER, opener=partial(os.open, mode=mode)) as file,
        ):
            for chunk in chunks:
                tasks.checkpoint()
                file.write(chunk)
                self._advance(len(chunk))
        return path


def _read(member: Member) -> Generator[bytes, None, None]:
    chunks = member.chunks()
    if member.size < _WORTH_A_THREAD:
        yield from chunks
        return
    # Finding pages for a large file takes the kernel as long as inflating it takes us.
    with ThreadPoolExecutor(1, "extdeps-fetch") as reader:
        coming = deque(reader.submit(next, chunks, b"") for _ in range(_CHUNKS_AHEAD))
        while chunk := coming.popleft().result():
            coming.append(reader.submit(next, chunks, b""))
            yield chunk


def _read_tree(archive: Archive, source: OpenFile | str, writer: _Writer) -> dict[Parts, Node]:
    if isinstance(source, str):
        paths = files_under(source)
        return {split_name(path[len(source) + 1 :]): _node_of(path, archive) for path in paths}
    try:
        is_listed = is_zip(source) and not archive.subdir
        wanted = _wanted_in_zip(archive, source, writer) if is_listed else None
        names, nodes = _read_members(archive, source, writer, wanted)
        # Of two members with one name, the last wins.
        chosen = select(names, [node.kind for node in nodes], archive)
        tree = {path: nodes[index] for path, index in chosen}
        for node in tree.values():
            if node.kind is MemberKind.SPECIAL:
                raise ArchiveError(node.source, "Leave it out with 'drop' in the recipe.")
    except (ArchiveError, SourceError) as error:
        hint = error.hint or "Try again."
        raise FetchError(f"cannot unpack {archive.file}: {error}", hint) from None
    return tree


def _node_of(path: str, archive: Archive) -> Node:
    if os.path.islink(path):
        return Node(MemberKind.SYMLINK, archive, os.readlink(path))
    return Node(MemberKind.FILE, archive, path)


def _wanted_in_zip(archive: Archive, file: OpenFile, writer: _Writer) -> Container[int]:
    """A zip lists its members, so only those that are kept need be written."""
    names, kinds, sizes = [], [], []
    for member in read_members(file):
        names.append(split_name(member.name))
        kinds.append(member.kind)
        sizes.append(member.size)
    wanted = {index for _, index in select(names, kinds, archive)}
    check_bytes(size := sum(sizes[index] for index in wanted))
    writer.reserve(size, archive)
    return wanted


def _read_members(
    archive: Archive, file: OpenFile, writer: _Writer, wanted: Container[int] | None
) -> tuple[list[Parts], list[Node]]:
    """Without `wanted`, every file is written, since a tar's root is known only at its end."""
    names: list[Parts] = []
    nodes: list[Node] = []
    by_name: dict[Parts, Node] = {}  # filled only for hard links, since it can be long
    listed = 0
    for index, member in enumerate(read_members(file, bool(archive.subdir))):
        tasks.checkpoint()
        name, node = split_name(member.name), Node(member.kind, archive, member.target)
        check_length(member.target)
        if member.kind is MemberKind.FILE and (wanted is None or index in wanted):
            writer.reserve(member.size if wanted is None else 0, archive)
            node = node._replace(source=writer.write(member))
            if archive.subdir and member.modified is not None:
                # Guile and Python go by these to know that a compiled file is fresh.
                with suppress(OverflowError, ValueError):
                    os.utime(node.source, (member.modified, member.modified))
        elif member.kind is MemberKind.SPECIAL:
            node = node._replace(source=f"{member.name} is a device, a pipe or a socket")
        elif member.kind is MemberKind.HARD_LINK:
            by_name.update(zip(names[listed:], nodes[listed:], strict=True))
            listed = index
            flaw = f"{member.name} is a hard link to {member.target}, which is no file in it"
            node = by_name.get(split_name(member.target), Node(MemberKind.SPECIAL, archive, flaw))
            if node.kind is MemberKind.FILE:
                link_or_copy(node.source, second_name := writer.new_path())
                node = node._replace(source=second_name)
        names.append(name)
        nodes.append(node)
    return names, nodes
