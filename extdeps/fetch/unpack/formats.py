"""Tells an archive's format from its content."""

from collections.abc import Generator

from extdeps.fetch import limits
from extdeps.fetch.checksums import is_web_page
from extdeps.fetch.handles import Handle
from extdeps.fetch.unpack.members import Member


def read_members(handle: Handle) -> Generator[Member, None, None]:
    start = handle.read(0, 512)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from extdeps.fetch.unpack.zips import read_zip

        members = read_zip(handle)
    elif is_web_page(start):
        raise limits.Refused("this is HTML, not an archive")
    else:
        from extdeps.fetch.unpack.tars import read_tar

        members = read_tar(handle, start)
    for count, member in enumerate(members, 1):
        limits.check_entries(count)
        yield member
