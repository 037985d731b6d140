"""As much of torch's CUDA tensors as the bridge reads, on the stand-in runtime's memory."""

import ctypes
import math
import tempfile
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_int64, c_void_p, py_object
from types import SimpleNamespace

import numpy as np

from support.libraries import shared_object

_CUDA, _FLOAT, _UINT = 2, 2, 1
_CAPSULE_NAME = b"dlpack_exchange_api"
_new_capsule = PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _Described(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Describe = PYFUNCTYPE(c_int, py_object, POINTER(_Described))
_CurrentStream = PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))


class _Exchange(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("describe", _Describe),
        ("current_stream", _CurrentStream),
    )


class Tensor:
    """Wraps an array of a MockCupy."""

    def __init__(self, array):
        self.array, self.dtype, self.device = array, array.dtype, array.device.id
        self.extents = (c_int64 * len(array.shape))(*array.shape)
        # As torch, it always gives strides, and that of a lone element means nothing.
        steps = (math.prod(array.shape[axis + 1 :]) for axis in range(len(array.shape)))
        strides = (7 if size == 1 else step for size, step in zip(array.shape, steps, strict=True))
        self.strides = type(self.extents)(*strides)

    @property
    def _cdata(self):
        """Here, the size of its storage."""
        return math.prod(self.extents) * self.dtype.itemsize


# The functions that the bridge looks up in torch's libraries.
_FUNCTIONS = """
extern "C" int aoti_torch_get_storage_offset(long*, long* result) { return *result = 0; }
extern "C" int aoti_torch_get_storage_size(long* held, long* result) { return *result = *held, 0; }
namespace at { struct Tensor; }
namespace at::native {
bool is_neg(const Tensor&) { return false; }
bool is_conj(const Tensor&) { return false; }
bool is_inference(const Tensor&) { return false; }
}
namespace torch::autograd::impl { void bump_version(const at::Tensor&) {} }
namespace torch::profiler::impl { bool profilerEnabled() { return false; } }
namespace c10 {
struct TensorImpl { bool requires_grad() const; };
bool TensorImpl::requires_grad() const { return false; }
struct GradMode { static bool is_enabled(); };
bool GradMode::is_enabled() { return true; }
}
"""


class MockTensors:
    """Takes torch's place in a bridge, which then relies on it until the process ends."""

    def __init__(self, bridge, cupy):
        self._cupy = cupy
        functions = _Describe(self._describe), _CurrentStream(self._current_stream)
        self._exchange = _Exchange((1, 3), (), *functions)
        capsule = _new_capsule(ctypes.addressof(self._exchange), _CAPSULE_NAME, None)
        known = ("float64", "uint8")
        dtypes = tuple(np.dtype(name) if name in known else None for name in bridge.dtype_names)
        backend = SimpleNamespace(lends_device_memory=True, empty=self._fail)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(shared_object(_FUNCTIONS, ""))
            library = ctypes.CDLL(file.name)._handle
        others = self._empty, None, lambda: False, (), {"_current_level": -1}, library
        bridge.use_torch(backend, capsule, (Tensor, Tensor), dtypes, *others)

    def _fail(self, model, shape, dtype):
        raise MemoryError("the bridge asks for this only once `_empty` has failed")

    def _empty(self, *shape, dtype, device):
        with self._cupy.device(device):
            return Tensor(self._cupy.empty(shape, dtype))

    def _describe(self, tensor, described):
        dtype = _FLOAT if tensor.dtype.kind == "f" else _UINT, 8 * tensor.dtype.itemsize, 1, 0
        where = tensor.array.address, (_CUDA, tensor.device)
        described[0] = _Described(
            *where, len(tensor.extents), dtype, tensor.extents, tensor.strides
        )
        return 0

    def _current_stream(self, kind, device, stream):
        with self._cupy.device(device):
            stream[0] = self._cupy.stream
        return 0
