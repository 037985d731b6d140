"""What the bridge asks of Python, about values that it cannot read itself."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy

from extdeps.errors import ArgumentTypeError, DeviceError, Error, OutOfMemoryError
from extdeps.runtime.adapters import adapters
from extdeps.runtime.arrays import NUMPY, ArrayBackend, is_masked, known_dtype
from extdeps.runtime.calls import Dispatcher, OpCall
from extdeps.runtime.descriptions import (
    BOOL,
    FLOAT,
    INT,
    SHAPE,
    STRING,
    TENSOR,
    WORD,
    Device,
    device_name,
)
from extdeps.runtime.untraced import untraced

backends: dict[type, ArrayBackend] = {}
"""The bridge reads it too, and counts on nothing being taken out."""


@untraced
def backend_of(value: object) -> ArrayBackend | None:
    """None if it is no array."""
    kind = type(value)
    if backend := backends.get(kind):
        return backend
    backend = _find_backend(value)
    if backend and hasattr(kind, "__dlpack__"):  # else each object may answer differently
        backends[kind] = backend
    return backend


def _find_backend(value: object) -> ArrayBackend | None:
    if isinstance(value, numpy.ndarray | numpy.generic | memoryview):
        return NUMPY
    if isinstance(value, type):
        return None
    for adapter in adapters():
        if backend := adapter.backend_of(value):
            return backend
    if hasattr(value, "__dlpack__"):
        from extdeps.runtime.dlpack import ARRAY_API, DLPACK

        return ARRAY_API if hasattr(value, "__array_namespace__") else DLPACK
    if not (hasattr(value, "__array_interface__") or hasattr(value, "__array__")):
        try:
            memoryview(value).release()  # type: ignore[arg-type]
        except TypeError:
            return None
    return NUMPY


@untraced
def offer(
    op: Dispatcher,
    overload: int,
    arguments: tuple[Any, ...],
    arrays: Sequence[Any],
    outs: Sequence[Any] | None,
    like: Any,
    is_stateful: bool,
) -> Sequence[Any] | None:
    """The outputs, if a framework claims the call. If none does, the bridge goes on with it.

    A call that turns out to keep state is offered again, to the frameworks that are busy.
    """
    call = OpCall(op, overload, arguments)
    for adapter in adapters():
        if is_stateful and not adapter.is_busy():
            continue
        claim = adapter.claim_stateful if is_stateful else adapter.claim
        if (outputs := claim(call, arrays, outs, like)) is not None:
            return outputs
    return None


@untraced
def is_any_framework_busy() -> bool:
    for adapter in adapters():  # noqa: SIM110, since any() takes twice as long
        if adapter.is_busy():
            return True
    return False


@untraced
def refuse_allocation(
    error: BaseException, shape: tuple[int, ...], dtype: str, device: Device
) -> NoReturn:
    """`error` is what a backend's `empty` raised."""
    is_lack = isinstance(error, MemoryError | RuntimeError | ValueError | OverflowError)
    if isinstance(error, Error) or not is_lack:
        raise error
    raise OutOfMemoryError(
        f"cannot allocate {dtype}{list(shape)} on {device_name(device)}: {error}",
        "Check the shapes, or free memory.",
    )


@untraced
def to_builtin(value: Any, kind: int, list_depth: int, exactly: bool) -> object:
    """`value` as the int, bool, float, str or list that `kind` calls for, or None.

    A symbolic integer stays as it is.
    """
    if _is_more_than_its_numbers(value):
        return None
    if list_depth or kind == SHAPE:
        return _to_list(value, kind, list_depth, exactly)
    if isinstance(value, str):
        return "".join(value) if kind in (STRING, WORD) else None
    if kind == WORD:
        return _dtype_name(value)
    for adapter in adapters():
        if kind == INT and adapter.is_symbolic(value):
            return value
        value = adapter.plain_number(value)
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        if exactly and hasattr(value, "__dlpack__"):
            return None  # another overload takes it as an array
        value = value.item()
    if isinstance(value, bool):
        return value if kind == BOOL else None if exactly or kind == STRING else int(value)
    if isinstance(value, int) and (kind == INT or not exactly):
        number = int(value)
        return {INT: number, FLOAT: number, BOOL: bool(number) if number in (0, 1) else None}.get(
            kind
        )
    return float(value) if isinstance(value, float) and kind == FLOAT else None


def _is_more_than_its_numbers(value: Any) -> bool:
    """Whether a gradient, a tangent or a mask would be lost with the array around them."""
    if is_masked(value):
        return bool(numpy.ma.is_masked(value))
    return any(adapter.is_differentiated(value) for adapter in adapters())


def _to_list(value: Any, kind: int, list_depth: int, exactly: bool) -> list[Any] | None:
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return list(value)
    if exactly or kind == TENSOR:
        return None
    if len(getattr(value, "shape", ())) > 0 and hasattr(value, "tolist"):
        return list(value.tolist())
    is_one_extent = not list_depth and to_builtin(value, INT, 0, False) is not None
    return [value] if is_one_extent else None


@untraced
def to_dtype(value: Any) -> object:
    """For an argument that is named as a dtype: any spelling that NumPy takes, as its name."""
    if isinstance(value, str) and value in ("float", "double", "int"):
        return value  # Jittor's, where they are 32, 64 and 32 bits wide
    try:
        return _dtype_name(value) or numpy.dtype(value).name
    except (TypeError, ValueError, SyntaxError):
        return value


def _dtype_name(value: Any) -> str | None:
    for adapter in adapters():
        if name := adapter.dtype_name(value):
            return name
    if any(value is builtin for builtin in (float, int, bool)):
        return str(value.__name__)
    if not isinstance(value, type | numpy.dtype):
        return None
    try:
        return str(numpy.dtype(value).name)
    except TypeError:
        return None


@untraced
def refuse_non_array(value: object, name: str) -> NoReturn:
    raise ArgumentTypeError(f"{name} must be an array, not {type(value).__name__}")


def refuse_devices(first: str, its_device: Device, second: str, device: Device) -> NoReturn:
    raise DeviceError(
        f"{first} is on {device_name(its_device)}, and {second} is on {device_name(device)}",
        "Move them to one device.",
    )


def refuse_dtype(dtype: str | tuple[int, int, int], name: str) -> None:
    from extdeps.runtime.dlpack import dtype_text

    known_dtype(dtype if isinstance(dtype, str) else dtype_text(*dtype), name)


def refuse_capsule(name: str) -> NoReturn:
    from extdeps.runtime.dlpack import cannot_export

    raise cannot_export(name, "its capsule is of an unknown kind or version")


def refuse_strides(name: str) -> NoReturn:
    from extdeps.runtime.dlpack import strided

    raise strided(name)


def log(level: int, text: bytes) -> None:
    import logging

    logging.getLogger("extdeps.ops").log(level, "%s", text.decode(errors="replace"))
