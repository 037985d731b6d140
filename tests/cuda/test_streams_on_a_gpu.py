"""Graph capture, the fence around the default stream, and our memory pool, on a real GPU."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import extdeps
from extdeps.runtime import cuda

pytestmark = pytest.mark.gpu

TWICE = """
__global__ static void twice(@ARGS_DEF) { out0_p[threadIdx.x] = 2 * in0_p[threadIdx.x]; }
twice<<<1, in0->num%s>>>(@ARGS);
"""
CAPTURED = {
    "cublas": lambda x: extdeps.load("cublas").matmul(x, x),
    "cudnn": lambda x: extdeps.load("cudnn").conv(x[None, None], x[None, None, :3]),
    "argsort": lambda x: extdeps.load("cub").argsort(x)[1],
    "cumsum": lambda x: extdeps.load("cub").cumsum(x),
    "inline": lambda x: extdeps.code(x.shape, x.dtype, [x], cuda_src=TWICE % ", 0, stream"),
}
REFUSED = {
    "curand": lambda x: extdeps.load("curand").random(x.shape, like=x),
    "cutt": lambda x: extdeps.load("cutt").transpose(x),
    "where": lambda x: extdeps.load("cub").where(x),
    "inline": lambda x: extdeps.code(x.shape, x.dtype, [x], cuda_src=TWICE % ""),
    "host array": lambda x: extdeps.load("cublas").matmul(x, np.eye(8, dtype="f4")),
}


@pytest.fixture
def x(torch_cuda):
    return torch_cuda.arange(64.0, device="cuda").reshape(8, 8) % 5


@pytest.mark.parametrize("name", CAPTURED)
def test_a_replay_computes_on_the_new_values(torch_cuda, x, name):
    expected, graph = CAPTURED[name](x + 1), torch_cuda.cuda.CUDAGraph()
    with torch_cuda.cuda.graph(graph):
        found = CAPTURED[name](x)
    x += 1
    graph.replay()
    assert torch_cuda.equal(found, expected)


@pytest.mark.parametrize("name", REFUSED)
def test_a_capture_goes_on_after_a_refusal(torch_cuda, x, name):
    REFUSED[name](x)
    expected, graph = x + 1, torch_cuda.cuda.CUDAGraph()
    with torch_cuda.cuda.graph(graph):
        with pytest.raises(extdeps.OpError, match="cannot be captured in a CUDA graph"):
            REFUSED[name](x)
        found = x + 1
    graph.replay()
    assert torch_cuda.equal(found, expected)


def test_a_call_on_host_arrays_runs_beside_a_capture(torch_cuda, x):
    matmul, a = extdeps.load("cublas").matmul, np.arange(4.0).reshape(2, 2)
    matmul(a, a)
    expected, graph = x + 1, torch_cuda.cuda.CUDAGraph()
    with torch_cuda.cuda.graph(graph):
        np.testing.assert_array_equal(matmul(a, a), a @ a)
        found = x + 1
    graph.replay()
    assert torch_cuda.equal(found, expected)


@pytest.mark.parametrize("name", ["aware_fill", "naive_fill"])
def test_each_op_of_a_library_keeps_its_place_on_a_busy_stream(torch_cuda, busy_stream, name):
    fill = getattr(extdeps.compile_custom_ops(Path(__file__).with_name("fills")), name)
    out = torch_cuda.empty(1000, dtype=torch_cuda.uint8, device="cuda")
    fill(1000, 1, out=out.fill_(9))  # loading a kernel may wait for the device
    with busy_stream():
        assert fill(1000, 2, out=out.fill_(9)).tolist() == [2] * 1000


def test_draws_keep_their_order_after_a_stream_is_destroyed(torch_cuda):
    torch, random = torch_cuda, extdeps.load("curand").random
    cudart, outs = extdeps.install("cuda").cdll, torch.zeros(2, 1 << 16, device="cuda")
    expected = [random(1 << 16, seed=seed).tolist() for seed in range(2)]
    torch.cuda._sleep(1)  # loading a kernel may wait for the device
    torch.cuda.synchronize()
    for seed, out in enumerate(outs):
        stream = ctypes.c_void_p()
        assert cudart.cudaStreamCreateWithFlags(ctypes.byref(stream), 1) == 0
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
            torch.cuda._sleep(1 if seed else 1 << 28)
            random(1 << 16, seed=seed, out=out)
        assert cudart.cudaStreamDestroy(stream) == 0
    torch.cuda.synchronize()
    assert outs.tolist() == expected


def test_scratch_memory_stays_mapped_up_to_a_bound():
    cudart, reserved_now = extdeps.install("cuda").cdll, 5  # cudaMemPoolAttrReservedMemCurrent
    runtime, mapped = cuda.CudaRuntime(cudart), ctypes.c_uint64()
    assert cudart.cudaSetDevice(0) == 0
    for size, least in ((1 << 30, 0), (32 << 20, 32 << 20)):
        runtime.free(runtime.allocate(size, 0, 0), 0)
        runtime.wait_for(0)
        pool = runtime._pool(0)
        assert cudart.cudaMemPoolGetAttribute(pool, reserved_now, ctypes.byref(mapped)) == 0
        assert least <= mapped.value <= 128 << 20
