"""Building and registering native/xla_handler.cc, and writing calls in the form that it reads."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy

from extdeps.build.builder import Builder, Job, Unit
from extdeps.build.cache import BuildTarget
from extdeps.build.loading import open_build
from extdeps.build.toolchain import INCLUDE, Toolchain
from extdeps.cxx.sources import read_text_file
from extdeps.runtime import descriptions as abi
from extdeps.runtime.calls import ARRAY, DEFAULT, OpCall, OpLibrary, Provider
from extdeps.tasks import thread_limit

jax: Any = import_module("jax")

TARGET = "extdeps_op"

_SOURCE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "native", "xla_handler.cc")
_PROTOCOL = 2  # as for the bridge
_CUDA_FUNCTIONS = (
    *("cudaSetDevice", "cudaMemcpyAsync", "cudaMemsetAsync"),
    *("cudaStreamSynchronize", "cudaStreamIsCapturing"),
)
_FindKernel = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)

_handler: ctypes.CDLL | None = None
_kernel_finders: dict[Provider, Any] = {}
"""The handler keeps pointers to these."""


class Encoded(NamedTuple):
    name: str
    library: str
    words: tuple[int, ...]


def encode(call: OpCall, device: abi.Device) -> Encoded:
    """The call as the handler reads it. The handler is then ready for it."""
    library = call.op.library
    with thread_limit(TARGET):
        _add_library(_load(library.provider), library, device)
    words = [call.op.indices[call.overload], call.mode, call.effects]
    words += [int(library.provider.is_checked), *(call.gradient or (-1, -1))[:2]]
    parameters = call.op.overloads[call.overload].parameters
    words.append(len(call.arguments))
    for value, parameter in zip(call.arguments, parameters, strict=False):
        words += _encode(value, parameter.list_depth)
    return Encoded(call.name, library.provider.build_key, tuple(words))


def attributes_of(call: Encoded) -> dict[str, Any]:
    """Those of the custom call."""
    return {"call": numpy.array(call.words, numpy.int64), "library": call.library}


def _encode(value: Any, list_depth: int) -> Iterator[int]:
    """The kind of ExtdepsValue, and then its content."""
    if value is DEFAULT or value is None or value is ARRAY:
        yield abi.NONE if value is None else abi.TENSOR if value is ARRAY else abi.DEFAULT
    elif isinstance(value, tuple):
        yield from (abi.LIST if list_depth else abi.SHAPE, len(value))
        for item in value:
            yield from _encode(item, list_depth - 1) if list_depth else [item]
    elif isinstance(value, str):
        text = value.encode()
        count = len(text) // 8 + 1
        yield from (abi.STRING, count, *struct.unpack(f"{count}q", text.ljust(8 * count, b"\0")))
    elif isinstance(value, float):
        yield from (abi.FLOAT, *struct.unpack("q", struct.pack("d", value)))
    else:
        yield from (abi.INT, int(value)) if value < 1 << 63 else (abi.UINT, value - (1 << 64))


def _load(provider: Provider) -> ctypes.CDLL:
    global _handler
    provider.record_jax()
    if _handler is None:
        handler = open_build(provider.build(handler_target, handler_job))
        for platform, entry in (("cpu", handler.extdeps_on_cpu), ("CUDA", handler.extdeps_on_cuda)):
            jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(entry), platform=platform)
        _handler = handler
    return _handler


def handler_target(toolchain: Toolchain) -> BuildTarget:
    inputs = {"protocol": _PROTOCOL, "jaxlib": sys.modules["jaxlib"].__version__}
    folders = {"jaxlib": os.path.realpath(jax.ffi.include_dir())}
    # XLA also runs a handler for an earlier minor version of its interface.
    header = read_text_file(f"{folders['jaxlib']}/xla/ffi/api/c_api.h")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M[AI][JN]OR (\d+)", header))
    portable = (
        {"jaxlib": f"any with XLA's FFI {major}.{number}"} for number in range(minor, -1, -1)
    )
    return BuildTarget(toolchain, "xla_handler", "the handler for JAX", inputs, folders, *portable)


def handler_job() -> Job:
    def link(builder: Builder, objects: list[str]) -> str:
        builder.link(objects, "xla_handler.so", ["-shared"])
        return "xla_handler.so"

    # Its header gives a member the name of its type, which g++ takes only from a system header.
    flags = [f"-I{INCLUDE}", "-isystem", os.path.realpath(jax.ffi.include_dir())]
    unit = Unit("the handler for JAX", [*flags, "-fvisibility=hidden"], path=_SOURCE)
    return Job([unit], link, made_by=["frameworks/xla_handler.py"])


def _add_library(handler: ctypes.CDLL, library: OpLibrary, device: abi.Device) -> None:
    def find_kernel(call: int, problem: int, room: int) -> int:
        """Only for an op that another op calls, and only once for each of its kernels."""
        try:
            fields = library.bridge.describe_address(library.api, call)
            return library.provider.kernel(abi.read_description(fields))
        except Exception as error:
            text = str(error).encode(errors="replace")[: room - 1] + b"\0"
            ctypes.memmove(problem, text, len(text))
            return 0

    finder = _kernel_finders.setdefault(library.provider, _FindKernel(find_kernel))
    cuda = None
    if device[0] == abi.CUDA:
        addresses = map(library.provider.cuda_runtime().address_of, _CUDA_FUNCTIONS)
        cuda = (ctypes.c_void_p * len(_CUDA_FUNCTIONS))(*addresses)
    key = library.provider.build_key.encode()
    handler.extdeps_add_library(key, ctypes.c_void_p(library.api), finder, cuda)
