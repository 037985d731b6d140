"""Making compiled code fit for a wheel: it names no path and no library of this machine.

extdeps provides those libraries when it loads the code. Named in the file, they would be taken for
needs of the wheel, which auditwheel would copy into it or refuse.
"""

import os
from pathlib import Path

from extdeps.platform import elf
from extdeps.platform.loader import is_everywhere

_HIDDEN = 0x60000E01  # a tag that the loader passes over


def portable_bytes(shared: elf.SharedObject, unwanted: str) -> bytes:
    """Only relative run paths stay, and of those not the ones that hold `unwanted`."""
    data, table = bytearray(Path(shared.path).read_bytes()), _tags_at(shared)
    with shared.mapped() as mapped:
        for index, (tag, at) in enumerate(shared.tags):
            if tag == elf.NEEDED and not is_everywhere(shared.text(mapped, at)):
                elf.TAG.pack_into(data, table + index * elf.TAG.size, _HIDDEN, at)
            elif tag in (elf.RPATH, elf.RUNPATH):
                paths = (text := shared.text(mapped, at)).split(":")
                kept = (path for path in paths if path.startswith("$") and unwanted not in path)
                new, size = os.fsencode(":".join(kept)), len(os.fsencode(text))
                # The linker lets a symbol's name share the end of another string.
                names = (
                    symbol[0] - at for symbol in elf.SYMBOL.iter_unpack(shared.symbols(mapped))
                )
                size = min([size, *(start for start in names if len(new) < start < size)])
                data[shared.strings_at + at : shared.strings_at + at + size] = new.ljust(
                    size, b"\0"
                )
                if not new:  # which would stand for the current folder
                    elf.TAG.pack_into(data, table + index * elf.TAG.size, _HIDDEN + 1, at)
    return bytes(data)


def restore_program(source: str, target: str) -> None:
    """A copy that names its libraries again, and can be run."""
    shared, data = elf.SharedObject(source), bytearray(Path(source).read_bytes())
    for index, (tag, at) in enumerate(shared.tags):
        if tag == _HIDDEN:
            elf.TAG.pack_into(data, _tags_at(shared) + index * elf.TAG.size, elf.NEEDED, at)
    with open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o777), "wb") as file:
        file.write(data)


def _tags_at(shared: elf.SharedObject) -> int:
    return next(segment.offset for segment in shared.segments if segment.kind == elf.PT_DYNAMIC)
