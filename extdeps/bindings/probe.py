"""A binding's library in this process: the declarations, and the compiler's answers."""

from __future__ import annotations

import ctypes
import sys

from extdeps.bindings import strings
from extdeps.bindings.numbers import exact_real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CType = list["Any"]
"""A type of C. Its first item is its kind:

["plain", "c_int"]   ["plain", "c_int", "wide"], which is a wchar_t
["void"]   ["complex", "c_float"]   ["refused", reason]   ["record", key]
["pointer", type, is_const]   ["array", type, question]   ["enum", question, is_signed's]
["function", result, [[name, type], ...], is_variadic]
"""
_REALS: dict[str, Any] = {"f": ctypes.c_float, "d": ctypes.c_double, "g": ctypes.c_longdouble}
_ENCODINGS = {"w": ("utf-16", 2), "W": ("utf-32", 4)}


class UnbindableError(Exception):
    """Why something in a header cannot be given to Python."""


class _Value(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("is_wanted", "kind", "is_signed", "is_constant")),
        ("is_array", ctypes.c_int),
        ("size", ctypes.c_ulong),
        ("bytes", ctypes.c_ubyte * 16),
    )


def is_aggregate(kind: CType) -> bool:
    return kind[0] in ("record", "complex")


class Probe:
    def __init__(self, library: ctypes.CDLL, declared: Any) -> None:
        self._library = library
        self.names: dict[str, dict[str, Any]] = declared["names"]
        self.records: dict[str, dict[str, Any]] = declared["records"]
        self.enums: list[list[str]] = declared["enums"]
        self._symbols: dict[str, tuple[int, list[str]]] = declared["symbols"]
        """Each function and variable: the question for its address, and those that it uses."""
        self._numbers = ctypes.cast(self._symbol("numbers"), ctypes.POINTER(ctypes.c_longlong))
        self._described: dict[int, tuple[_Value, Any]] = {}
        strings.use_reader(self._symbol("if_string"))

    def number(
        self, question: int, refusal: str = "a size or a value in it is not a constant"
    ) -> int:
        value, is_negative = self._numbers[2 * question : 2 * question + 2]
        if is_negative < 0:
            raise UnbindableError(refusal)
        return int(value if is_negative else value % (1 << 64))

    def bit_field(self, question: int, size: int) -> tuple[int, int, bool]:
        """Its first bit in a struct of `size` bytes, its width, and whether it is signed."""
        samples = ctypes.create_string_buffer(2 * size)
        is_signed = self._getter(question, "the compiler does not show its bit fields")(samples)
        mask, lowest = (int.from_bytes(samples.raw[at : at + size], "little") for at in (0, size))
        if mask != lowest * ((1 << mask.bit_count()) - 1):
            raise UnbindableError("its bit fields are stored in the other byte order")
        return lowest.bit_length() - 1, mask.bit_count(), bool(is_signed)

    def require_symbols(self, names: list[str]) -> None:
        """Refuses what would lead to a function or a variable that the library lacks."""
        seen, unvisited = {*names}, list(names)
        while unvisited:
            question, uses = self._symbols[name := unvisited.pop()]
            if not self._symbol(question):
                raise UnbindableError(f"the compiler rejects our use of {name}")
            if not self.address(question):
                raise UnbindableError(f"no shared library of it has the symbol {name}")
            unvisited += {*uses} - seen
            seen.update(uses)

    def address(self, question: int) -> int:
        """Of a function or a variable, as the linker found it."""
        place = self._symbol(question)
        return place and (ctypes.c_void_p.from_address(place).value or 0)

    def stub(self, question: int) -> int:
        return self._symbol(f"{question}_stub")

    def is_constant(self, facts: dict[str, Any]) -> bool:
        """Whether a value never changes. This evaluates nothing."""
        return bool(self._describe(facts)[0].is_constant or facts.get("is_const"))

    def value(self, facts: dict[str, Any]) -> Any:
        """It is computed now, since a macro may call the library, as HDF5's do."""
        value, getter = self._describe(facts)
        getter(ctypes.byref(result := _Value(is_wanted=True)))
        kind, data = chr(value.kind), bytes(result.bytes)
        if kind == "i":
            return int.from_bytes(data[: value.size], sys.byteorder, signed=bool(value.is_signed))
        if kind in _REALS:
            return exact_real(_REALS[kind].from_buffer_copy(data))
        pointer = ctypes.c_void_p.from_buffer_copy(data)
        is_literal = value.is_array and facts["has_literal"]
        if kind in _ENCODINGS and is_literal:
            encoding, unit = _ENCODINGS[kind]
            try:
                data = ctypes.string_at(pointer, value.size - unit)
                return data.decode(f"{encoding}-le", "surrogatepass")
            except UnicodeError:
                raise UnbindableError("it is a wide string that is not Unicode") from None
        text = None
        if kind == "s" and value.is_array:
            text = ctypes.string_at(pointer, value.size)
            if is_literal or text.find(0) == value.size - 1:
                text = text[:-1]
        elif kind == "s" and (facts["has_literal"] or facts["uses"] or not value.is_constant):
            text = strings.read(pointer.value)
        return pointer if text is None else text.decode(errors="surrogateescape")

    def _describe(self, facts: dict[str, Any]) -> tuple[_Value, Any]:
        """A value's type, and the function that computes it."""
        if (question := facts["question"]) not in self._described:
            getter = self._getter(question, "it is not a number, a string or a pointer")
            self.require_symbols(facts["uses"])
            getter(ctypes.byref(value := _Value()))
            self._described[question] = value, getter
        return self._described[question]

    def _getter(self, question: int, refusal: str) -> Any:
        if not (address := self._symbol(question)):
            raise UnbindableError(refusal)
        return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)

    def _symbol(self, name: str | int) -> int:
        """0 if the compiler rejected its line."""
        try:
            return ctypes.addressof(ctypes.c_char.in_dll(self._library, f"extdeps_{name}"))
        except ValueError:
            return 0
