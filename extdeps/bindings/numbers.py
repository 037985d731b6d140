"""Numbers on their way to C and back. ctypes alone would wrap or round them in silence."""

from __future__ import annotations

import ctypes
import math
import operator

from extdeps.errors import ArgumentError, ArgumentTypeError, ArgumentValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Converter = Callable[[Any], Any]

BY_REFERENCE: Any = type(ctypes.byref(ctypes.c_int()))
LARGEST_FLOAT = 3.4028234663852886e38
_EXACT_INTEGERS = 2.0**53


class LongDouble(ctypes.c_longdouble):
    """ctypes hands over an object of a subclass, where it would round its own type to a float."""


def integer_range(kind: Any) -> tuple[int, int] | None:
    code, bits = getattr(kind, "_type_", None), 8 * ctypes.sizeof(kind)
    if code in ("b", "h", "i", "l", "q"):
        return -(1 << bits - 1), (1 << bits - 1) - 1
    if code in ("B", "H", "I", "L", "Q"):
        return 0, (1 << bits) - 1
    return (0, 1) if code == "?" else None


def is_real(kind: Any) -> bool:
    return getattr(kind, "_type_", None) in ("f", "d", "g")


def exact_real(value: Any) -> Any:
    """A ctypes real as a float, or as a NumPy longdouble if no float is equal to it."""
    if value._type_ != "g":
        return value.value
    import numpy

    number = numpy.frombuffer(bytes(value), numpy.longdouble)[0]
    rounded = ctypes.c_longdouble.from_buffer_copy(value).value
    return rounded if number == rounded or math.isnan(rounded) else number


def exact_complex(value: Any) -> Any:
    """Of a struct with two reals."""
    if ctypes.sizeof(value) <= 16:
        return complex(value.real, value.imag)
    import numpy

    number = numpy.frombuffer(bytes(value), numpy.clongdouble)[0]
    rounded = complex(value.real, value.imag)
    return rounded if number == rounded else number


def plain_number(value: Any) -> Any:
    """The number in a ctypes object, a NumPy scalar or an array without axes."""
    if isinstance(value, ctypes._SimpleCData):
        return exact_real(value) if is_real(value) else value.value
    return value.item() if getattr(value, "ndim", None) == 0 else value


def to_integer(value: Any, limits: tuple[int, int], name: str, room: str) -> int:
    try:
        number = operator.index(plain_number(value))
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    if not limits[0] <= number <= limits[1]:
        raise ArgumentValueError(
            f"{name} is {_shown(number)}, which does not fit in {room}",
            "Give a value from {} to {}.".format(*limits),
        )
    return number


def to_real(value: Any, kind: Any, name: str) -> Any:
    """Rounds as C does, but refuses what would become infinite."""
    number = plain_number(value)
    try:
        if "complex" in str(getattr(number, "dtype", "")):  # NumPy would drop its imaginary part
            raise TypeError
        if kind._type_ == "g" and (isinstance(number, int) or hasattr(number, "dtype")):
            import numpy

            wide = numpy.longdouble(number)
            result, is_infinite = kind.from_buffer_copy(wide.tobytes()), numpy.isinf(wide)
        else:
            result = kind(number)
            is_infinite = math.isinf(result.value)
        if is_infinite and abs(number) != math.inf:
            raise OverflowError
    except TypeError:
        raise wrong_type(name, "a number", value) from None
    except (OverflowError, ValueError):
        raise ArgumentValueError(
            f"{name} is {_shown(number)}, which does not fit in a {kind.__name__[2:]}",
            "Give a smaller value, or math.inf.",
        ) from None
    return result


def number_converter(kind: Any, name: str) -> Converter:
    """For a number or a character. `name` starts each error."""

    def convert_real(value: Any) -> Any:
        is_usual = type(value) in (float, int) and -_EXACT_INTEGERS < value < _EXACT_INTEGERS
        return value if is_usual else to_real(value, kind, name)

    if is_real(kind):
        return convert_real
    limits, room = integer_range(kind) or (-128, 255), f"a {kind.__name__[2:]}"

    def convert(value: Any) -> int:
        if type(value) is int and 0 <= value <= limits[1]:
            return value
        if kind is not ctypes.c_char:
            return to_integer(value, limits, name, room)
        letter = plain_number(value)
        if isinstance(letter, str | bytes) and len(letter) == 1:
            value = ord(letter)
        return to_integer(value, limits, name, room) % 256

    return convert


def wrong_type(name: str, wanted: str, value: object) -> ArgumentError:
    given = type(getattr(value, "_obj", value)).__name__
    given = f"a pointer to {given}" if isinstance(value, BY_REFERENCE) else given
    return ArgumentTypeError(f"{name} must be {wanted}, not {given}", "The header has its type.")


def _shown(number: Any) -> str:
    """Python refuses to print an integer of thousands of digits."""
    is_huge = isinstance(number, int) and number.bit_length() > 256
    return f"a number of {number.bit_length()} bits" if is_huge else str(number)
