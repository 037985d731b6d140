"""An archive that lies inside a package."""

from contextlib import closing

from extdeps.fetch import limits
from extdeps.fetch.checksums import verify
from extdeps.fetch.handles import Handle
from extdeps.fetch.pins import Miss, Pin, too_long
from extdeps.fetch.unpack.formats import read_members
from extdeps.fetch.unpack.members import Kind, split_name


def extract(container: Handle, name: str, pin: Pin, path: str) -> None:
    """Leaves the member `name` at `path`, verified against `pin`."""
    parts = tuple(name.split("/"))
    try:
        with closing(read_members(container)) as members:
            files = (member for member in members if member.kind is Kind.FILE)
            member = next((file for file in files if split_name(file.name) == parts), None)
            if member is None:
                raise Miss(f"it holds no file {name}", "Check 'inside.path' in the recipe.")
            if pin.size and member.size > pin.size:
                raise too_long(member.size, pin)
            limits.check_bytes(member.size)
            with open(path, "xb") as file:
                file.writelines(member.chunks())
    except limits.Refused as refusal:
        raise Miss(str(refusal), refusal.hint) from None
    with Handle(path) as handle:
        verify(handle, pin)
