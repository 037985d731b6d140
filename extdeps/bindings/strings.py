"""A `char*` that C gives to Python. It may be a string, a buffer or a handle."""

from __future__ import annotations

import ctypes
import operator
from functools import total_ordering

from extdeps.bindings.numbers import wrong_type
from extdeps.errors import ArgumentValueError
from extdeps.forks import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

read: Callable[[int | None], bytes | None]
"""The bytes from an address to a NUL, or None if memory that cannot be read comes first."""


def use_reader(address: int) -> None:
    """Takes `read` from a binding's library. Each has the same, and none is ever unloaded."""
    global read
    read = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(address)


class Addressed:
    """What can be given back to C as the pointer that it came from."""

    address: int
    is_const = False
    _owner_: object = None
    """What keeps the memory alive, if that is Python's."""

    @property
    def pointer(self) -> CharPointer:
        """C's own memory, with any NULs."""
        pointer = CharPointer(self.address, self.is_const, is_buffer=True)
        pointer._owner_ = self
        return pointer

    def argument(self, name: str, has_length: bool) -> Any:
        """What to pass for a `const char*`."""
        return self.address


class String(Addressed, bytes):
    """A copy of the bytes before the first NUL, which knows where C has them."""

    @classmethod
    def at(cls, address: Any) -> String | CharPointer | None:
        if (text := read(address)) is None:
            return CharPointer(address, cls.is_const, is_buffer=True) if address else None
        string = cls(text)
        string.address = address
        return string

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self),)


class ConstString(String):
    """A program takes it for a value, and may keep it after C has reused its memory."""

    is_const = True

    def argument(self, name: str, has_length: bool) -> Any:
        if self._is_current():
            return self.address
        if has_length:
            raise ArgumentValueError(
                f"{name} is a string whose memory has changed since C gave it",
                "Pass bytes(x) for the text as it was, or x.pointer for the memory.",
            )
        return self

    def _is_current(self) -> bool:
        return read(self.address) == self


class ArrayString(ConstString):
    """The text in an array of char. It keeps the struct that holds the array alive."""

    is_const = False
    _owner_: Any

    @property
    def raw(self) -> bytes:
        """All of the array."""
        return bytes(self._owner_)

    def _is_current(self) -> bool:
        return bool(self._owner_.value == self)


@total_ordering
class CharPointer(Addressed):
    """`p[i]` and `p[:n]` are C's memory. In any other use it is the bytes before the first NUL.

    It cannot be a bytes, or ctypes.memmove and ctypes.string_at would use a copy.
    """

    def __init__(self, address: int, is_const: bool, is_buffer: bool) -> None:
        self.address, self.is_const, self._is_buffer = address, is_const, is_buffer

    @property
    def _as_parameter_(self) -> Any:
        return ctypes.cast(self.address, ctypes.POINTER(ctypes.c_char))

    @cached_property
    def value(self) -> bytes | None:
        """The string as it was at first use, if there is one."""
        return read(self.address)

    def __bytes__(self) -> bytes:
        if self.value is None:
            raise ArgumentValueError(f"{self!r} is not a string", "Give its length, as in p[:n].")
        return self.value

    __fspath__ = __bytes__

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            is_bounded = index.stop is not None and min(index.start or 0, index.stop) >= 0
            if is_bounded and (index.step or 1) > 0:
                return self._as_parameter_[index]
        elif index >= 0:
            return ord(self._as_parameter_[index])
        return bytes(self)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.is_const:
            raise ArgumentValueError("a const char* cannot be written through", "Write to a copy.")
        if not isinstance(index, slice):
            index, value = slice(index, index + 1), [value] if isinstance(value, int) else value
        try:
            data = bytes(value if isinstance(value, list) else memoryview(value))
        except (TypeError, ValueError):
            raise wrong_type("what is written through a char*", "bytes", value) from None
        start = operator.index(index.start or 0)
        if start < 0 or index.step not in (None, 1) or index.stop != start + len(data):
            raise ArgumentValueError(
                f"{len(data)} bytes cannot be written to [{start}:{index.stop}] of a char*",
                "Write p[start : start + len(data)] = data.",
            )
        ctypes.memmove(self.address + start, data, len(data))
        vars(self).pop("value", None)

    def __getattr__(self, name: str) -> Any:
        if name == "contents":
            return self._as_parameter_.contents
        if name.startswith("_") or not hasattr(bytes, name):
            raise AttributeError(f"a char* has no attribute {name}")
        return getattr(bytes(self), name)

    def __eq__(self, other: object) -> bool:
        if self.value is None:
            return isinstance(other, Addressed) and other.address == self.address
        return self.value == other

    def __lt__(self, other: Any) -> bool:
        return bytes(self) < bytes(other)

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return self._is_buffer or self.value != b""

    def __len__(self) -> int:
        return len(bytes(self))

    def __iter__(self) -> Iterator[int]:
        return iter(bytes(self))

    def __contains__(self, part: Any) -> bool:
        return part in bytes(self)

    def __add__(self, other: Any) -> Any:
        return bytes(self) + other

    def __radd__(self, other: Any) -> Any:
        return other + bytes(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self),)

    def __repr__(self) -> str:
        return f"<char* {self.address:#x}>" if self.value is None else repr(self.value)
