"""The fence around the default stream, for the ops of one library."""

from pathlib import Path

import numpy as np
import pytest

import extdeps
from extdeps.runtime.calls import ARRAY, GradientOf, OpCall
from extdeps.runtime.descriptions import CUDA, REFUSES_CAPTURE, Layout

LEGACY_STREAM = 1
POOL = "cudaMallocAsync", "cudaFreeAsync"


@pytest.fixture(scope="module")
def fills():
    return extdeps.compile_custom_ops(Path(__file__).parents[1] / "fills")


def test_only_the_op_that_names_no_stream_is_fenced(fills, runtime, cupy):
    out = cupy.empty([3], "uint8")
    with cupy.new_stream() as stream:
        runtime.take_log()
        fills.aware_fill(3, 1, out=out)
        fills.naive_fill(3, 2, out=out)
        log = [(work.call, work.stream) for work in runtime.take_log() if work.call not in POOL]
    assert log == [
        ("cudaMemsetAsync", stream),
        ("cudaEventRecord", stream),
        ("cudaStreamWaitEvent", LEGACY_STREAM),
        ("cudaMemsetAsync", 0),
        ("cudaMemsetAsync", LEGACY_STREAM),  # of the op that it calls
        ("cudaEventRecord", LEGACY_STREAM),
        ("cudaStreamWaitEvent", stream),
    ]


def test_a_capture_goes_on_after_a_fenced_op_is_refused(fills, cupy):
    out = cupy.empty([3], "uint8")
    with cupy.capture() as replay:
        with pytest.raises(extdeps.OpError, match="graph: it may use the default stream"):
            fills.naive_fill(3, 2, out=out)
        fills.aware_fill(3, 1, out=out)
    assert out.get().tolist() == [255] * 3
    replay()
    assert out.get().tolist() == [1] * 3


def test_a_gradient_that_queues_work_itself_is_fenced(fills, runtime, cupy):
    x = cupy.empty([3], "float32")
    gradient = OpCall(fills.stop.dispatcher, 0, (ARRAY,), GradientOf(0, 0, 1))
    with cupy.new_stream() as stream:
        runtime.take_log()
        assert gradient.run_gradient([x, x, x]).get().tolist() == [0] * 3
        log = [(work.call, work.stream) for work in runtime.take_log()]
    cleared = log.index(("cudaMemsetAsync", 0))
    assert ("cudaStreamWaitEvent", LEGACY_STREAM) in log[:cleared]
    assert ("cudaStreamWaitEvent", stream) in log[cleared:]


def test_an_op_says_whether_a_graph_can_hold_it(fills):
    for op, refuses in ((fills.aware_fill, False), (fills.naive_fill, True)):
        effects = OpCall(op.dispatcher, 0, (3, 1)).describe([], (CUDA, 0)).effects
        assert bool(effects & REFUSES_CAPTURE) == refuses


def test_a_gradient_that_queues_work_itself_is_not_differentiated_again(fills):
    gradient = OpCall(fills.stop.dispatcher, 0, (ARRAY,), GradientOf(0, 0, 1))
    with pytest.raises(extdeps.OpError, match="may queue work on the GPU itself"):
        gradient.trace_gradient([Layout("float32", (3,))], (CUDA, 0))


def test_writing_into_an_input(fills, runtime, cupy):
    x = cupy.asarray(np.ones(3))
    fills.wipe(x)
    assert x.get().tolist() == [0] * 3
    with pytest.raises(extdeps.ArgumentValueError, match="the shape of out0 was never set"):
        fills.wipe(x, True)
    for _ in range(2):  # the second goes by what the first has shown
        with pytest.raises(extdeps.ArgumentValueError, match="only got a copy"):
            fills.wipe(np.ones(3))
