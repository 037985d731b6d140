"""Reading the members of a zip or a tar. The format is told from the content."""

import bz2
import io
import lzma
import os
import stat
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO, Any

from isal import igzip, isal_zlib

from extdeps.fetch.checksums import check_file, is_web_page
from extdeps.fetch.open_file import CHUNK, OpenFile
from extdeps.fetch.pins import ExpectedFile, SourceError, too_long
from extdeps.fetch.unpack.members import (
    MAX_PATH_BYTES,
    ArchiveError,
    Member,
    MemberKind,
    check_bytes,
    check_entries,
    damaged,
    split_name,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LONGEST_TAR_HEADER = 1 << 20
_LONGEST_ZIP_LIST = 256 << 20
_MADE_ON_UNIX, _UTF8_NAME, _UNICODE_PATH = 3, 0x800, b"up"
_XZ = b"\xfd7zXZ\0"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
    b"\x1f\x8b": igzip.open,
    _XZ: partial(lzma.LZMAFile, format=lzma.FORMAT_XZ),
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
_DAMAGE: tuple[Any, ...] = (
    *(tarfile.TarError, zipfile.BadZipFile, isal_zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(struct.error, OSError, EOFError, ValueError, RuntimeError, OverflowError),
)


def is_zip(file: OpenFile) -> bool:
    return file.read(0, 4) in (b"PK\x03\x04", b"PK\x05\x06")


def read_members(file: OpenFile, is_conda: bool = False) -> Generator[Member, None, None]:
    if is_web_page(file.read(0, 512)):
        raise ArchiveError("this is HTML, not an archive")
    read = (_conda_members if is_conda else _zip_members) if is_zip(file) else _tar_members
    try:
        for count, member in enumerate(read(file.stream()), 1):
            check_entries(count)
            yield member
    except _DAMAGE as error:
        raise damaged(error) from None


def extract(container: OpenFile, name: str, pin: ExpectedFile, path: str) -> None:
    """Leaves the member `name` at `path`, verified against `pin`."""
    parts = tuple(name.split("/"))
    try:
        with closing(read_members(container)) as members:
            files = (member for member in members if member.kind is MemberKind.FILE)
            member = next((file for file in files if split_name(file.name) == parts), None)
            if member is None:
                raise SourceError(f"it holds no file {name}", "Check 'inside.path' in the recipe.")
            if pin.size and member.size > pin.size:
                raise too_long(member.size, pin)
            check_bytes(member.size)
            with open(path, "xb") as file:
                file.writelines(member.chunks())
    except ArchiveError as refusal:
        raise SourceError(str(refusal), refusal.hint) from None
    with OpenFile(path) as handle:
        check_file(handle, pin)


def _chunks(name: str, read: Callable[..., Iterator[bytes]], *member: object) -> Iterator[bytes]:
    try:
        yield from read(*member)
    except _DAMAGE as error:
        raise damaged(f"{name}: {error}") from None


def _conda_members(stream: io.BufferedReader) -> Iterator[Member]:
    """A .conda file is a zip of two tars: the package's files, and its description."""
    with zipfile.ZipFile(_ZipReader(stream.detach())) as archive:
        for name in archive.namelist():
            if name.endswith(".tar.zst"):
                yield from _tar_members(archive.open(name))


def _tar_members(source: Any) -> Iterator[Member]:
    start = source.peek(10)
    magic = next(filter(start.startswith, _DECOMPRESSORS), b"")
    stream: Any = _TarReader(_DECOMPRESSORS[magic](source) if magic else source)
    try:
        archive = tarfile.TarFile(fileobj=stream)
    except tarfile.ReadError:
        raise ArchiveError(
            "it is not a wheel, a zip, or a tar that is plain or compressed with gzip, bzip2, xz "
            "or zstd"
        ) from None
    total = 0
    while info := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep them all
        if info.size < 0:
            raise damaged(f"{info.name} has a negative size")
        check_bytes(total := total + info.size)
        if info.isreg():
            chunks = partial(_chunks, info.name, _tar_chunks, archive, info)
            is_executable = bool(info.mode & 0o111)
            yield Member(
                info.name, MemberKind.FILE, info.size, is_executable, "", chunks, info.mtime
            )
        elif info.issym() or info.islnk():
            kind = MemberKind.SYMLINK if info.issym() else MemberKind.HARD_LINK
            yield Member(info.name, kind, target=info.linkname)
        else:
            yield Member(info.name, MemberKind.FOLDER if info.isdir() else MemberKind.SPECIAL)
    if magic == _XZ and stream.tell() <= archive.offset:
        raise damaged("its tar has no end, or there are zeros between its xz streams")
    # tarfile takes a bad header for the end. Reading on also reaches the compressor's own check.
    with suppress(EOFError):  # which a few zeros after an xz stream cause
        if stream.read(_LONGEST_TAR_HEADER)[: tarfile.BLOCKSIZE].strip(b"\0"):
            raise damaged("a header in it cannot be read")


def _tar_chunks(archive: Any, info: tarfile.TarInfo) -> Iterator[bytes]:
    if info.issparse():
        yield from iter(partial(archive.extractfile(info).read, CHUNK), b"")
        return
    # extractfile's two layers of buffers would take as long as writing a small file does.
    archive.fileobj.seek(info.offset_data)
    for start in range(0, info.size, CHUNK):
        chunk = archive.fileobj.read(size := min(CHUNK, info.size - start))
        if len(chunk) < size:
            raise EOFError("unexpected end of data")
        yield chunk


class _TarReader:
    """Keeps tarfile from loading a huge header."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read, self.seek, self.tell = stream.read, stream.seek, stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_TAR_HEADER:
            raise damaged(f"a header in it claims {size} bytes")
        return self._read(size)


class _ZipReader(io.BufferedReader):
    """Keeps zipfile from loading a huge list of members, which takes 600 bytes for each."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size and min(size, _LONGEST_ZIP_LIST))
        if len(data) > CHUNK:
            check_entries(data.count(b"PK\x01\x02"))
        return data


def _zip_members(stream: io.BufferedReader) -> Iterator[Member]:
    with zipfile.ZipFile(_ZipReader(stream.detach())) as archive:
        # Each is let go once it is read, so that the caller's own list takes its memory.
        infos = archive.filelist[::-1]
        archive.filelist, archive.NameToInfo = [], {}
        while infos:
            info = infos.pop()
            name, mode = _zip_name(info), info.external_attr >> 16
            chunks = partial(_chunks, name, _zip_chunks, archive, info)
            if name.endswith("/") or stat.S_ISDIR(mode):
                yield Member(name, MemberKind.FOLDER)
            elif stat.S_ISLNK(mode):
                if info.file_size > MAX_PATH_BYTES:
                    raise damaged(f"the link {name} has a target of {info.file_size} bytes")
                yield Member(name, MemberKind.SYMLINK, target=os.fsdecode(b"".join(chunks())))
            # A pipe's mode is what zip records for a file that it read from one.
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG, stat.S_IFIFO):
                yield Member(name, MemberKind.FILE, info.file_size, bool(mode & 0o111), "", chunks)
            else:
                yield Member(name, MemberKind.SPECIAL)


def _zip_chunks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(info) as file:
        if info.compress_type != zipfile.ZIP_DEFLATED:
            # For bzip2 and LZMA, zipfile bounds only what it reads, so we ask for little.
            yield from iter(partial(file.read, CHUNK if not info.compress_type else 4096), b"")
            return
        # isal inflates at twice zlib's speed, and its CRC is faster still.
        vars(file).update(_decompressor=isal_zlib.decompressobj(-15), _expected_crc=None)
        crc = 0
        while chunk := file.read1(CHUNK):  # type: ignore[attr-defined]
            crc = isal_zlib.crc32(chunk, crc)
            yield chunk
    if crc != info.CRC:
        raise ValueError("Bad CRC-32")


def _zip_name(info: zipfile.ZipInfo) -> str:
    """As unzip gives it. zipfile takes any name that is not marked as UTF-8 for code page 437."""
    name, is_unix = info.filename, info.create_system == _MADE_ON_UNIX
    if not (info.flag_bits & _UTF8_NAME or info.orig_filename.isascii()):
        stored = info.orig_filename.encode("cp437")
        # Info-ZIP's field: its tag, its length, the version 1, the stored name's CRC, and the name.
        before, found, after = info.extra.partition(b"\1" + struct.pack("<I", zlib.crc32(stored)))
        if found and before[-4:-2] == _UNICODE_PATH:
            name = os.fsdecode(after[: int.from_bytes(before[-2:], "little") - len(found)])
        elif is_unix:
            name = os.fsdecode(stored)
    return name if is_unix else name.replace("\\", "/")
