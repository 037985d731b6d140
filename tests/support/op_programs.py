"""Small seeded programs of ops, which run alike on torch's tensors and on JAX's arrays."""

import random

import extdeps
from support.traced_ops import compiled_ops, exponential, stateful_ops, writing_ops

SIDE = 4


def steps():
    """Each takes two square arrays and gives one."""
    mkl, ops, stateful, writing = extdeps.load("mkl"), compiled_ops(), stateful_ops(), writing_ops()
    return {
        "sum": lambda a, b: a + b / 2,
        "product": lambda a, b: a * b / (1 + b * b),
        "transpose": lambda a, b: a.T,
        "matmul": lambda a, b: mkl.matmul(a, b, trans_b=True) / SIDE,
        "inline": lambda a, b: exponential(-a * a, 0.5),
        "kernel": lambda a, b: ops.scaled(a, 0.75),
        "op": lambda a, b: writing.scale(a, -0.5),
        "clip": lambda a, b: writing.clip(a + 0, 1e30),
        "tally": lambda a, b: stateful.tally(a) / 4,
        "dropout": lambda a, b: stateful.dropout(a),
        "noise": lambda a, b: a + stateful.noise([SIDE, SIDE], like=b),
        "twice": lambda a, b: a - stateful.dropout(b) * stateful.dropout(b),
    }


def generate(seed, checkpoint=None):
    """A function of two arrays, and its text. With `checkpoint`, it wraps some steps in that.

    The steps read any earlier values, so some are repeated, and some results are never used.
    """
    choose, known = random.Random(seed), steps()
    program = [
        (
            choose.choice(list(known)),
            choose.randrange(at),
            choose.randrange(at),
            choose.random() < 0.4,
        )
        for at in range(2, 10)
    ]
    calls = [
        (known[name], first, second, is_wrapped) for name, first, second, is_wrapped in program
    ]

    def run(x, y):
        values = [x, y]
        for step, first, second, is_wrapped in calls:
            call = checkpoint(step) if checkpoint and is_wrapped else step
            values.append(call(values[first], values[second]))
        return ((values[-1] + values[-2] * values[-3] + x * y) ** 2).sum()

    return run, program
