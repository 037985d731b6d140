"""Checking what is given for a pointer: a ctypes object, a string, a buffer or an array."""

from __future__ import annotations

import ctypes
import math
import os
import sys

from extdeps.bindings import memory, numbers
from extdeps.bindings.callbacks import CFunction, c_function_of, keep
from extdeps.bindings.dtypes import BYTES, dtypes_of, has_layout
from extdeps.bindings.numbers import BY_REFERENCE, wrong_type
from extdeps.bindings.probe import CType
from extdeps.bindings.strings import Addressed, ArrayString
from extdeps.errors import ArgumentTypeError, ArgumentValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from extdeps.bindings.numbers import Converter

_CTYPES_OBJECTS = (ctypes.c_int.__mro__[-2], BY_REFERENCE)
_MOST_REMEMBERED = 16  # each length of array is a type
CHARS = [["plain", name] for name in ("c_char", "c_byte", "c_ubyte")]
POINTERS = (ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p, CFunction)
_PASSED_AS_IT_IS = (
    *POINTERS,
    BY_REFERENCE,
    bytes,
    ctypes.Array,
    ctypes.c_wchar_p,
    ctypes.py_object,
)


def pointer(ctype: Any, kind: CType, name: str, has_length: bool) -> Converter:
    _, pointee, is_const = kind
    is_wide = pointee[::2] == ["plain", "wide"]
    target: Any = {ctypes.c_void_p: None, ctypes.c_char_p: ctypes.c_char}.get(ctype, ctype._type_)
    targets: tuple[Any, ...] = (target,)
    if pointee[0] == "enum" and ctypes.sizeof(target) == 4:  # its sign is the compiler's choice
        targets = ctypes.c_int, ctypes.c_uint
    elif is_wide:
        targets = target, ctypes.c_wchar
    dtypes = None if target is None else sum(map(dtypes_of, targets[: 1 if is_wide else 2]), ())
    takes_bytes = is_const and (dtypes is None or "uint8" in dtypes)
    lengths = _lengths_of(target)
    from_ctypes = _ctypes_converter(targets, is_const, name)
    passed: set[tuple[type, Any]] = set()

    def convert(value: Any) -> Any:
        # The usual case first: a NumPy array of a dtype that has passed before.
        if passed and (type(value), getattr(value, "dtype", None)) in passed:
            flags = value.flags
            if flags.c_contiguous and flags.aligned and (is_const or flags.writeable):
                return value.ctypes.data
        if value is None or (takes_bytes and type(value) is bytes):
            return value
        if isinstance(value, _CTYPES_OBJECTS):
            return from_ctypes(value)
        if isinstance(value, Addressed) and (dtypes is None or "uint8" in dtypes):
            if is_const and (target or has_length):
                return value.argument(name, has_length)
            if not (value.is_const and (target or isinstance(value, ArrayString))):
                return value.address
            value = b""  # which is refused as read-only
        if isinstance(value, str | os.PathLike) and is_const:
            if pointee in CHARS:
                return encoded(value, name)
            if is_wide:
                return ctypes.create_unicode_buffer(_without_nul(value, name))
        is_integer = type(value) in (int, memory.Address)
        if is_integer and (value == 0 or (target is None and 0 < value < 1 << 64)):
            return value
        address, dtype = _array_address(value, dtypes, is_const, name)
        if target and getattr(dtype, "kind", "") == "V":
            _require_layout(address, dtype, target, name)
        elif lengths and not str(dtype).startswith("complex"):
            _require_shape(tuple(getattr(value, "shape", ())), lengths, name)
        elif type(value) is sys.modules["numpy"].ndarray:
            passed.add((type(value), value.dtype))
        return address

    return convert


def variadic(value: Any, name: str) -> Any:
    """Promotes as C does. Integers go as 64 bits, which on our processors serves for an int too."""
    if isinstance(value, Addressed):
        value = value.argument(name, has_length=False)
        return ctypes.c_void_p(value) if type(value) is int else value
    if isinstance(value := c_function_of(value), CFunction):
        return keep(value)
    if value is None or isinstance(value, _PASSED_AS_IT_IS):
        return memory.place_of(_referent(value)) or value
    if isinstance(value, ctypes.Structure) and getattr(value, "_is_natural_", True):
        return value
    if isinstance(value, str | os.PathLike):
        return encoded(value, name)
    if callable(value):
        raise ArgumentTypeError(
            f"{name} is a Python callable, and `...` does not say how C will call it",
            "Wrap it in the header's function pointer type.",
        )
    if isinstance(value, ctypes.Structure | ctypes.Union):
        raise ArgumentTypeError(
            f"{name} is a {type(value).__name__}, which ctypes cannot pass by value as C does",
            "For its address, pass byref(x).",
        )
    if isinstance(value, ctypes.c_char | ctypes.c_wchar):
        is_signed = isinstance(value, ctypes.c_char) and os.uname().machine == "x86_64"
        value = int.from_bytes(bytes(value), sys.byteorder, signed=is_signed)
    is_array = hasattr(value, "__dlpack__") and hasattr(type(value), "__len__")
    if is_array and getattr(value, "ndim", None) == 0:
        raise ArgumentTypeError(
            f"{name} is an array without axes, and `...` does not say whether C wants a pointer",
            "Pass x.item() for its number, or x.reshape(1) for its address.",
        )
    is_long = isinstance(value, ctypes.c_longdouble) or type(value).__name__ == "longdouble"
    number = numbers.plain_number(value)
    if getattr(number, "ndim", 0) or not (hasattr(number, "__float__") or hasattr(number, "imag")):
        return ctypes.c_void_p(_array_address(value, None, True, name)[0])
    if not hasattr(number, "__index__"):
        return numbers.to_real(number, ctypes.c_longdouble if is_long else ctypes.c_double, name)
    return ctypes.c_uint64(numbers.to_integer(number, (-(2**63), 2**64 - 1), name, "64 bits"))


def address_in(converted: Any) -> int:
    """Where a converter's result points. ctypes.cast alone would tie it up in a cycle."""
    if isinstance(converted, POINTERS):
        return ctypes.c_void_p.from_buffer(converted).value or 0
    if isinstance(converted, ctypes.Array):
        return ctypes.addressof(converted)
    return ctypes.cast(converted, ctypes.c_void_p).value or 0


def encoded(text: str | os.PathLike[str], name: str) -> bytes:
    try:
        if isinstance(text, os.PathLike):
            return os.fsencode(_without_nul(text, name))
        return _without_nul(text, name).encode(errors="surrogateescape")
    except UnicodeError:
        raise ArgumentValueError(f"{name} holds a lone surrogate", "Pass bytes instead.") from None


def _without_nul(text: str | os.PathLike[str], name: str) -> str:
    if "\0" in (string := os.fspath(text)):
        raise ArgumentValueError(f"{name} holds a NUL", "Pass bytes or an array instead.")
    return string


def _ctypes_converter(targets: tuple[Any, ...], is_const: bool, name: str) -> Converter:
    """It remembers the types that have passed, where nothing but the types decided it."""
    takes_address: dict[tuple[type, type], bool] = {}

    def convert(value: Any) -> Any:
        subject = value._obj if type(value) is BY_REFERENCE else value
        if isinstance(value, ctypes._Pointer) and (target := _held_target(value)) is not None:
            subject = target
        key = type(value), type(subject)
        # What has its own memory is not const.
        if (known := takes_address.get(key)) is not None and subject._b_needsfree_:
            return ctypes.byref(value) if known else value
        passed = _from_ctypes(value, targets, is_const, name)
        is_handle = isinstance(value, ctypes._Pointer) and passed is subject
        is_plain = is_handle or not isinstance(subject, POINTERS)
        is_writable = is_const or not getattr(value, "_is_const_", False)
        if is_plain and is_writable and len(takes_address) < _MOST_REMEMBERED:
            takes_address[key] = passed is not value
        return passed

    return convert


def _from_ctypes(value: Any, targets: tuple[Any, ...], is_const: bool, name: str) -> Any:
    passed = _as_pointer(value, targets, name)
    referent = _referent(passed)
    view = passed if referent is None else referent
    if isinstance(referent, POINTERS):
        passed = memory.place_of(referent) or passed
        is_read_only = hasattr(referent, "_origin_") and vars(referent)["_origin_"].is_const
    else:
        is_read_only = memory.is_const(view) and (targets[0] or _is_in_a_const_variable(view))
        is_read_only = is_read_only or _points_at_bytes(passed)
    if is_read_only and not is_const:
        raise ArgumentValueError(
            f"{name} is read-only, and the pointer is not const",
            "Pass a copy that can be written, or if nothing is, ctypes.cast its address.",
        )
    return passed


def _points_at_bytes(value: Any) -> bool:
    """True of c_char_p(b"..."), until C points it elsewhere."""
    held = value._objects if isinstance(value, ctypes.c_char_p) else None
    return isinstance(held, bytes) and address_in(held) == address_in(value)


def _is_in_a_const_variable(view: Any) -> bool:
    """What is only pointed at as const may be a `void*`: to be freed, or as a callback's data."""
    return "_is_const_" in vars(memory.root_of(view))


def _referent(value: Any) -> Any:
    """The x of byref(x) or pointer(x)."""
    if type(value) is BY_REFERENCE:
        return value._obj
    target = _held_target(value) if isinstance(value, ctypes._Pointer) else None
    is_target = target is not None and ctypes.addressof(target) == address_in(value)
    return target if is_target else None


def _held_target(pointer: Any) -> Any:
    """ctypes keeps it under this key. A pointer from a cast holds whatever its source held."""
    target = pointer._objects.get("1") if type(pointer._objects) is dict else None
    return target if isinstance(target, _CTYPES_OBJECTS[0]) else None


def _as_pointer(value: Any, targets: tuple[Any, ...], name: str) -> Any:
    """As ctypes has it, except that a c_void_p may stand for any pointer."""
    if targets[0] is None:
        if isinstance(value, CFunction):
            return keep(value)
        is_address = isinstance(value, (*POINTERS, BY_REFERENCE, ctypes.Array))
        return value if is_address else ctypes.byref(value)
    if isinstance(value, targets) or _is_same(type(value), targets[0]):
        return ctypes.byref(value)
    if isinstance(value, ctypes.c_void_p):
        if not value and issubclass(targets[0], POINTERS):
            raise ArgumentValueError(
                f"{name} is a null c_void_p, which may be the pointer or the place for one",
                "Pass None for a null pointer, or byref(x) for C to fill it.",
            )
        return value
    item = ctypes.c_char if isinstance(value, ctypes.c_char_p) else getattr(value, "_type_", None)
    item = type(value._obj) if isinstance(value, BY_REFERENCE) else item
    while isinstance(item, type):
        are_pointers = item is ctypes.c_void_p and issubclass(targets[0], POINTERS)
        if (
            issubclass(item, targets)
            or _is_same(item, targets[0])
            or are_pointers
            or dtypes_of(item) == dtypes_of(targets[0]) == BYTES
        ):
            return value
        item = item._type_ if issubclass(item, ctypes.Array) else None
    raise wrong_type(name, f"a pointer to {targets[0].__name__}", value)


def _is_same(given: Any, wanted: Any) -> bool:
    """An array or a pointer that checks its items is the same as ctypes' own."""
    for backend in (ctypes.Array, ctypes._Pointer):
        if issubclass(given, backend) and issubclass(wanted, backend):
            lengths = {getattr(kind, "_length_", 0) for kind in (given, wanted)}
            return len(lengths) == 1 and _is_same(given._type_, wanted._type_)
    return given is wanted


def _lengths_of(ctype: Any) -> tuple[int, ...]:
    return (ctype._length_, *_lengths_of(ctype._type_)) if hasattr(ctype, "_length_") else ()


def _require_shape(shape: tuple[int, ...], lengths: tuple[int, ...], name: str) -> None:
    """For a pointer to arrays. A length of 0 is one that the header does not fix."""
    if len(shape) < 2 or 0 in lengths or shape[-1] == math.prod(lengths):
        return
    if shape[-len(lengths) :] != lengths:
        raise ArgumentValueError(
            f"{name} has the shape {shape}, and C reads it in items of the shape {lengths}",
            "Transpose and copy it, or pass it flat.",
        )


def _require_layout(address: int, dtype: Any, target: Any, name: str) -> None:
    if not has_layout(dtype, target):
        raise ArgumentTypeError(
            f"{name} has the dtype {dtype}, whose fields are not those of a {target.__name__}",
            "Give each field the type and the offset that it has in C.",
        )
    if address % ctypes.alignment(target):
        raise ArgumentValueError(f"{name} is unaligned", "Pass a copy.")


def _array_address(
    value: Any, dtypes: tuple[str, ...] | None, is_const: bool, name: str
) -> tuple[int, Any]:
    """With its dtype, which is NumPy's or else a name."""
    address, dtype, is_dense, is_writable = _memory_of(value, name, writes=not is_const)
    if dtypes is not None and getattr(dtype, "name", dtype) not in dtypes:
        wanted = f"have the dtype {dtypes[0]}" if dtypes else "be a handle that the library gave"
        raise ArgumentTypeError(f"{name} must {wanted}, and has {dtype}", "It is never converted.")
    if not is_dense:
        raise ArgumentValueError(
            f"{name} is strided, unaligned or byte-swapped",
            "Pass a dense, row-major array: a copy, or for a column-major one its transpose.",
        )
    if not (is_const or is_writable):
        raise ArgumentValueError(
            f"{name} is read-only, and the pointer is not const", "Pass a copy that can be written."
        )
    return address, dtype


def _memory_of(value: Any, name: str, writes: bool) -> tuple[int, Any, bool, bool]:
    """Its address and dtype, and whether it is dense and can be written."""
    import numpy

    if type(value) is not numpy.ndarray:
        from extdeps import frameworks as frameworks  # which registers their adapters
        from extdeps.runtime.arrays import NUMPY, is_masked
        from extdeps.runtime.descriptions import HOST
        from extdeps.runtime.dlpack import DlpackBackend, cannot_export
        from extdeps.runtime.hooks import backend_of

        backend = backend_of(value) or NUMPY
        if not (backend is NUMPY or isinstance(backend, DlpackBackend)):
            view: Any = backend.expose(value, name, None, writes)
            if writes:
                backend.written(value)
            return view.address, view.dtype, view.is_dense, view.is_writable
        try:
            if backend.device(value, name) != HOST:
                return _on_a_gpu(value.__cuda_array_interface__)
            if backend is not NUMPY:
                value = numpy.from_dlpack(value)
            elif is_masked(value) or isinstance(value, numpy.generic):
                raise TypeError
            elif not isinstance(value, numpy.ndarray):
                value = numpy.asarray(memoryview(value))
        except TypeError:
            raise wrong_type(name, "an array, a buffer or a ctypes pointer", value) from None
        except (AttributeError, BufferError, RuntimeError, ValueError) as error:
            raise cannot_export(name, error) from None
    if value.dtype.hasobject:
        raise wrong_type(name, "an array of plain data", value.flat[0] if value.size else value)
    is_dense = value.flags.c_contiguous and value.flags.aligned and value.dtype.isnative
    return value.ctypes.data, value.dtype, is_dense, value.flags.writeable


def _on_a_gpu(facts: dict[str, Any]) -> tuple[int, Any, bool, bool]:
    dtype = sys.modules["numpy"].dtype(facts["typestr"])
    step, is_dense = dtype.itemsize, True
    for extent, stride in reversed(
        [*zip(facts["shape"], facts.get("strides") or (), strict=False)]
    ):
        step, is_dense = step * extent, is_dense and (extent <= 1 or stride == step)
    return facts["data"][0], dtype.name, is_dense, not facts["data"][1]
