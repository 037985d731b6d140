"""One archive into the spool, with each large content written once."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest

from isal import isal_zlib

from extdeps.fetch import limits
from extdeps.fetch.handles import Handle
from extdeps.fetch.unpack.formats import read_members
from extdeps.fetch.unpack.members import Kind, Member, Parts, check_length, split_name
from extdeps.fetch.unpack.selection import select
from extdeps.fetch.unpack.spool import Spool
from extdeps.fetch.unpack.tree import Entry
from extdeps.recipe.schema import Archive

LARGE = 1 << 20
"""From this size, a member gets a thread of its own, and its copies become links."""

Job = Callable[[], None]


class Extraction:
    def __init__(self, archive: Archive, spool: Spool, checkpoint: Callable[[], None]) -> None:
        self._archive = archive
        self._spool = spool
        self._checkpoint = checkpoint
        self._members: list[Member] = []
        self._contents: dict[int, str] = {}  # spool paths, by member index
        self._first_alike: dict[tuple[int, ...], int] = {}

    def plan(self, handle: Handle) -> tuple[dict[Parts, Entry], list[Job]]:
        """The archive's part of the tree, and the jobs that will finish writing its contents."""
        self._read(handle)
        wanted = dict(select(self._members, self._archive))  # of two with one name, the last wins
        jobs = self._plan_writes(list(wanted.values()))
        return {path: self._entry(index) for path, index in wanted.items()}, jobs

    def _read(self, handle: Handle) -> None:
        """Lists the members. A tar's are written as they pass, since its root is known last."""
        contents_by_name: dict[Parts, str] = {}
        for index, member in enumerate(read_members(handle)):
            self._checkpoint()
            name = split_name(member.name)
            check_length(member.target)
            if member.kind is Kind.FILE and not member.stored:
                self._contents[index] = contents_by_name[name] = self._write_now(index, member)
            elif member.kind is Kind.HARD_LINK:
                content = contents_by_name.get(split_name(member.target), "")
                self._contents[index] = contents_by_name[name] = content
            self._members.append(member if member.stored else member.without_content())

    def _write_now(self, index: int, member: Member) -> str:
        self._spool.reserve(member.size, self._archive.file)
        path = self._spool.new_path()
        crc = 0

        def chunks() -> Iterator[bytes]:
            nonlocal crc
            for chunk in member.chunks():
                crc = isal_zlib.crc32(chunk, crc)
                yield chunk

        self._spool.write(path, member, chunks())
        if member.size >= LARGE:
            first = self._first_alike.setdefault((member.size, member.executable, crc), index)
            if first != index and self._equal(_file(path), _file(self._contents[first])):
                os.unlink(path)
                return self._contents[first]
        return path

    def _plan_writes(self, wanted: list[int]) -> list[Job]:
        unwritten = [index for index in wanted if self._members[index].stored]
        limits.check_bytes(sum(self._members[index].size for index in unwritten))
        large: list[int] = []
        small: list[int] = []
        for index in unwritten:
            twin = self._twin(index)
            if twin is None:
                self._contents[index] = self._spool.new_path()
                (large if self._members[index].size >= LARGE else small).append(index)
            else:
                self._contents[index] = self._contents[twin]
        size = sum(self._members[index].size for index in large + small)
        self._spool.reserve(size, self._archive.file)
        large.sort(key=lambda index: -self._members[index].size)  # the longest job starts first
        return [partial(self._write, batch) for batch in (*([index] for index in large), small)]

    def _twin(self, index: int) -> int | None:
        """An earlier zip member with the same content."""
        member = self._members[index]
        if member.size < LARGE:
            return None
        key = (member.size, member.executable, *member.signature)
        first = self._first_alike.setdefault(key, index)
        earlier = self._members[first]
        assert member.stored and earlier.stored
        return first if first != index and self._equal(member.stored(), earlier.stored()) else None

    def _equal(self, one: Iterator[bytes], other: Iterator[bytes]) -> bool:
        for left, right in zip_longest(one, other):
            self._checkpoint()
            if left != right:
                return False
        return True

    def _write(self, batch: list[int]) -> None:
        for index in batch:
            self._checkpoint()
            member = self._members[index]
            self._spool.write(self._contents[index], member, member.chunks())

    def _entry(self, index: int) -> Entry:
        member = self._members[index]
        content = self._contents.get(index, "")
        hint = "Leave it out with 'drop' in the recipe."
        if member.kind is Kind.SPECIAL:
            raise limits.Refused(f"{member.name} is a device, a pipe or a socket", hint)
        if member.kind is Kind.HARD_LINK and not content:
            raise limits.Refused(
                f"{member.name} is a hard link to {member.target}, which is no file in it", hint
            )
        return Entry(member.kind, self._archive.file, content, member.target)


def _file(path: str) -> Iterator[bytes]:
    with Handle(path) as handle:
        yield from handle.chunks(0, handle.size())
