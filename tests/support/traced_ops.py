"""Ops and inline code for the tests of torch's and JAX's graphs."""

from functools import cache
from pathlib import Path

import numpy as np

import extdeps
from extdeps.runtime.calls import ARRAY, OpCall
from extdeps.runtime.descriptions import HOST
from extdeps.runtime.gradients import layout_of

SOURCES = Path(__file__).parents[1] / "ops" / "sources"
EACH = "for (index_t i = 0; i < in0->num; i++) "
ECHOED = {
    "big": (1 << 64) - 1,
    "real": 0.25,
    "flag": True,
    "text": "eight or more letters, \u00e9",
    "shape": (3, -4),
    "nested": [[1, 2], [], [3]],
    "some": None,
}


@cache
def compiled_ops():
    return extdeps.compile_custom_ops([SOURCES / "traced", SOURCES / "gradients"])


@cache
def stateful_ops():
    return extdeps.compile_custom_ops([SOURCES / "stateful"])


@cache
def writing_ops():
    return extdeps.compile_custom_ops([SOURCES / "writing"])


def effects_of(op, *arguments):
    """What a graph would allow for, in a call on NumPy arrays and numbers."""
    arrays = [value for value in arguments if isinstance(value, np.ndarray)]
    stored = tuple(ARRAY if isinstance(value, np.ndarray) else value for value in arguments)
    call = OpCall(op.dispatcher, 0, stored)
    return call.describe(list(map(layout_of, arrays)), HOST, loads_kernel=True).effects


def exponential(x, rate=1.0):
    forward = EACH + 'out_p[i] = exp(in0_p[i] * data["rate"]);'
    backward = EACH + 'out_p[i] += dout_p[i] * pout_p[i] * data["rate"];'
    return extdeps.code(x.shape, x.dtype, [x], forward, [backward], data={"rate": rate})


def positives(x):
    forward = "int n = 0;" + EACH + "if (@in0(i) > 0) @out(n++) = @in0(i); out->set_shape({n});"
    backward = "int n = 0;" + EACH + "if (@in0(i) > 0) @out(i) = @dout(n++);"
    return extdeps.code([-x.shape[0]], x.dtype, [x], forward, [backward])
