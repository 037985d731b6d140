"""Python functions that C calls. An exception cannot pass through C, so it waits for the call."""

from __future__ import annotations

import ctypes
import sys
import weakref
from types import BuiltinMethodType, MethodType

from extdeps.bindings.numbers import wrong_type
from extdeps.bindings.strings import CharPointer
from extdeps.errors import ArgumentValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType
    from typing import Any

    from extdeps.bindings.numbers import Converter

CFunction: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]

pending: dict[FrameType, BaseException] = {}
"""By the frame of the bound call that is to raise it."""
lending: dict[FrameType, tuple[Any, ...]] = {}
"""By each bound call that is running: those of its arguments that may hold a callback."""
# Only the library knows for how long it keeps a function's address, so none is ever freed.
_kept: dict[int, Any] = {}
_made: dict[tuple[type, Any], Any] = {}


class Callback(CFunction):  # type: ignore[misc]
    """The base of a header's function pointer types."""

    _flags_ = ctypes._FUNCFLAG_CDECL | ctypes._FUNCFLAG_USE_ERRNO  # type: ignore[attr-defined]
    signature: Any

    def __new__(cls, *source: Any) -> Any:
        if not (source and callable(function := c_function_of(source[0]))):
            return super().__new__(cls, *source)
        if isinstance(function, CFunction):
            return super().__new__(cls, address_of(keep(function)))
        # `x.method` is a new object each time, and any other callable may have its own equality.
        key = (
            cls,
            function if isinstance(function, MethodType | BuiltinMethodType) else id(function),
        )
        if (made := _made.get(key)) is None:
            guard = _Guard(function, key, *cls.signature.for_callback)
            made = super().__new__(cls, guard.call)
            made.guard, guard.address = guard, bytes(made)
            _made[key] = keep(made)
        return made

    def __call__(self, *arguments: Any) -> Any:
        if not self:
            raise ArgumentValueError("a null function pointer was called", "Test it with `if`.")
        return self.signature.function_at(address_of(self))(*arguments)

    def release(self) -> None:
        """Lets go of the Python callable. If C still calls it, that is an error."""
        if guard := getattr(_kept.get(address_of(self)), "guard", None):
            _made.pop(guard.key, None)
            guard.function, guard.key = _released, None
            guard.results.clear()


def address_of(function: Any) -> int:
    return ctypes.c_void_p.from_buffer(function).value or 0


def keep(function: Any) -> Any:
    if function._objects:  # or else it is C's own
        _kept.setdefault(address_of(function), function)
    return function


def c_function_of(value: Any) -> Any:
    """The C function behind a bound one. A decorator's wrapper has a copy of that attribute."""
    return value if hasattr(value, "__wrapped__") else getattr(value, "c_function", value)


def function_pointer(kind: Any, name: str) -> Converter:
    """`kind` is c_void_p if no Python function can stand for it."""

    def convert(value: Any) -> Any:
        value = c_function_of(value)
        if type(value) is int and value == 0:
            return None
        if value is None or isinstance(value, ctypes.c_void_p):
            return value
        if isinstance(value, CFunction):
            return keep(value)
        if callable(value) and kind is not ctypes.c_void_p:
            return kind(value)
        raise wrong_type(name, "a C function" if kind is ctypes.c_void_p else "a callable", value)

    return convert


def raise_pending() -> None:
    if (error := pending.pop(sys._getframe(1), None)) is not None:
        raise error


def outside_callbacks(function: Any) -> Any:
    """For a function that never returns. A longjmp past Python's frames corrupts them."""

    def guarded(*arguments: Any) -> Any:
        frame: FrameType | None = sys._getframe()
        while frame := frame and frame.f_back:
            if frame.f_code is _Guard.call.__code__:
                raise ArgumentValueError(
                    f"{function.__name__} never returns, so a callback cannot call it",
                    "Raise an exception instead, or write the callback with extdeps.code.",
                )
        return function(*arguments)

    guarded.__name__ = guarded.__qualname__ = function.__name__
    guarded.__doc__ = function.__doc__
    return guarded


def _released(*_: Any) -> None:
    raise ArgumentValueError("C called a callback that was released", "Release it later.")


class _Guard:
    """Stands between C and a Python callable."""

    address = b""

    def __init__(
        self,
        function: Callable[..., Any],
        key: Any,
        readers: Sequence[tuple[int, Converter]],
        convert: Callable[[Any, dict[Any, Any]], Any] | None,
    ) -> None:
        self.function, self.key, self._readers, self._convert = function, key, readers, convert
        self.results: dict[Any, Any] = {}
        """What it has returned pointers to."""

    def call(self, *arguments: Any) -> Any:
        try:
            if not (pending and self._caller(sys._getframe().f_back) in pending):
                value = self._with_read(arguments) if self._readers else self.function(*arguments)
                if value is not None and self._convert:
                    return self._convert(value, self.results)
        except BaseException as error:
            self._hand_over(error, sys._getframe().f_back)
        return 0 if self._convert else None

    def _with_read(self, given: Sequence[Any]) -> Any:
        arguments, buffers = list(given), []
        for at, read in self._readers:
            arguments[at] = read(arguments[at])
            if type(arguments[at]) is CharPointer:
                buffers.append(weakref.ref(arguments[at]))
        value = self.function(*arguments)
        del arguments
        for buffer in buffers:  # one that the program has kept gets its text while that is there
            getattr(buffer(), "value", None)
        return value

    def _caller(self, below: FrameType | None) -> FrameType | None:
        """The bound call that is waiting for this one, if we can tell."""
        if below is not None:
            return below if below.f_globals.get("_pending") is pending else None
        # This is one of the library's own threads.
        lenders = [frame for frame, lent in lending.copy().items() if any(map(self._is_in, lent))]
        return lenders[0] if len(lenders) == 1 else None

    def _is_in(self, argument: Any) -> bool:
        if isinstance(argument, ctypes._Pointer) and argument and argument._objects:
            argument = argument.contents
        holder = getattr(argument, "_obj", argument)
        return hasattr(holder, "_b_base_") and self.address in bytes(holder)

    def _hand_over(self, error: BaseException, below: FrameType | None) -> None:
        caller = self._caller(below)
        if caller is not None:
            pending.setdefault(caller, error)
            # From another thread, that call may have ended meanwhile.
            if caller is below or caller in lending or pending.pop(caller, None) is None:
                return
        import threading

        facts = type(error), error, error.__traceback__, None
        threading.excepthook(threading.ExceptHookArgs(facts))
