"""As much of CuPy as extdeps uses, on the stand-in runtime's memory and streams."""

import ctypes
import math
import threading
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np

_CUDA = 2
_LEGACY_STREAM = 1
_ANY_DIRECTION = 4
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class MockCupy(ModuleType):
    """Put it in sys.modules as "cupy"."""

    def __init__(self, runtime):
        super().__init__("cupy")
        self.runtime = runtime
        self.ndarray = Array
        self.cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=self.stream))
        self._local = threading.local()

    @property
    def stream(self):
        """The current device's current stream."""
        return vars(self._local).get(self.runtime.ask("cudaGetDevice"), 0)

    def device(self, number):
        """A context in which that device is the current one."""
        return Device(self.runtime, number)

    @contextmanager
    def new_stream(self, non_blocking=False):
        """A context in which the current device has a new current stream, which it gives."""
        device, previous = self.runtime.ask("cudaGetDevice"), self.stream
        vars(self._local)[device] = self.runtime.ask("cudaStreamCreateWithFlags", int(non_blocking))
        try:
            yield self.stream
        finally:
            vars(self._local)[device] = previous

    @contextmanager
    def capture(self, non_blocking=False):
        """A context that captures a new current stream. It gives a function that replays it."""
        with self.new_stream(non_blocking) as stream, self.runtime.capturing(stream) as replay:
            yield replay

    def empty(self, shape, dtype, offset=0):
        """`offset` elements lie before the array in its allocation."""
        return Array(self, tuple(shape), np.dtype(dtype), offset)

    def asarray(self, values, offset=0):
        values = np.asarray(values, order="C")
        array = self.empty(values.shape, values.dtype, offset)
        array.set(values)
        return array


class Device:
    def __init__(self, runtime, number):
        self._runtime, self.id = runtime, number
        self._outer = threading.local()

    def __enter__(self):
        vars(self._outer).setdefault("stack", []).append(self._runtime.ask("cudaGetDevice"))
        self._runtime.call("cudaSetDevice", self.id)

    def __exit__(self, *_):
        self._runtime.call("cudaSetDevice", self._outer.stack.pop())


class Array:
    def __init__(self, cupy, shape, dtype, offset):
        self._cupy, self._start = cupy, 0
        self.shape, self.dtype = shape, dtype
        self.device = cupy.device(cupy.runtime.ask("cudaGetDevice"))
        self.nbytes = math.prod(shape) * dtype.itemsize
        try:
            size = self.nbytes + offset * dtype.itemsize
            self._start = cupy.runtime.ask("cudaMallocAsync", size, cupy.stream)
        except AssertionError:
            raise MemoryError("the stand-in is out of memory") from None
        self.address = self._start + offset * dtype.itemsize

    def __del__(self):
        with self.device:
            self._cupy.runtime.call("standin_return_to_framework", self._start, self._cupy.stream)

    def transfer(self, target, source):
        with self.device:
            ends = target, source, self.nbytes
            self._cupy.runtime.call("cudaMemcpyAsync", *ends, _ANY_DIRECTION, self._cupy.stream)

    def get(self):
        values = np.empty(self.shape, self.dtype)
        self.transfer(values.ctypes.data, self.address)
        return values

    def set(self, values):
        values = np.asarray(values, self.dtype, order="C")
        self.transfer(self.address, values.ctypes.data)

    def copy(self, order):
        return self._cupy.asarray(self.get())

    def __dlpack_device__(self):
        return _CUDA, self.device.id

    def __dlpack__(self, stream):
        assert stream != 0, "DLPack forbids the stream 0"
        # As CuPy, it orders the consumer after the current device's stream, not after its own's.
        current, runtime = self._cupy.stream or _LEGACY_STREAM, self._cupy.runtime
        if stream not in (current, -1):
            event = runtime.ask("cudaEventCreateWithFlags", 0)
            runtime.call("cudaEventRecord", event, current)
            with self.device:
                runtime.call("cudaStreamWaitEvent", stream, event, 0)
        # NumPy describes the memory without reading it, and keeps `holder` alive.
        layout = {"shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False)}
        holder = SimpleNamespace(array=self, __array_interface__={**layout, "version": 3})
        capsule = np.asarray(holder).__dlpack__()
        tensor = _capsule_pointer(capsule, b"dltensor")
        ctypes.c_void_p.from_address(tensor).value = self.address  # null, if it is empty
        after_data = tensor + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(after_data)[:] = self.__dlpack_device__()
        return capsule
