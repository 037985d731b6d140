"""What only stand-ins can see of the cuBLAS ops, and of the call path under them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.mock_tensors import MockTensors, Tensor

import extdeps
from extdeps.runtime.bridge import _loaded
from extdeps.runtime.cuda import CudaRuntime

SOURCES = Path(__file__).parents[3] / "recipes" / "cublas" / "ops"
A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)


@pytest.fixture(scope="module")
def cublas():
    return extdeps.load("cublas")


def calls(log):
    return [work.call for work in log if work.call != "cublasCreate"]


def test_a_capture_needs_a_first_call_and_then_replays(cublas, cupy):
    with cupy.device(1):
        a, b = cupy.asarray(A), cupy.asarray(B)
        # An op library of its own has no handle yet, whatever ran before.
        ops = extdeps.compile_custom_ops(SOURCES, needs=["cublas"])
        with cupy.capture(), pytest.raises(extdeps.OpError, match="graph: call it once"):
            ops.cublas_matmul(a, b)
        ops.cublas_matmul(a, b)
        with cupy.capture() as replay:
            c = ops.cublas_matmul(a, b)
        a.set(A + 1)
        replay()
        np.testing.assert_array_equal(c.get(), (A + 1) @ B)


def test_a_host_array_is_refused_in_a_capture(cublas, cupy):
    b = cupy.asarray(B)
    with cupy.capture(), pytest.raises(extdeps.OpError, match="on the host cannot be captured"):
        cublas.matmul(A, b)


def test_a_call_on_host_arrays_runs_beside_a_capture(cublas, runtime, cupy):
    with cupy.capture(non_blocking=True):
        np.testing.assert_array_equal(cublas.matmul(A, B), A @ B)
    with cupy.capture(), pytest.raises(extdeps.DeviceError, match="cudaStreamIsCapturing"):
        cublas.matmul(A, B)
    assert runtime.ask("cudaThreadExchangeStreamCaptureMode") == 0


@pytest.mark.parametrize("device", [0, 1])
def test_scratch_memory_stays_mapped_up_to_a_bound(cublas, runtime, cupy, device):
    with cupy.device(device):
        cublas.matmul(A, B)
        assert runtime.idle_bytes >= (4, 32)[device] << 20
        cuda = CudaRuntime(extdeps.install("cuda").cdll)  # as another op library has
        pools = runtime.pool_count
        cuda.free(cuda.allocate(1 << 30, device, 0), 0)
        cuda.wait_for(0)
        assert (runtime.idle_bytes, runtime.pool_count) == (128 << 20, pools)


def test_device_arrays_are_not_copied_and_the_host_does_not_wait(cublas, runtime, cupy):
    with cupy.new_stream() as stream:
        a, b = cupy.asarray(A), cupy.asarray(B)
        runtime.take_log()
        c = cublas.matmul(a, b)
        log = runtime.take_log()
    assert calls(log) == ["cudaMallocAsync", "cudaMallocAsync", "cublasGemm", "cudaFreeAsync"]
    assert {work.stream for work in log if work.call != "cublasCreate"} == {stream}
    assert isinstance(c, cupy.ndarray)
    np.testing.assert_array_equal(c.get(), A @ B)


def test_an_empty_sum_is_filled_on_the_callers_stream(cublas, runtime, cupy):
    with cupy.new_stream() as stream:
        c = cublas.matmul(cupy.empty((2, 0), "f4"), cupy.empty((0, 3), "f4"))
    assert (0, stream, "cudaMemsetAsync", "") in runtime.take_log()
    assert c.get().tolist() == [[0] * 3] * 2


def test_host_arrays_travel_and_leave_nothing_behind(cublas, runtime):
    held = runtime.allocation_count
    cublas.matmul(A, B)
    made = calls(runtime.take_log())
    assert made.count("cudaMemcpyAsync") == 3
    assert made[-1] == "cudaStreamSynchronize"
    assert runtime.allocation_count == held


def test_a_host_array_follows_a_device_array(cublas, cupy):
    with cupy.device(1):
        b = cupy.asarray(B)
    c = cublas.matmul(A, b)
    assert c.device.id == 1
    np.testing.assert_array_equal(c.get(), A @ B)


def test_host_arrays_go_to_the_current_device(cublas, runtime, cupy):
    with cupy.device(1):
        np.testing.assert_array_equal(cublas.matmul(A, B), A @ B)
    assert {work.device for work in runtime.take_log()} == {1}


def test_arrays_of_a_device_that_is_not_current_are_captured(cublas, runtime, cupy):
    with cupy.device(1):
        a, b = cupy.asarray(A), cupy.asarray(B)
        cublas.matmul(a, b)
        with cupy.capture() as replay, cupy.device(0):
            runtime.take_log()
            c = cublas.matmul(a, b)
            assert {work.device for work in runtime.take_log()} == {1}
        replay()
    np.testing.assert_array_equal(c.get(), A @ B)


def test_a_gpu_without_memory_pools(cublas, runtime):
    held = runtime.allocation_count
    with runtime.without_pools(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("extdeps.runtime.cuda._pools", {})
        np.testing.assert_array_equal(cublas.matmul(A, B), A @ B)
    assert runtime.allocation_count == held


def test_an_output_that_is_also_an_input_gets_the_right_answer(cublas, cupy):
    square = cupy.asarray(B[:, :3])
    assert cublas.matmul(square, square, out=square) is square
    np.testing.assert_array_equal(square.get(), B[:, :3] @ B[:, :3])


def test_a_bare_dlpack_producer_gets_numpy_back(cublas, cupy):
    a = cupy.asarray(A)
    bare = SimpleNamespace(__dlpack__=a.__dlpack__, __dlpack_device__=a.__dlpack_device__)
    np.testing.assert_array_equal(cublas.matmul(bare, B), A @ B, strict=True)


def test_each_device_keeps_its_handle(cublas, runtime, cupy):
    def multiply_on(number):
        with cupy.device(number):
            a, b = cupy.asarray(A), cupy.asarray(B)
        np.testing.assert_array_equal(cublas.matmul(a, b).get(), A @ B)
        assert runtime.ask("cudaGetDevice") == 0
        return [(work.call, work.device) for work in runtime.take_log() if "cublas" in work.call]

    multiply_on(0), multiply_on(1)
    for number in (0, 1, 0):
        assert multiply_on(number) == [("cublasGemm", number)]


def test_arrays_on_two_devices_are_refused(cublas, cupy):
    with cupy.device(1):
        b = cupy.asarray(B)
    with pytest.raises(extdeps.DeviceError, match="a is on cuda:0, and b is on cuda:1"):
        cublas.matmul(cupy.asarray(A), b)


@pytest.mark.parametrize("huge", range(4))
def test_sizes_past_32_bits_reach_cublas_whole(cublas, runtime, cupy, huge):
    columns, rows, depth, count = size = [2**32 + 3 if at == huge else 2 for at in range(4)]
    a, b = cupy.empty((count, rows, depth), "f2"), cupy.empty((count, depth, columns), "f2")
    assert cublas.batched_matmul(a, b).shape == (count, rows, columns)
    (product,) = (work for work in runtime.take_log() if work.call == "cublasGemm")
    assert list(map(int, product.details.split())) == size


def test_running_out_of_memory_is_reported_and_leaks_nothing(cublas, runtime):
    held = runtime.allocation_count
    with runtime.allocations_limited_to(1000), pytest.raises(MemoryError, match="scratch"):
        cublas.matmul(A, B)
    assert runtime.allocation_count == held
    np.testing.assert_array_equal(cublas.matmul(A, B), A @ B)


@pytest.fixture
def tensor(cublas, cupy):
    """Puts values on the current device, as a tensor that the bridge reads by itself."""
    (bridge,) = _loaded.values()
    MockTensors(bridge, cupy)
    return lambda values: Tensor(cupy.asarray(values))


@pytest.mark.parametrize("device", [0, 1])
def test_tensors_stay_on_their_device_and_its_stream(device, cublas, runtime, cupy, tensor):
    with cupy.device(device), cupy.new_stream() as stream:
        a, b = tensor(A), tensor(B)
        with cupy.device(0):
            held, _ = runtime.allocation_count, runtime.take_log()
            c = cublas.matmul(a, b)
            log = runtime.take_log()
            assert runtime.ask("cudaGetDevice") == 0
    assert calls(log) == ["cudaMallocAsync", "cudaMallocAsync", "cublasGemm", "cudaFreeAsync"]
    assert {work[:2] for work in log if work.call != "cublasCreate"} == {(device, stream)}
    assert runtime.allocation_count == held + 1
    np.testing.assert_array_equal(c.array.get(), A @ B)


def test_tensors_without_room_for_scratch(cublas, runtime, cupy, tensor):
    with cupy.device(1):
        a, b = tensor(A), tensor(B)
    held = runtime.allocation_count
    with runtime.allocations_limited_to(1000), pytest.raises(MemoryError, match="scratch"):
        cublas.matmul(a, b)
    assert (runtime.allocation_count, runtime.ask("cudaGetDevice")) == (held, 0)
