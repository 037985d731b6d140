"""Arrays of any library that speaks DLPack. The bridge reads their capsules."""

from typing import Any

import numpy

from extdeps.errors import ArgumentTypeError, ArgumentValueError, DeviceError
from extdeps.runtime.arrays import NUMPY, ArrayBackend
from extdeps.runtime.descriptions import CPU, CUDA, HOST, Device
from extdeps.runtime.untraced import untraced

_PINNED_HOST, _MANAGED = 3, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_LEGACY_STREAM = 1  # DLPack forbids 0, which is what CUDA calls it


@untraced
class DlpackBackend(ArrayBackend):
    """A library that offers nothing but DLPack."""

    makes_arrays = False

    def device(self, array: Any, name: str) -> Device:
        try:
            kind, number = array.__dlpack_device__()
        except (AttributeError, BufferError, TypeError, ValueError) as error:
            raise cannot_export(name, error) from None
        if kind in (CPU, _PINNED_HOST):
            return HOST
        if kind in (CUDA, _MANAGED):
            return (CUDA, number)
        raise DeviceError(
            f"{name} is on a device of DLPack's type {kind}", "Move it to the CPU or an NVIDIA GPU."
        )

    def expose(self, array: Any, name: str, stream: int | None, writes: bool) -> object:
        ordering = None if stream is None else stream or _LEGACY_STREAM
        try:
            try:
                if ordering is None:
                    return array.__dlpack__(max_version=(1, 0))
                return array.__dlpack__(max_version=(1, 0), stream=ordering)
            except TypeError:
                return array.__dlpack__(stream=ordering) if ordering else array.__dlpack__()
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise cannot_export(name, error) from None

    def dense_copy(self, array: Any, name: str) -> Any:
        if self.device(array, name) == HOST:
            try:
                return NUMPY.dense_copy(numpy.from_dlpack(array), name)
            except (BufferError, RuntimeError):  # bfloat16
                pass
        raise strided(name)


@untraced
class ArrayApiBackend(DlpackBackend):
    """One that also has the standard functions to make arrays."""

    makes_arrays = True

    def empty(self, model: Any, shape: tuple[int, ...], dtype: str) -> Any:
        namespace = model.__array_namespace__()
        array = namespace.empty(shape, dtype=getattr(namespace, dtype, dtype), device=model.device)
        return array if shape else self.duplicate(array)  # a scalar may be a shared constant

    def dense_copy(self, array: Any, name: str) -> Any:
        if self.device(array, name) == HOST and "bfloat" not in str(array.dtype):
            return super().dense_copy(array, name)
        return self.duplicate(array)

    def duplicate(self, array: Any) -> Any:
        return array.__array_namespace__().asarray(array, copy=True)


DLPACK, ARRAY_API = DlpackBackend(), ArrayApiBackend()


def dtype_text(code: int, bits: int, lanes: int) -> str:
    return f"{_KINDS.get(code, '?')}{bits}" + (f"x{lanes}" if lanes != 1 else "")


def strided(name: str) -> ArgumentValueError:
    return ArgumentValueError(f"{name} is strided, or overlaps out", "Pass a dense copy of it.")


def cannot_export(name: str, cause: object) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{name} cannot be read through DLPack: {cause}", "Pass a concrete array on one device."
    )
