"""The few calls of the CUDA runtime that moving arrays takes."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from extdeps.cuda.driver import NO_DRIVER_HINT, driver
from extdeps.errors import DeviceError, OpError, OutOfMemoryError

_OUT_OF_MEMORY = 2
_INFER_DIRECTION = 4
_RELAXED_CAPTURE = 2
_PINNED = _ON_DEVICE = 1
_RELEASE_THRESHOLD = 4
_SUPPORTS_POOLS = 115

_POOL_KEEPS_BYTES = 128 << 20
"""The default pool keeps none, so each call would map its scratch memory again."""

_pools: dict[tuple[int, int], ctypes.c_void_p] = {}
"""By runtime and device. All op libraries share them, so that the bound holds for the process."""
_pools_lock = threading.Lock()


class _PoolProperties(ctypes.Structure):
    """cudaMemPoolProps."""

    _fields_ = (
        ("allocation_type", ctypes.c_int),
        ("handle_types", ctypes.c_int),
        ("location_type", ctypes.c_int),
        ("device", ctypes.c_int),
        ("zeros", ctypes.c_uint64 * 9),
    )


class CudaRuntime:
    def __init__(self, cudart: ctypes.CDLL) -> None:
        self._cudart = cudart
        self._describe = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(
            ("cudaGetErrorString", cudart)
        )
        self._has_gpu = False
        self._unpooled: set[int | None] = set()

    def address_of(self, function: str) -> int:
        return ctypes.cast(getattr(self._cudart, function), ctypes.c_void_p).value or 0

    def why_unusable(self) -> DeviceError | None:
        if self._has_gpu:
            return None
        count = ctypes.c_int(0)  # without a driver it is left unwritten
        status = self._cudart.cudaGetDeviceCount(ctypes.byref(count))
        self._has_gpu = status == 0 and count.value > 0
        if self._has_gpu:
            return None
        if driver().version is None:
            return DeviceError(f"it needs a GPU, and {driver().problem}", NO_DRIVER_HINT)
        return DeviceError(
            f"it needs a GPU, and CUDA finds none: {self._describe(status).decode()}",
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; `extdeps doctor` shows what was found.",
        )

    def refuse_capture(self, stream: int) -> None:
        """Comes before work that the host will wait for, which would spoil a graph capture."""
        if self._is_capturing(stream):
            raise OpError(
                "a call with arrays on the host cannot be captured in a CUDA graph",
                "Move them to the GPU before the capture.",
            )

    def _is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        self._call("cudaStreamIsCapturing", ctypes.c_void_p(stream), ctypes.byref(status))
        return bool(status.value)

    @contextmanager
    def outside_captures(self) -> Iterator[None]:
        """Lets this thread allocate and wait without spoiling the capture of another stream."""
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        self._call("cudaThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            yield
        finally:
            self._call("cudaThreadExchangeStreamCaptureMode", ctypes.byref(mode))

    def allocate(self, size: int, device: int, stream: int) -> int:
        address = ctypes.c_void_p()
        length = ctypes.c_size_t(max(size, 1))
        if pool := self._pool(device):
            source = pool, ctypes.c_void_p(stream)
            self._call("cudaMallocFromPoolAsync", ctypes.byref(address), length, *source)
        else:
            self._call("cudaMalloc", ctypes.byref(address), length)
            self._unpooled.add(address.value)
        return address.value or 0

    def _pool(self, device: int) -> ctypes.c_void_p:
        """Null for a GPU that has no pools, as a virtual one may not."""
        key = self._cudart._handle, device
        with _pools_lock:
            if key not in _pools:
                has_pools = ctypes.c_int()
                self._call(
                    "cudaDeviceGetAttribute", ctypes.byref(has_pools), _SUPPORTS_POOLS, device
                )
                _pools[key] = self._new_pool(device) if has_pools else ctypes.c_void_p()
            return _pools[key]

    def _new_pool(self, device: int) -> ctypes.c_void_p:
        pool, kept = ctypes.c_void_p(), ctypes.c_uint64(_POOL_KEEPS_BYTES)
        properties = _PoolProperties(_PINNED, 0, _ON_DEVICE, device)
        self._call("cudaMemPoolCreate", ctypes.byref(pool), ctypes.byref(properties))
        self._call("cudaMemPoolSetAttribute", pool, _RELEASE_THRESHOLD, ctypes.byref(kept))
        return pool

    def free(self, address: int, stream: int) -> None:
        if address in self._unpooled:
            self._unpooled.remove(address)
            self._call("cudaFree", ctypes.c_void_p(address))  # it waits for the work that uses it
        else:
            self._call("cudaFreeAsync", ctypes.c_void_p(address), ctypes.c_void_p(stream))

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        if size:
            ends = ctypes.c_void_p(target), ctypes.c_void_p(source)
            queue = ctypes.c_void_p(stream)
            self._call("cudaMemcpyAsync", *ends, ctypes.c_size_t(size), _INFER_DIRECTION, queue)

    def read(self, target: int, source: int, size: int, stream: int) -> bool:
        """Copies to the host and waits, unless that would spoil a graph's capture."""
        if self._is_capturing(stream):
            return False
        with self.outside_captures():
            self.copy(target, source, size, stream)
            self.wait_for(stream)
        return True

    def fill(self, target: int, byte: int, size: int, stream: int) -> None:
        length, queue = ctypes.c_size_t(size), ctypes.c_void_p(stream)
        self._call("cudaMemsetAsync", ctypes.c_void_p(target), byte, length, queue)

    def wait_for(self, stream: int) -> None:
        self._call("cudaStreamSynchronize", ctypes.c_void_p(stream))

    def _call(self, name: str, *arguments: object) -> None:
        self.check(name, getattr(self._cudart, name)(*arguments))

    def check(self, name: str, status: int) -> None:
        if status == 0:
            return
        self._cudart.cudaGetLastError()  # else the next launch would report it again
        message = f"{name} failed: {self._describe(status).decode()}"
        if status == _OUT_OF_MEMORY:
            raise OutOfMemoryError(message, "Free memory on the GPU, or use smaller arrays.")
        raise DeviceError(
            message, "An earlier kernel may be the cause: try CUDA_LAUNCH_BLOCKING=1."
        )
