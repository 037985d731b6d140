"""What only stand-ins can see of the cuDNN ops. A test that needs a new plan has its own shape."""

import numpy as np
import pytest
from support.conv_problems import CHANNELS_LAST, ROLES, VOLUME, Problem

import extdeps

MEBIBYTE = 1 << 20  # the stand-in's algorithm number N wants N of these


@pytest.fixture(scope="module")
def cudnn():
    return extdeps.load("cudnn")


@pytest.fixture
def decline(cudnn):
    """Has the stand-in turn down, when they are run, the algorithms with those numbers."""

    def set_to(*numbers):
        cudnn.library.cdll.standin_decline_algorithms(sum(1 << number for number in numbers))

    yield set_to
    set_to()


@pytest.fixture
def trace(cudnn, runtime, cupy):
    """Checks one op on device arrays and a stream of its own, and gives its work in words."""

    def run(problem, role="y", dtype="float32", offset=0):
        expected = problem.expected(role)
        with cupy.new_stream() as stream:
            inputs = [cupy.asarray(values, offset) for values in problem.inputs(role, dtype)]
            out, held = cupy.empty(expected.shape, dtype, offset), runtime.allocation_count
            runtime.take_log()
            problem.compute(cudnn, role, *inputs, out=out)
            log = [work for work in runtime.take_log() if work.call != "cudnnCreate"]
        np.testing.assert_array_equal(out.get(), expected)
        assert {work.stream for work in log} == {stream}
        assert runtime.allocation_count == held
        quiet = "cudaMallocAsync", "cudaFreeAsync", "cudnnHeuristics"
        return [work.details or work.call for work in log if work.call not in quiet]

    return run


@pytest.mark.parametrize("role", ROLES)
def test_cudnns_own_layouts_are_not_copied(trace, role):
    volume = VOLUME._replace(dilation=(1, 1, 1))
    assert trace(Problem(), role) == ["nchw 2" if role == "y" else "nchw 1"]
    assert trace(volume, role) == ["nchw 1"]
    assert trace(CHANNELS_LAST, role) == ["nhwc 1"]


def test_only_the_tensors_in_another_layout_are_reordered(trace):
    problem = Problem(formats=("nhwc", "oihw", "nhwc"))
    assert trace(problem, "y") == ["cudnnTransformTensor", "nhwc 1"]
    assert trace(problem, "w") == ["nhwc 1", "cudnnTransformTensor"]
    assert trace(problem._replace(kernel=(1, 1))) == ["nhwc 1"]


def test_a_layout_without_kernels_gives_way_to_the_other(trace):
    reorder = "cudnnTransformTensor"
    assert trace(CHANNELS_LAST, dtype="float64") == [reorder, reorder, "nchw 2", reorder]


@pytest.mark.parametrize("role", ROLES)
def test_misaligned_tensors_are_copied(trace, role):
    copy = "cudaMemcpyAsync"
    assert trace(CHANNELS_LAST, role, "float16", offset=1) == [copy, copy, "nhwc 1", copy]


def test_an_empty_sum_is_filled_on_the_callers_stream(trace):
    assert trace(Problem((0, 3, 4)), "w") == ["cudaMemsetAsync"]


def test_each_device_plans_a_shape_once(cudnn, runtime, cupy):
    def plans_on(number):
        with cupy.device(number):
            Problem(size=(11, 5)).check(cudnn, roles="y")
        log = runtime.take_log()
        assert {work.device for work in log} == {number}
        return [work.call for work in log if work.call in ("cudnnHeuristics", "cudnnCreate")]

    assert "cudnnHeuristics" in plans_on(0)
    assert "cudnnHeuristics" in plans_on(1)
    assert plans_on(0) == plans_on(1) == []


def test_a_workspace_that_cannot_be_had_gives_way_for_good(trace, runtime):
    with runtime.allocations_limited_to(MEBIBYTE):
        assert trace(Problem(size=(12, 5))) == ["nchw 1"]
    assert trace(Problem(size=(12, 5))) == ["nchw 1"]


def test_an_algorithm_that_is_declined_gives_way(trace, decline):
    decline(1, 2)
    assert trace(Problem(size=(13, 5))) == ["nchw 0"]
    assert trace(Problem(size=(13, 5)), "x") == ["nchw 0"]
    assert trace(Problem(size=(13, 5)), "w") == ["nchw 3"]


@pytest.mark.parametrize("xformat", ["ncdhw", "ndhwc"])
def test_a_dilated_3d_backward_x_in_16_bits_goes_through_float32(trace, xformat):
    problem, convert = VOLUME._replace(formats=(xformat, "oidhw", xformat)), "cudnnTransformTensor"
    assert trace(problem, "x", "float16") == [convert, convert, "nchw 0", convert]
    assert trace(VOLUME, "x", "float32") == ["nchw 0"]


def test_16_bit_sums_never_fall_back_on_atomics(cudnn, runtime, decline):
    problem = Problem(size=(14, 5))
    with (
        runtime.allocations_limited_to(MEBIBYTE - 1),
        pytest.raises(MemoryError, match=f"cuDNN's workspace of {MEBIBYTE} bytes"),
    ):
        problem.check(cudnn, "float16", "w")
    decline(1)
    problem.check(cudnn, "float16", "xw")
    decline(0, 1)
    with pytest.raises(extdeps.DeviceError, match=r"this float16 convolution.*NOT_SUPPORTED"):
        problem.check(cudnn, "float16", "x")
    decline()
    problem.check(cudnn, "float16")


def test_a_tensor_past_32_bits_is_refused_before_any_work(cudnn, runtime, cupy):
    x, w = cupy.empty((2, 1, 2**15, 2**15), "f2"), cupy.empty((1, 1, 1, 1), "f2")
    runtime.take_log()
    with pytest.raises(extdeps.ArgumentError, match="x is too large: cuDNN takes up to 2147483647"):
        cudnn.conv(x, w, 4, 4)
    assert runtime.take_log() == []


@pytest.mark.parametrize("role", ROLES)
def test_a_capture_needs_a_plan_and_then_replays(cudnn, cupy, role):
    problem = Problem(size=(15, 5), formats=("nhwc", "oihw", "nhwc"))
    values = problem.inputs(role)
    inputs = [cupy.asarray(0 * one) for one in values]
    with cupy.capture(), pytest.raises(extdeps.OpError, match="graph: call it once"):
        problem.compute(cudnn, role, *inputs)
    problem.compute(cudnn, role, *inputs)
    with cupy.capture() as replay:
        result = problem.compute(cudnn, role, *inputs)
    for array, one in zip(inputs, values, strict=True):
        array.set(one)
    replay()
    np.testing.assert_array_equal(result.get(), problem.expected(role))
