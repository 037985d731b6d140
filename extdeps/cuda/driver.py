"""NVIDIA's driver and GPUs, asked without starting CUDA, which a forked child could not use."""

import ctypes
from functools import cache
from typing import NamedTuple

from extdeps.facts import fact
from extdeps.hook.isolation import path_of

_STUB_LIBRARY = 34
NO_DRIVER_HINT = (
    "Install NVIDIA's driver, or give the container a GPU (`docker run --gpus all`). "
    "`extdeps doctor` shows what was found."
)


class Driver(NamedTuple):
    version: tuple[int, int] | None
    """The newest CUDA that it supports."""
    problem: str = ""


class Gpu(NamedTuple):
    name: str
    capability: int
    """Such as 90."""


@fact
@cache
def driver() -> Driver:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Driver(None, "no NVIDIA driver is installed: libcuda.so.1 was not found")
    number = ctypes.c_int(0)
    status = library.cuDriverGetVersion(ctypes.byref(number))
    if status == _STUB_LIBRARY or "/stubs/" in path_of(library):
        return Driver(
            None,
            f"{path_of(library)} is the toolkit's stub, not NVIDIA's driver; "
            "take its folder out of LD_LIBRARY_PATH",
        )
    if status != 0:
        return Driver(None, f"NVIDIA's driver, {path_of(library)}, failed with status {status}")
    return Driver((number.value // 1000, number.value % 1000 // 10))


@cache
def gpus() -> tuple[Gpu, ...]:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ()
    if nvml.nvmlInit_v2() != 0:
        return ()
    try:
        count = ctypes.c_uint(0)
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        return tuple(gpu for index in range(count.value) if (gpu := _describe(nvml, index)))
    finally:
        nvml.nvmlShutdown()


@fact
def capabilities() -> list[int]:
    """Those of the GPUs present, each once, and the oldest first."""
    return sorted({gpu.capability for gpu in gpus()})


def _describe(nvml: ctypes.CDLL, index: int) -> Gpu | None:
    device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) != 0:
        return None  # a container may see only some of the machine's GPUs
    if nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor)):
        return None
    name = ctypes.create_string_buffer(96)
    nvml.nvmlDeviceGetName(device, name, len(name))
    return Gpu(name.value.decode(errors="replace"), 10 * major.value + minor.value)
