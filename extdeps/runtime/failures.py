"""Putting a failed call into words."""

import reprlib
from collections.abc import Sequence
from typing import Any

from extdeps import errors
from extdeps.runtime import descriptions as abi
from extdeps.runtime.descriptions import Argument, Overload

_KIND_NAMES = {
    abi.TENSOR: "an array",
    abi.INT: "an integer",
    abi.BOOL: "True or False",
    abi.FLOAT: "a number",
    abi.STRING: "a string",
    abi.WORD: "a dtype or a word",
    abi.SHAPE: "a sequence of integers",
}


def failed_step(
    overloads: Sequence[Overload], status: int, message: str, tensors: Sequence[tuple[str, Any]]
) -> errors.Error:
    text = f"{overloads[0].name}: {message}"
    if status in (abi.INVALID_ARGUMENT, abi.BAD_BUFFER):
        given = ", ".join(f"{name}: {_layout(array)}" for name, array in tensors)
        return errors.ArgumentValueError(
            f"{text}\n  given {given}" if given else text, _usage(overloads)
        )
    if status == abi.OUT_OF_MEMORY:
        return errors.OutOfMemoryError(text, "Free memory, or use smaller arrays.")
    if status == abi.DEVICE_ERROR:
        return errors.DeviceError(text, "`extdeps doctor` checks the driver and the libraries.")
    return errors.OpError(text)


def mismatched_arguments(
    overloads: Sequence[Overload], mismatches: Sequence[tuple[str, str, object]]
) -> errors.Error:
    reasons = [
        _reason(overload, *mismatch)
        for overload, mismatch in zip(overloads, mismatches, strict=True)
    ]
    is_value = any(what in ("range", "text") for what, _, _ in mismatches)
    kind = errors.ArgumentValueError if is_value else errors.ArgumentTypeError
    name = overloads[0].name
    if len(overloads) > 1:
        lines = (
            f"\n  {overload.signature}: {why}"
            for overload, why in zip(overloads, reasons, strict=True)
        )
        return kind(f"{name}: no form takes these arguments:{''.join(lines)}", "Use one of them.")
    what, _, given = mismatches[0]
    names = [parameter.name for parameter in overloads[0].parameters]
    hint = errors.suggest(str(given), [*names, "out", "like"]) if what == "unknown" else ""
    return kind(f"{name}: {reasons[0]}", f"{hint} {_usage(overloads)}".strip())


def _reason(overload: Overload, what: str, name: str, given: object) -> str:
    if what == "type":
        parameter = next(parameter for parameter in overload.parameters if parameter.name == name)
        return f"{name} must be {_wanted(parameter)}, not {_brief(given)}"
    return {
        "too many": f"takes up to {len(overload.arguments)} arguments, not {_brief(given)}",
        "missing": f"the argument {name} is missing",
        "twice": f"the argument {name} is given twice",
        "unknown": f"there is no argument {_brief(given)}",
        "range": f"{name} is out of range",
        "text": f"{name} holds a NUL or a lone surrogate",
    }[what]


def _wanted(parameter: Argument) -> str:
    return "a list, each item " * parameter.list_depth + _KIND_NAMES[parameter.kind]


def _brief(value: object) -> str:
    if isinstance(value, str | float | None) or (
        isinstance(value, int) and value.bit_length() < 99
    ):
        return reprlib.repr(value)
    return (
        f"an array ({_layout(value)})" if hasattr(value, "dtype") else f"a {type(value).__name__}"
    )


def _layout(array: Any) -> str:
    dtype = str(getattr(array, "dtype", type(array).__name__)).removeprefix("torch.")
    shape = getattr(array, "shape", None)
    return f"{dtype} of shape {tuple(shape)}" if isinstance(shape, tuple) else dtype


def _usage(overloads: Sequence[Overload]) -> str:
    return "Call it as " + " or ".join(overload.signature for overload in overloads)
