"""Arrays of any library, seen as dense memory."""

import math
import mmap
import sys
from typing import Any, NamedTuple, NoReturn

import numpy

from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.runtime.descriptions import HOST, Device
from extdeps.runtime.untraced import untraced

ITEM_SIZES = {
    **dict.fromkeys(("bool", "int8", "uint8"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}


class View(NamedTuple):
    """An array's memory, as native/exposures.h reads it."""

    owner: Any
    """Keeps the memory alive."""
    address: int
    shape: tuple[int, ...]
    dtype: str
    is_dense: bool
    """But for its alignment, which the bridge checks."""
    is_writable: bool


def known_dtype(dtype: str, name: str) -> str:
    if dtype not in ITEM_SIZES:
        raise ArgumentTypeError(
            f"{name} has the dtype {dtype}, which ops cannot take",
            f"Convert it to one of: {', '.join(ITEM_SIZES)}.",
        )
    return dtype


def is_masked(value: object) -> bool:
    masked = sys.modules.get("numpy.ma")
    return masked is not None and isinstance(value, masked.MaskedArray)


def refuse_output(name: str, problem: str) -> ArgumentValueError:
    return ArgumentValueError(
        f"{name} {problem}", "Give a dense, row-major array that can be written, or leave it out."
    )


@untraced
class ArrayBackend:
    """The arrays of one library. This one is NumPy's, and takes any buffer as well.

    The bridge calls these methods by name, for whatever it cannot do by itself.
    """

    may_be_claimed = False
    """Whether a call on such an array is first offered to the adapters."""
    makes_arrays = True
    """If not, results are NumPy's."""
    lends_device_memory = False
    """Whether `empty` is quick on a GPU, and ordered on the stream that `stream` gives."""
    saves_arrays = False
    """Whether to ask `may_be_saved`."""
    is_immutable = False
    """Whether every array is read-only, though `expose` may not say so."""
    wider_dtypes_hint = "Ask for another dtype."

    def device(self, array: Any, name: str) -> Device:
        return HOST

    def stream(self, array: Any, device: int) -> int:
        """The caller's current CUDA stream; 0 is the default one."""
        return 0

    def expose(self, array: Any, name: str, stream: int | None, writes: bool) -> object:
        """The array as it lies: a View, or a DLPack capsule. On a GPU it is ready on `stream`."""
        if writes and not isinstance(array, numpy.ndarray):
            raise refuse_output(name, f"is a {type(array).__name__}, not an array")
        values = _values(array, name)
        dtype, flags = known_dtype(values.dtype.name, name), values.flags
        is_dense = flags.c_contiguous and values.dtype.isnative
        is_writable = flags.writeable and not isinstance(array, numpy.generic)
        return View(values, values.ctypes.data, values.shape, dtype, is_dense, is_writable)

    def dense_copy(self, array: Any, name: str) -> Any:
        """On the same device, and of any library."""
        values = _values(array, name)
        return numpy.array(values, values.dtype.newbyteorder("="), order="C")

    def empty(self, model: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A new array, where `model` is."""
        if dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
            raise ArgumentTypeError(
                "an output is bfloat16, which NumPy lacks",
                "Use torch tensors (or like=), or import ml_dtypes.",
            )
        return numpy.empty(shape, dtype)

    def refuse_new_array(self, wanted: str, made: str) -> NoReturn:
        problem = f"would make {made}" if made != wanted else "does not make dense"
        raise ArgumentTypeError(
            f"an output is {wanted}, which this array library {problem}", self.wider_dtypes_hint
        )

    def is_protected(self, array: Any) -> bool:
        """Whether the system stops a write. A mapped file may be too large to read at each call."""
        while isinstance(array, numpy.ndarray | memoryview):
            array = array.obj if isinstance(array, memoryview) else array.base
        return isinstance(array, mmap.mmap) and memoryview(array).readonly

    def may_be_saved(self, array: Any) -> bool:
        """Whether a backward pass may yet read it, and so must be told if it is written."""
        return False

    def written(self, array: Any) -> None:
        """Called once an op has written into an array that the caller gave."""

    def duplicate(self, array: Any) -> Any:
        """A copy, of this library."""
        return array.copy()

    def trim(self, array: Any, shape: tuple[int, ...], was_given: bool) -> Any:
        """The part of an output that the op filled."""
        part = array.reshape(-1)[: math.prod(shape)].reshape(shape)
        # A view would keep all of the capacity alive.
        is_wasteful = not was_given and 2 * math.prod(shape) < math.prod(array.shape)
        return self.duplicate(part) if is_wasteful else part


def _values(array: Any, name: str) -> Any:
    exposes_buffer = isinstance(array, bytes)  # which NumPy would take for one string
    values = numpy.asanyarray(memoryview(array) if exposes_buffer else array)
    if is_masked(values):
        raise ArgumentTypeError(f"{name} is a masked array", "Pass its filled() values.")
    return numpy.asarray(values)


NUMPY = ArrayBackend()
