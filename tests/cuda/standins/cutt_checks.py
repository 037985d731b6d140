"""What cuTT is asked, and on which device and stream."""

import numpy as np
import pytest

import extdeps


@pytest.fixture(scope="module")
def cutt():
    return extdeps.load("cutt")


def cutt_calls(runtime):
    return [work[:3] for work in runtime.take_log() if work.call.startswith("cutt")]


def test_a_plan_is_made_once_for_each_device_and_stream(cutt, runtime, cupy):
    for device in (0, 1, 0):
        with cupy.device(device), cupy.new_stream() as stream:
            x = cupy.asarray(np.ones((11, 13), "float32"))
            cutt.transpose(x)
            cutt.transpose(x)
        calls = ["cuttPlan", "cuttExecute", "cuttExecute"]
        assert cutt_calls(runtime) == [(device, stream, call) for call in calls]


def test_the_host_never_waits(cutt, runtime, cupy):
    with cupy.new_stream() as stream:
        cutt.transpose(cupy.empty([7, 9], "int8"))
        log = runtime.take_log()
    assert {work.stream for work in log} == {stream}
    assert not {"cudaMalloc", "cudaStreamSynchronize"} & {work.call for work in log}


def test_old_plans_are_freed_after_their_streams_are_gone(cutt, runtime, cupy):
    def fill_the_cache():
        for rows in range(2, 258):
            cutt.transpose(cupy.empty([rows, 2], "int8"))
        return runtime.allocation_count

    with cupy.new_stream() as stream:
        held = fill_the_cache()
    with cupy.new_stream():  # made first, so that it has another handle
        runtime.call("cudaStreamDestroy", stream)
        assert fill_the_cache() == held


def test_a_plan_that_cannot_be_made_can_be_made_later(cutt, runtime):
    x = np.arange(6, dtype="int8").reshape(2, 3)
    with runtime.allocations_limited_to(16), pytest.raises(extdeps.DeviceError, match="memory"):
        cutt.transpose(x)
    assert cutt.transpose(x).tolist() == x.T.tolist()


def test_complex64_may_be_aligned_only_as_its_parts(cutt, cupy):
    values = np.arange(12, dtype="float32").view("complex64").reshape(2, 3)
    x = cupy.empty([2, 3], "complex64", offset=1)
    x.address -= 4
    x.transfer(x.address, values.ctypes.data)
    assert cutt.transpose(x).get().tolist() == values.T.tolist()


@pytest.mark.parametrize("axes", [(0,), (0, 0), (0, 2), (0, -3), (0, 1, 2), (1, -1)], ids=str)
def test_bad_axes_are_refused(cutt, axes):
    with pytest.raises(ValueError, match=r"axes must name each axis of x once.*shape \[2, 3\]"):
        cutt.transpose(np.ones((2, 3)), axes)


@pytest.mark.parametrize(("rows", "dtype"), [(2**30, "int8"), (2**29, "complex128")])
def test_volumes_past_an_int_are_refused(cutt, cupy, rows, dtype):
    with pytest.raises(ValueError, match="x is too large: cuTT moves up to 2147483647 words"):
        cutt.transpose(cupy.empty([rows, 2], dtype))


def test_a_capture_is_refused_with_or_without_a_plan(cutt, runtime, cupy):
    x = cupy.asarray(np.eye(17, 19))
    with cupy.new_stream() as stream:
        for _ in range(2):
            with runtime.capturing(stream), pytest.raises(extdeps.OpError, match="cuTT's plan"):
                cutt.transpose(x)
            np.testing.assert_array_equal(cutt.transpose(x).get(), np.eye(19, 17))


def test_a_gpu_without_memory_pools(cutt, runtime, monkeypatch):
    monkeypatch.setattr("extdeps.runtime.cuda._pools", {})
    with runtime.without_pools():
        np.testing.assert_array_equal(cutt.transpose(np.eye(23, 5)), np.eye(5, 23))
