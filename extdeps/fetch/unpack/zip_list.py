"""A zip's list of members, read one at a time. zipfile would hold it whole, at 600 bytes each."""

import struct
from collections.abc import Iterator
from zipfile import BadZipFile, ZipInfo

from extdeps.fetch import limits
from extdeps.fetch.handles import Handle

_END = struct.Struct("<10xHII2x")
_ZIP64_END = struct.Struct("<4s28xQQQ4s16x")  # with the locator that follows it
_RECORD = struct.Struct("<4sxB2xHH4xIIIHHH4xII")
_EXTRA = struct.Struct("<HH")
_LONGEST_COMMENT = 0xFFFF
_ZIP64_EXTRA = 1
_IN_ZIP64_EXTRA = 0xFFFFFFFF
_UTF8 = 0x800


def read_list(handle: Handle) -> Iterator[ZipInfo]:
    start, end, shift = _locate(handle)
    stream = handle.stream()
    stream.seek(start)
    while start < end:
        mark, system, flags, method, crc, *sizes, name, extra, comment, attributes, offset = (
            _RECORD.unpack(stream.read(_RECORD.size))
        )
        if mark != b"PK\x01\x02":
            raise BadZipFile("its list of members cannot be read")
        rest = stream.read(name + extra + comment)
        start += _RECORD.size + name + extra + comment
        info = ZipInfo(rest[:name].decode("utf-8" if flags & _UTF8 else "cp437"))
        info.create_system, info.flag_bits, info.compress_type = system, flags, method
        info.CRC, info.external_attr = crc, attributes
        numbers = _widened([sizes[1], sizes[0], offset], rest[name : name + extra])
        info.file_size, info.compress_size, offset = numbers
        info.header_offset = offset + shift
        yield info


def _locate(handle: Handle) -> tuple[int, int, int]:
    """Where the list starts and ends, and how far other bytes in front have moved everything."""
    tail_start = max(0, handle.size() - _END.size - _LONGEST_COMMENT)
    tail = handle.read(tail_start, _END.size + _LONGEST_COMMENT)
    found = tail.rfind(b"PK\x05\x06", 0, max(0, len(tail) - _END.size + 4))
    if found < 0:
        raise BadZipFile("its end is missing")
    count, size, offset = _END.unpack_from(tail, found)
    end = tail_start + found
    if end >= _ZIP64_END.size:
        mark, *wide, locator = _ZIP64_END.unpack(
            handle.read(end - _ZIP64_END.size, _ZIP64_END.size)
        )
        if (mark, locator) == (b"PK\x06\x06", b"PK\x06\x07"):
            count, size, offset = wide
            end -= _ZIP64_END.size
    limits.check_entries(count)
    if size > end:
        raise BadZipFile("its list of members is longer than the file")
    return end - size, end, end - size - offset


def _widened(numbers: list[int], extra: bytes) -> list[int]:
    """Those that do not fit in 32 bits stand in an extra field, in the same order."""
    at = 0
    while _IN_ZIP64_EXTRA in numbers and at + _EXTRA.size <= len(extra):
        kind, length = _EXTRA.unpack_from(extra, at)
        at += _EXTRA.size
        if kind == _ZIP64_EXTRA:
            wide = list(struct.unpack_from(f"<{numbers.count(_IN_ZIP64_EXTRA)}Q", extra, at))
            return [wide.pop(0) if number == _IN_ZIP64_EXTRA else number for number in numbers]
        at += length
    return numbers
