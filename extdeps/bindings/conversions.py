"""How a value crosses between Python and C: as an argument, a result, a member or a variable."""

from __future__ import annotations

import ctypes
import os
from functools import partial

from extdeps.bindings import memory, numbers, pointers, strings
from extdeps.bindings.callbacks import function_pointer
from extdeps.bindings.numbers import wrong_type
from extdeps.bindings.probe import CType
from extdeps.errors import ArgumentValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from extdeps.bindings.numbers import Converter

_LENGTH_WORDS = ("len", "size", "sz", "count", "cnt", "num", "bytes", "chars", "avail")


class Slot:
    """A parameter, a result, a member or a variable."""

    def __init__(self, name: str, kind: CType, ctype: Any, has_length: bool = False) -> None:
        self.name, self.kind, self.ctype = name, kind, ctype
        self.has_length = has_length
        """Whether a neighbour may be its length."""

    @property
    def is_function_pointer(self) -> bool:
        return bool(self.kind[0] == "pointer" and self.kind[1][0] == "function")


def with_lengths(slots: Sequence[Slot], reach: int) -> list[Slot]:
    """Marks each pointer that has what may be its length, or its end, within `reach` places.

    C does not say whether a `const char*` is a string. A pointer serves for either, and bytes only
    for a string, so this errs towards finding a length.
    """
    marked = list(slots)
    for at, slot in enumerate(slots):
        near = range(max(at - reach, 0), min(at + reach + 1, len(slots)))
        if slot.kind[0] == "pointer" and any(
            _may_be_length(slots[other], other == at + 1) for other in near
        ):
            marked[at] = Slot(slot.name, slot.kind, slot.ctype, has_length=True)
    return marked


def _may_be_length(slot: Slot, is_next: bool) -> bool:
    if slot.ctype is ctypes.c_char_p:
        return slot.name.lower().endswith("end")
    if slot.kind[0] != "plain" or not numbers.integer_range(slot.ctype):
        return False
    is_named_so = _is_named_as_length(slot.name.lower()) if slot.name else is_next
    return is_named_so or ctypes.sizeof(slot.ctype) == 8


def _is_named_as_length(name: str) -> bool:
    """With one of the words, or as n, nx, n_items, l, cb or cch."""
    first, rest = name.lstrip("_")[:1], name.lstrip("_")[1:]
    if first == "n" and (not rest or rest[0] == "_" or (len(rest) == 1 and rest.isalpha())):
        return True
    is_short = first + rest == "l" or (first == "c" and rest != "" and not rest.strip("bch"))
    return is_short or any(word in name for word in _LENGTH_WORDS)


def argument_converter(slot: Slot, name: str) -> Converter:
    """Checks a value, and gives what ctypes passes as C would. `name` starts each error."""
    kind, ctype = slot.kind, slot.ctype
    if slot.is_function_pointer:
        return function_pointer(ctype, name)
    if kind[0] == "pointer":
        return pointers.pointer(ctype, kind, name, slot.has_length)
    if kind[0] in ("plain", "enum"):
        return numbers.number_converter(ctype, name)

    def convert(value: Any) -> Any:
        if isinstance(value, ctype):
            return value
        if kind[0] == "complex" and hasattr(value, "imag"):
            part = ctype._fields_[0][1]
            return ctype(
                *(numbers.to_real(given, part, name) for given in (value.real, value.imag))
            )
        raise wrong_type(name, f"a {ctype.__name__}", value)

    return convert


def reader(slot: Slot, is_result: bool = False) -> tuple[Any, Converter | None]:
    """The type in which to take a value from C, and what then makes Python's value of it."""
    if slot.ctype is ctypes.c_longdouble:
        return numbers.LongDouble, numbers.exact_real
    if slot.ctype is not ctypes.c_char_p:
        return slot.ctype, None
    is_const = slot.kind[2]
    if is_result or (is_const and not slot.has_length):
        return ctypes.c_void_p, (strings.ConstString if is_const else strings.String).at
    has_length = slot.has_length
    return ctypes.c_void_p, lambda at: at and strings.CharPointer(at, is_const, has_length)


def stored_converter(slot: Slot, name: str) -> Converter:
    """For a value that outlasts a call. For a pointer it gives an `Address`."""
    kind, ctype = slot.kind, slot.ctype
    if kind[0] == "array":
        return partial(_to_array, ctype, name)
    convert = argument_converter(slot, name)
    if kind[0] in ("record", "complex"):
        return lambda value: ctype(*value) if isinstance(value, tuple) else convert(value)
    if kind[0] != "pointer":
        return convert

    is_text = kind[1] in pointers.CHARS

    def to_address(value: Any) -> memory.Address:
        if value is None or (isinstance(value, ctypes.c_void_p) and not value):
            return memory.Address(0)
        if type(value) in (int, memory.Address):
            address = numbers.to_integer(value, (0, 2**64 - 1), name, "a pointer")
            return memory.Address(address, getattr(value, "_owner_", None))
        if not kind[2] and (is_text or ctype is ctypes.c_void_p):
            if is_text and isinstance(value, str | os.PathLike):
                value = pointers.encoded(value, name)
            if type(value) is bytes or (is_text and type(value) is strings.ConstString):
                value = ctypes.create_string_buffer(bytes(value))  # C may write to it
        converted = convert(value)
        if isinstance(converted, memory.PointerAddress):
            converted = converted.value
        address = pointers.address_in(converted)
        return memory.Address(address, _owner(address, value, converted))

    return to_address


def _owner(address: int, value: Any, converted: Any) -> memory.Owner | None:
    """None if the value is a bare address."""
    owner, held = getattr(value, "_owner_", None), getattr(value, "_objects", None)
    if not address:
        return None
    if isinstance(owner, memory.Owner) and owner.address == address:
        return owner
    if isinstance(value, strings.Addressed) and owner is None and value.address == address:
        return None
    is_pointer = isinstance(value, pointers.POINTERS) and converted is value
    if is_pointer and held is None and value._b_base_ is None:
        return None
    if is_pointer and isinstance(held, dict):  # it may be pointed elsewhere later
        held = held.copy()
    elif isinstance(value, bytearray):  # a view keeps it from moving
        held = memoryview(value)
    return memory.Owner(address, (value, converted, held))


def _to_array(ctype: Any, name: str, value: Any) -> Any:
    if not ctype._length_:
        raise ArgumentValueError(f"{name} has no length", "Assign to its items.")
    if isinstance(value, ctype):
        return value
    is_text = ctype._type_ is ctypes.c_char and isinstance(value, bytes | strings.CharPointer)
    if not (is_text or isinstance(value, tuple | list | ctypes.Array)):
        raise wrong_type(name, "bytes" if ctype._type_ is ctypes.c_char else "a sequence", value)
    if len(value) > ctype._length_:
        raise ArgumentValueError(
            f"{name} has room for {ctype._length_} items, not {len(value)}", "Give fewer."
        )
    if is_text:
        return ctype.from_buffer_copy(bytes(value).ljust(ctype._length_, b"\0"))
    return ctype(*value)
