"""What cuRAND is asked, and on which device and stream."""

import numpy as np
import pytest

import extdeps


@pytest.fixture(scope="module")
def curand():
    return extdeps.load("curand")


def test_each_device_makes_one_generator(curand, runtime, cupy):
    with cupy.device(1):
        out = cupy.empty([4], "float32")
    for _ in range(3):
        curand.random(4, out=out)
    log = [(work.call, work.device) for work in runtime.take_log() if "curand" in work.call]
    assert log == [("curandCreateGenerator", 1), *[("curandGenerate", 1)] * 3]


def test_another_stream_waits_for_the_generators_state(curand, runtime, cupy):
    out = cupy.empty([4], "float32")
    curand.random(4, out=out)
    with cupy.new_stream() as stream:
        runtime.take_log()
        curand.random(4, out=out)
        curand.random(4, out=out)
        log = runtime.take_log()
    draw = ["curandGenerate", "cudaEventRecord"]
    assert [work.call for work in log] == ["cudaStreamWaitEvent", *draw, *draw]
    assert {work.stream for work in log} == {stream}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("count", "offset"), [(6, 1), (5, 0)])
def test_half_pairs_go_through_scratch_memory(curand, runtime, cupy, dtype, count, offset):
    out, before = cupy.empty([count], dtype, offset), runtime.allocation_count
    curand.random(count, dtype, "normal", seed=3, out=out)
    assert runtime.allocation_count == before
    np.testing.assert_array_equal(out.get(), curand.random(6, dtype, "normal", seed=3)[:count])
