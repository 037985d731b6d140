"""What a graph's care for an op's effects costs, beside the same code declared pure."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import torch
from measuring import Row, Trial, compare, require_equal

import extdeps

ROUNDS = 21
CALLS = 50
LOOP = "for (index_t i = 0; i < in0_shape0; i++) @out(i) = x[i] + 1;"
PURE = "extdeps::declare_pure(); float* x = in0_p;" + LOOP
KINDS = {
    "inputs compared": "float* x = in0_p;" + LOOP,
    "may keep state": "extdeps::declare_stateful();" + LOOP.replace("x[i]", "in0_p[i]"),
}


def rows() -> Iterator[Row]:
    frameworks = {
        "torch.compile": (lambda step: torch.compile(step, dynamic=False), torch.ones),
        "jit": (jax.jit, jnp.ones),
    }
    for name, (trace, ones) in frameworks.items():
        for length in (1, 1 << 20):
            for kind, source in KINDS.items():
                torch.compiler.reset()
                ours, pure = (_trial(trace(_step(text)), ones(length)) for text in (source, PURE))
                label = f"{name}, {length} elements, {kind}"
                yield from compare(label, ours, {"declared pure": pure}, ROUNDS)


def _step(source: str) -> Callable[[Any], Any]:
    return lambda x: extdeps.code(x.shape, x.dtype, [x], cpu_src=source)


def _trial(step: Callable[[Any], Any], x: Any) -> Trial:
    require_equal("a graph", float(step(x)[-1]), 2)

    def trial() -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            jax.block_until_ready(step(x))
        return (time.perf_counter() - start) / CALLS

    return trial
