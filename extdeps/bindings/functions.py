"""A C function as a Python one that checks its arguments."""

from __future__ import annotations

import ctypes
import keyword
import sys

from extdeps.bindings import callbacks, conversions, numbers, pointers
from extdeps.bindings.conversions import Slot
from extdeps.bindings.probe import is_aggregate
from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.forks import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Status = tuple[int, Callable[[str, int], Exception]]
    """The value for success, and the error for a function's name and another value."""

# The source is generated, since a loop over the arguments would take longer than the call.
_SOURCE = """\
def function({parameters}*_more):
    if {wrong_count}: raise _count_error([{names}*_more])
    {steps}
"""


class _Required:
    def __repr__(self) -> str:
        return "<required>"


_REQUIRED = _Required()


class Signature:
    """A function type, for calls in either direction."""

    def __init__(self, result: Slot, parameters: Sequence[Slot], is_variadic: bool) -> None:
        self.result, self.parameters, self.is_variadic = result, parameters, is_variadic
        self._functions: dict[int, Callable[..., Any]] = {}

    def function_at(self, address: int) -> Callable[..., Any]:
        """For a call through a function pointer."""
        if address not in self._functions:
            self._functions[address] = self.function("a function pointer", "", address, False, None)
        return self._functions[address]

    @cached_property
    def for_callback(self) -> tuple[list[tuple[int, numbers.Converter]], Any]:
        """What reads the arguments that ctypes would get wrong, and what converts the result."""
        readers = (conversions.reader(slot)[1] for slot in self.parameters)
        needed = [(at, read) for at, read in enumerate(readers) if read]
        return needed, self.result.ctype and _result_converter(self.result)

    def function(
        self, name: str, prototype: str, address: int, is_stub: bool, status: Status | None
    ) -> Any:
        """A stub takes each struct by address, and first the place for one that it returns."""
        result, names = self.result, _names(self.parameters)
        restype, read = conversions.reader(result, is_result=True)
        scope: dict[str, Any] = {
            "_required": _REQUIRED,
            "_count_error": lambda given: self._count_error(name, prototype, given),
            "_pending": callbacks.pending,
            "_raise_pending": callbacks.raise_pending,
            "_lending": callbacks.lending,
            "_frame": sys._getframe,
            "_returned": result.ctype,
            "_read": numbers.exact_complex if result.kind[0] == "complex" else read,
            "_byref": ctypes.byref,
            "_type": type,
            "_int": int,
            "_float": float,  # a parameter may have those names
            "_variadic": lambda value: pointers.variadic(value, f"{name}: a variadic argument"),
        }
        steps, passed, lent = [], [], []
        argtypes: list[Any] = []
        if returns_struct := is_aggregate(result.kind):
            steps, passed = ["_result = _returned()"], ["_byref(_result)"]
            argtypes, restype = [ctypes.c_void_p], None
        for at, (local, slot) in enumerate(zip(names, self.parameters, strict=True)):
            label = f"{name}: {slot.name or f'argument {at + 1}'}"
            scope[f"_convert{at}"] = conversions.argument_converter(slot, label)
            # Under its own name, the argument stays alive for as long as the call.
            converted = f"_convert{at}({local})"
            if slot.kind[0] in ("plain", "enum"):
                steps.append(f"if {_is_unusual(local, slot.ctype)}: {local} = {converted}")
                converted = local
            elif _may_hold_callback(slot):
                steps.append(f"_lent{at} = {converted}")
                lent.append(converted := f"_lent{at}")
            by_address = is_stub and is_aggregate(slot.kind)
            passed.append(f"_byref({converted})" if by_address else converted)
            argtypes.append(
                ctypes.c_void_p if by_address or slot.kind[0] == "pointer" else slot.ctype
            )
        if self.is_variadic and not is_stub:
            passed.append("*[_variadic(_given) for _given in _more]")
        scope["_call"] = ctypes.CFUNCTYPE(restype, *argtypes, use_errno=True)(address)
        call = f"{'' if returns_struct else '_result = '}_call({', '.join(passed)})"
        if lent:
            steps.append(f"_lending[_frame()] = {', '.join(lent)},")
            steps += [f"try: {call}", "finally: del _lending[_frame()]"]
        else:
            steps.append(call)
        steps.append("if _pending: _raise_pending()")
        if status:
            scope["_failure"] = status[1]
            steps.append(f"if _result != {status[0]}: raise _failure({name!r}, _result)")
        steps.append("return _read(_result)" if scope["_read"] else "return _result")
        counts = [f"{local} is _required" for local in names[-1:]]
        if is_stub or not self.is_variadic:
            counts.append("_more")
        source = _SOURCE.format(
            parameters="".join(f"{local}=_required, " for local in names)
            + ("/, " if names else ""),
            names="".join(f"{local}, " for local in names),
            wrong_count=" or ".join(counts or ["False"]),
            steps="\n    ".join(steps),
        )
        exec(compile(source, f"<{name}>", "exec"), scope)
        function = scope["function"]
        function.__name__ = function.__qualname__ = name
        function.__doc__ = prototype
        return function

    def _count_error(self, name: str, prototype: str, given: list[Any]) -> ArgumentTypeError:
        count = sum(value is not _REQUIRED for value in given)
        missing = [slot.name for slot in self.parameters[count:] if slot.name]
        least = "at least " if self.is_variadic and self.parameters else ""
        return ArgumentTypeError(
            f"{name}: takes {least}{len(self.parameters)} arguments, not {count}"
            + (f"; {missing[0]} is missing" if missing else ""),
            f"It is: {prototype}" if prototype else "The header has its type.",
        )


def _result_converter(result: Slot) -> Callable[[Any, dict[Any, Any]], Any]:
    """For a callback. It notes in a dict what C has been given the address of."""
    name = "a callback's result"
    convert, is_double = conversions.stored_converter(result, name), result.ctype is ctypes.c_double

    def to_address(value: Any, kept: dict[Any, Any]) -> int:
        is_shared = result.kind[2] and type(value) in (bytes, str)
        address: Any = kept.get(value) if is_shared else None
        if address is None and (address := convert(value))._owner_:
            kept[value if is_shared else address] = address
        return int(address)

    def to_real(value: Any, _: dict[Any, Any]) -> float:
        if type(value) is float and is_double:
            return value
        number = numbers.plain_number(convert(value))
        if not isinstance(number, float | int):
            raise ArgumentValueError(
                f"{name} is {number}, and ctypes can return only what a double holds",
                "Round it with float().",
            )
        return number

    if result.kind[0] == "pointer":
        return to_address
    return to_real if numbers.is_real(result.ctype) else lambda value, _: convert(value)


def _names(parameters: Sequence[Slot]) -> list[str]:
    """The header's own, where Python can have them."""
    given = [slot.name.lstrip("_") for slot in parameters]
    return [
        name
        if name.isidentifier() and not keyword.iskeyword(name) and given.count(name) == 1
        else f"_{at + 1}"
        for at, name in enumerate(given)
    ]


def _may_hold_callback(slot: Slot) -> bool:
    record = getattr(slot.ctype, "_type_", slot.ctype)
    members = (ctype for _, ctype in getattr(record, "_fields_", ()))
    return slot.is_function_pointer or any(
        issubclass(ctype, callbacks.CFunction) for ctype in members
    )


def _is_unusual(name: str, ctype: Any) -> str:
    """A test for a value that cannot go straight to ctypes."""
    if limits := numbers.integer_range(ctype):
        return f"_type({name}) is not _int or not {limits[0]} <= {name} <= {limits[1]}"
    if ctype is ctypes.c_float:
        largest = numbers.LARGEST_FLOAT
        return f"_type({name}) is not _float or not {-largest} <= {name} <= {largest}"
    return f"_type({name}) is not _float" if numbers.is_real(ctype) else "True"
