"""Which NumPy dtypes describe the same memory as a C type."""

from __future__ import annotations

import ctypes
from functools import lru_cache

from extdeps.bindings.numbers import integer_range, is_real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

BYTES = ("uint8", "int8", "bool", "bytes8")


def dtypes_of(target: Any) -> tuple[str, ...]:
    """What an array of that type may have."""
    bits = 8 * ctypes.sizeof(target)
    parts = [field[1] for field in getattr(target, "_fields_", ()) if ctypes.sizeof(field[1])]
    if issubclass(target, ctypes.Array):
        parts, names = [target._type_] * min(target._length_, 3), dtypes_of(target._type_)
    elif issubclass(target, ctypes.Structure | ctypes.Union):
        names = (f"void{bits}",) if parts else ()  # a structured dtype
    elif is_real(target):
        names = (f"float{bits}",)
    elif bits == 8:
        names = BYTES
    else:
        limits = integer_range(target)  # pointers have none
        names = (f"{'u' * (limits[0] == 0)}int{bits}",) if limits else ("uint64", "int64")
    if len(parts) == 1 and issubclass(parts[0], ctypes.Array):  # as gsl_complex has its two
        return (*(name for name in dtypes_of(parts[0]) if name == f"complex{bits}"), *names)
    is_pair = len(parts) == 2 and parts[0] is parts[1] and is_real(parts[0])
    return (f"complex{bits}", *names) if is_pair else names


@lru_cache(maxsize=256)
def has_layout(dtype: Any, ctype: Any, start: int = 0) -> bool:
    """Whether each field of a dtype, at `start` in a `ctype`, lies on a member of its own type.

    A field that has a member's name must be that member. One on padding or bit fields is free.
    """
    if dtype.subdtype:
        item = dtype.subdtype[0]
        offsets = range(start, start + dtype.itemsize, item.itemsize or 1)
        return all(has_layout(item, ctype, offset) for offset in offsets)
    if dtype.names:
        holders = _holders(ctype, start)
        members = {
            name: at for kind, base in holders if base == start for name, _, at in parts_of(kind)
        }
        fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        return all(
            members.get(name, offset) == offset and has_layout(field, ctype, start + offset)
            for name, field, offset in fields
        )
    if dtype.kind in "cS" and dtype.itemsize > 1:
        part, count = (
            ("u1", dtype.itemsize) if dtype.kind == "S" else (f"f{dtype.itemsize // 2}", 2)
        )
        import numpy

        return dtype.isnative and has_layout(numpy.dtype((part, count)), ctype, start)
    scalars = [
        (kind, base)
        for byte in range(start, start + dtype.itemsize if dtype.kind != "V" else start)
        for kind, base in _holders(ctype, byte)
        if not issubclass(kind, ctypes.Array | ctypes.Structure | ctypes.Union)
    ]
    if not scalars:
        return bool(dtype.isnative)
    # Whether an enum is signed is the compiler's choice, so an integer may have either sign.
    names = {
        name.lstrip("u") for kind, base in scalars if base == start for name in dtypes_of(kind)
    }
    return dtype.isnative and dtype.name.lstrip("u") in names


def parts_of(ctype: Any) -> list[tuple[str, Any, int]]:
    """The name, type and offset of each member but the bit fields."""
    if hasattr(ctype, "_members_"):
        members = ctype._members_.items()
        return [
            (name, part.slot.ctype, part.offset) for name, part in members if hasattr(part, "slot")
        ]
    fields = getattr(ctype, "_fields_", ())
    return [(name, kind, getattr(ctype, name).offset) for name, kind in fields]


def _holders(ctype: Any, byte: int, base: int = 0) -> Iterator[tuple[Any, int]]:
    """Each type within `ctype` that holds that byte, with where it starts."""
    if not base <= byte < base + ctypes.sizeof(ctype):
        return
    yield ctype, base
    if issubclass(ctype, ctypes.Array):
        yield from _holders(ctype._type_, byte, byte - (byte - base) % ctypes.sizeof(ctype._type_))
    for _, kind, offset in parts_of(ctype):
        yield from _holders(kind, byte, base + offset)
