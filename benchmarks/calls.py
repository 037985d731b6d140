"""The cost of one call, and of a first compile, beside tvm-ffi."""

import itertools
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tvm_ffi.cpp
from measuring import Row, Trial, compare, require_equal

import extdeps

CALLS = 10_000
CALL_ROUNDS = 41
COMPILE_ROUNDS = 5
SNIPPET = "for (index_t i = 0; i < in0_shape0; i++) @out(i) = @in0(i) + {};"
PEER_SOURCE = """
void add(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {{
    for (int64_t i = 0; i < x.size(0); i++)
        static_cast<float*>(y.data_ptr())[i] = static_cast<float*>(x.data_ptr())[i] + {};
}}
"""


def rows() -> Iterator[Row]:
    # tvm-ffi runs ninja, which lies beside this Python.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        yield from _calls(folder)
        yield from _first_compiles(folder)


def _peer_function(folder: str, addend: int) -> Callable[..., None]:
    source, place = PEER_SOURCE.format(addend), f"{folder}/{addend}"
    module = tvm_ffi.cpp.load_inline(
        "peer", cpp_sources=source, functions="add", build_directory=place
    )
    return module.add


def _calls(folder: str) -> Iterator[Row]:
    names: dict[str, Any] = {
        "x": np.ones(1, "f4"),
        "np": np,
        "tensor": torch.ones(1),
        "torch": torch,
        "extdeps": extdeps,
        "source": SNIPPET.format(1),
        "increment": extdeps.compile_custom_ops(Path(__file__).parent).increment,
        "add": _peer_function(folder, 1),
    }

    def trial(statement: str) -> Trial:
        exec(statement, names)
        require_equal(statement, names.pop("y").tolist(), [2])
        timer = timeit.Timer(statement, globals=names)
        return lambda: timer.timeit(CALLS) / CALLS

    peer = {"tvm-ffi": trial("y = np.empty_like(x); add(x, y)")}
    yield from compare("One call of a 1-element op", trial("y = increment(x)"), peer, CALL_ROUNDS)
    repeated = trial("y = extdeps.code(x.shape, x.dtype, [x], cpu_src=source)")
    yield from compare("A repeated extdeps.code call", repeated, peer, CALL_ROUNDS)
    peer = {"tvm-ffi": trial("y = torch.empty_like(tensor); add(tensor, y)")}
    yield from compare(
        "One call on a torch tensor", trial("y = increment(tensor)"), peer, CALL_ROUNDS
    )
    general = trial("y = increment(tensor, like=tensor)")
    yield from compare("The same, by the general path", general, peer, CALL_ROUNDS)


def _first_compiles(folder: str) -> Iterator[Row]:
    x, addends = np.zeros(1, "f4"), itertools.count(2)

    def with_peer(addend: int) -> Any:
        y = np.empty_like(x)
        _peer_function(folder, addend)(x, y)
        return y

    def with_ours(addend: int) -> Any:
        return extdeps.code(x.shape, x.dtype, [x], cpu_src=SNIPPET.format(addend))

    def trial(compile_and_call: Callable[[int], Any]) -> float:
        addend, start = next(addends), time.perf_counter()
        result = compile_and_call(addend)
        seconds = time.perf_counter() - start
        require_equal("a new op", result.tolist(), [addend])
        return seconds

    peer = {"tvm-ffi": lambda: trial(with_peer)}
    yield from compare(
        "First compile of an inline op", lambda: trial(with_ours), peer, COMPILE_ROUNDS
    )
