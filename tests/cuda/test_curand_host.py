"""The real cuRAND's host generator, through our op. It needs no GPU."""

import numpy as np
import pytest
from support.children import run_python

import extdeps

pytestmark = pytest.mark.cuda

KNOWN = [0.14546764, 0.82018089, 0.55039924, 0.29483029]


@pytest.fixture(scope="module")
def curand():
    return extdeps.load("curand")


def test_a_seed_gives_the_known_values_every_time(curand):
    for _ in range(2):
        values = curand.curand_random((2, 2), seed=1234, device="cpu")
        np.testing.assert_allclose(values, np.float32(KNOWN).reshape(2, 2), 1e-6, strict=True)


def test_a_seed_leaves_the_unseeded_sequence_alone(curand):
    def after_a_seed():
        curand.random(4, seed=1, device="cpu")
        return curand.random(4, device="cpu").tolist()

    assert after_a_seed() != after_a_seed()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_odd_and_misaligned_normal_draws_are_the_start_of_an_even_one(curand, dtype):
    options = {"dtype": dtype, "type": "normal", "seed": 2**64 - 1, "device": "cpu"}
    even, memory = curand.random(10_000, **options), np.zeros(9, dtype)
    curand.random(7, **options, out=memory[1:8])
    assert memory.tolist() == [0, *even[:7], 0]
    assert abs(even.mean()) < 0.05 and abs(even.std() - 1) < 0.05


def test_processes_and_forks_have_sequences_of_their_own(curand):
    program = """
        import os
        curand = extdeps.load("curand")
        print(curand.random(4, device="cpu"), flush=True)
        if child := os.fork():
            os.waitpid(child, 0)
        print(curand.random(4, device="cpu"), flush=True)
        os._exit(0)
    """
    assert len({line for _ in range(2) for line in run_python(program).splitlines()}) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (-2, 3)}, r"shape must have no negative extent, and is \[-2, 3\]"),
        ({"shape": (2**40, 2**40)}, "too large"),
        ({"dtype": "float16"}, "dtype must be float32 or float64, not float16"),
        ({"type": "poisson"}, "type must be 'uniform' or 'normal', not 'poisson'"),
        ({"device": "cuda:1"}, "device must be 'cuda' or 'cpu', not 'cuda:1'"),
        ({"seed": -1}, "seed must be from 0 to"),
    ],
)
def test_refusals(curand, arguments, message):
    with pytest.raises(ValueError, match=message):
        curand.random(**{"shape": (3,), **arguments})
