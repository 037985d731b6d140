"""The CUDA side of the handler for JAX, called as XLA would call it."""

import ctypes
import subprocess
from ctypes import CFUNCTYPE, c_int64, c_size_t, c_void_p
from pathlib import Path

import jax
import numpy as np
import pytest

import extdeps
from extdeps.frameworks import xla_handler
from extdeps.runtime.calls import ARRAY, WITH_TICKET, GradientOf, OpCall
from extdeps.runtime.descriptions import CUDA, MAY_KEEP_STATE

pytestmark = pytest.mark.torch
jax.config.update("jax_platforms", "cpu")

A, B, GIVEN = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.ones((2, 4))
Allocate, Release = CFUNCTYPE(c_void_p, c_size_t), CFUNCTYPE(None, c_void_p, c_size_t)


class Context(ctypes.Structure):
    _fields_ = (("stream", c_void_p), ("device", c_int64), ("new", Allocate), ("free", Release))


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    built, source = tmp_path_factory.mktemp("xla") / "caller.so", Path(__file__).parents[1]
    flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run(["g++", *flags, source / "xla_caller.cc", "-o", built], check=True)
    function = ctypes.CDLL(str(built)).call_handler
    function.restype = ctypes.c_char_p
    return function


@pytest.fixture
def execute(caller, runtime, cupy):
    """On a stream of GPU 1, while GPU 0 is current. Returns the error, the results and the log."""

    def execute(call, inputs, outputs, has_memory=True):
        encoded = xla_handler.attributes_of(xla_handler.encode(call, (CUDA, 0)))
        key, words, lent = encoded["library"], encoded["call"], {}

        def allocate(size):
            block = cupy.empty([size], "uint8")
            return lent.setdefault((block.address, size), block).address

        def buffers(arrays):
            rows = [(x.address, *x.shape, 0) if x.shape else (x.address, 0, 0, 1) for x in arrays]
            return [*rows, (0, 0, 0, 2)] if call.effects & MAY_KEEP_STATE else rows

        with cupy.device(1), cupy.new_stream() as stream:
            operands, results = (list(map(cupy.asarray, arrays)) for arrays in (inputs, outputs))
            table = np.array([*buffers(operands), *buffers(results)], "i8")
            new = Allocate(allocate if has_memory else lambda size: None)
            context = Context(stream, 1, new, Release(lambda *block: lent.pop(block) and None))
            runtime.take_log()
            with cupy.device(0):
                error = caller(
                    xla_handler._handler.extdeps_on_cuda,
                    ctypes.byref(context),
                    key.encode(),
                    *(c_void_p(words.ctypes.data), c_size_t(len(words))),
                    *(c_void_p(table.ctypes.data), len(table), len(buffers(results))),
                )
            log = [work for work in runtime.take_log() if work.call != "cublasCreate"]
            assert not lent and {work[:2] for work in log} <= {(1, stream)}
            return error, [result.get() for result in results], [work.call for work in log]

    return execute


@pytest.fixture
def multiply(execute):
    def multiply(inputs, shape, gradient=None, has_memory=True):
        call = OpCall(extdeps.load("cublas").matmul.dispatcher, 0, (ARRAY, ARRAY), gradient)
        error, results, calls = execute(call, inputs, [np.empty(shape)], has_memory)
        return error, results[0], calls

    return multiply


def test_a_call_keeps_to_xlas_device_stream_and_memory(multiply):
    error, product, calls = multiply([A, B], (2, 4))
    assert (error, calls) == (None, ["cudaMallocAsync", "cublasGemm", "cudaFreeAsync"])
    np.testing.assert_array_equal(product, A @ B)


@pytest.mark.parametrize(("wanted", "expected"), [(0, GIVEN @ B.T), (1, A.T @ GIVEN)])
def test_a_gradient(multiply, wanted, expected):
    error, gradient, calls = multiply([A, B, GIVEN], expected.shape, GradientOf(0, wanted, 2))
    assert error is None and "cudaStreamSynchronize" not in calls
    np.testing.assert_array_equal(gradient, expected)


def test_a_ticket_leads_to_the_op_that_ran(execute):
    call = OpCall(extdeps.load("cublas").matmul.dispatcher, 0, (ARRAY, ARRAY), mode=WITH_TICKET)
    call.effects = MAY_KEEP_STATE
    error, (product, ticket), _ = execute(call, [A, B], [np.empty((2, 4)), np.zeros((), "u4")])
    assert error is None and (product == A @ B).all()
    call.gradient = GradientOf(0, 0, 2)
    for _ in range(2):
        error, (gradient,), _ = execute(call, [A, B, GIVEN, ticket], [np.empty((2, 3))])
        assert error is None and (gradient == GIVEN @ B.T).all()
    lost = np.array(ticket + 1, "u4")
    assert b"no longer kept" in execute(call, [A, B, GIVEN, lost], [np.empty((2, 3))])[0]


def test_failures_go_to_xla(multiply):
    assert b"cublas_matmul: cannot allocate" in multiply([A, B], (2, 4), has_memory=False)[0]
    assert b"another dtype or shape" in multiply([A, B], (2, 3))[0]


def test_an_op_that_needs_a_gpu_is_refused_where_jax_has_none():
    with pytest.raises(extdeps.DeviceError, match="JAX has none"):
        jax.jit(extdeps.load("cublas").matmul)(A.astype("f4"), B.astype("f4"))
