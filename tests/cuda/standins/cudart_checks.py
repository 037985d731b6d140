"""The other checks are worth only as much as the stand-in runtime notices."""

import ctypes

import numpy as np
import pytest


def refused(runtime, complaint, *call):
    with pytest.raises(AssertionError, match=complaint):
        runtime.call(*call)


def test_values_travel_there_and_back(cupy):
    assert cupy.asarray(np.arange(5.0)).get().tolist() == [0, 1, 2, 3, 4]
    assert np.isnan(cupy.empty([3], "float16").get()).all()


def test_bad_addresses_are_refused(runtime, cupy):
    host, array = np.zeros(4), cupy.empty([4], "uint8")
    freed = cupy.empty([4], "uint8").address
    refused(runtime, "not device memory", "cudaMemsetAsync", host.ctypes.data, 0, 4, 0)
    refused(runtime, "out of bounds", "cudaMemsetAsync", array.address + 1, 0, 4, 0)
    refused(runtime, "not allocated", "cudaMemsetAsync", freed, 0, 4, 0)


def test_another_devices_memory_and_streams_are_refused(runtime, cupy):
    array = cupy.empty([4], "uint8")
    with cupy.new_stream() as stream, cupy.device(1):
        refused(runtime, "on another device", "cudaMemsetAsync", array.address, 0, 4, 0)
        refused(runtime, "not the current device's", "cudaStreamSynchronize", stream)


def test_waiting_for_the_whole_device_is_a_mistake(runtime):
    runtime.call("cudaDeviceSynchronize")
    runtime.call("cudaFree", runtime.ask("cudaMalloc", 4))
    assert len(runtime.take_complaints()) == 2


def test_work_is_logged_with_its_device_and_stream(runtime, cupy):
    with cupy.device(1), cupy.new_stream() as stream:
        runtime.call("cudaStreamSynchronize", stream)
    assert runtime.take_log() == [(1, stream, "cudaStreamSynchronize", "")]


def test_captured_work_is_done_at_each_replay(runtime, cupy):
    array = cupy.asarray(np.zeros(2, "uint8"))
    with cupy.capture() as replay:
        runtime.call("cudaMemsetAsync", array.address, 7, 2, cupy.stream)
    assert array.get().tolist() == [0, 0]
    replay()
    assert array.get().tolist() == [7, 7]


def test_waits_allocations_and_outer_events_spoil_a_capture(runtime, cupy):
    event = runtime.ask("cudaEventCreateWithFlags", 0)
    runtime.call("cudaEventRecord", event, 0)
    outer = runtime.ask("cudaMallocAsync", 4, 0)
    for mistake in (
        lambda: runtime.call("cudaFreeAsync", outer, cupy.stream),
        lambda: runtime.call("cudaStreamWaitEvent", cupy.stream, event, 0),
        lambda: runtime.call("cudaStreamSynchronize", cupy.stream),
        lambda: runtime.call("cudaStreamSynchronize", 0),
        lambda: runtime.ask("cudaMalloc", 4),
    ):
        with (
            pytest.raises(AssertionError, match=r"EndCapture.*spoils a capture"),
            cupy.capture(True),
        ):
            mistake()


def test_the_default_pool_gives_its_memory_back_at_a_wait(runtime, cupy):
    cupy.empty([1000], "uint8")
    assert runtime.idle_bytes >= 1000
    runtime.call("cudaStreamSynchronize", 0)
    assert runtime.idle_bytes == 0


def test_the_legacy_stream_is_closed_while_a_blocking_one_is_captured(runtime, cupy):
    array = cupy.empty([4], "uint8")
    with cupy.capture(), pytest.raises(AssertionError, match="cudaStreamIsCapturing"):
        runtime.call("cudaStreamIsCapturing", 0, ctypes.byref(ctypes.c_int()))
    with pytest.raises(AssertionError, match="EndCapture"), cupy.capture():
        refused(runtime, "on the legacy stream", "cudaMemsetAsync", array.address, 0, 4, 0)


def test_overlapping_copies_and_another_devices_events_are_refused(runtime, cupy):
    array, event = cupy.empty([4], "uint8"), runtime.ask("cudaEventCreateWithFlags", 0)
    runtime.call("cudaMemcpyAsync", array.address + 1, array.address, 2, 4, 0)
    assert runtime.take_complaints() == ["a copy's ends overlap"]
    with cupy.device(1):
        refused(runtime, "not the current device's", "cudaEventRecord", event, 0)


class Dim3(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [
        ((2**31, 1, 1), (1, 1, 1), 0),
        ((1, 65536, 1), (1, 1, 1), 0),
        ((1, 1, 0), (1, 1, 1), 0),
        ((1, 1, 1), (33, 32, 1), 0),
        ((1, 1, 1), (1, 1, 65), 0),
        ((1, 1, 1), (1, 1, 1), 49153),
    ],
)
def test_a_launch_has_limits(runtime, grid, block, shared):
    runtime.call("cudaLaunchKernel", 1, Dim3(2**31 - 1, 65535, 65535), Dim3(4, 4, 64), 0, 49152, 0)
    refused(
        runtime, "cudaLaunchKernel", "cudaLaunchKernel", 1, Dim3(*grid), Dim3(*block), 0, shared, 0
    )
