"""The cost of one call, and of a first compile, beside tvm-ffi and torch.library."""

import itertools
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
import tvm_ffi.cpp
from measuring import Row, Trial, compare, require_equal

import extdeps

TURN_SECONDS = 0.02
CALL_ROUNDS = 41
COMPILE_ROUNDS = 5
SNIPPET = "for (index_t i = 0; i < in0_shape0; i++) @out(i) = @in0(i) + {};"
PEER_SOURCE = """
void add(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {{
    for (int64_t i = 0; i < x.size(0); i++)
        static_cast<float*>(y.data_ptr())[i] = static_cast<float*>(x.data_ptr())[i] + {};
}}
"""


class DlpackArray:
    """An array that is known only by DLPack and the array API, as CuPy's are, but on the host."""

    device = "cpu"
    float32 = "float32"

    def __init__(self, values: Any) -> None:
        self.values = values

    def __dlpack__(self, **options: Any) -> Any:
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.values.__dlpack_device__()

    def __array_namespace__(self) -> Any:
        return DlpackArray

    @staticmethod
    def empty(shape: tuple[int, ...], dtype: str, device: str = "cpu") -> "DlpackArray":
        return DlpackArray(np.empty(shape, dtype))

    def tolist(self) -> Any:
        return self.values.tolist()


def rows() -> Iterator[Row]:
    # tvm-ffi runs ninja, which lies beside this Python.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        yield from _calls(folder)
        yield from _with_gradients()
        yield from _first_compiles(folder)


def _peer_function(folder: str, addend: int) -> Callable[..., None]:
    source, place = PEER_SOURCE.format(addend), f"{folder}/{addend}"
    module = tvm_ffi.cpp.load_inline(
        "peer", cpp_sources=source, functions="add", build_directory=place
    )
    return module.add


def _trial(statement: str, names: dict[str, Any], expected: object) -> Trial:
    """The statement leaves its result in `y`."""
    exec(statement, names)
    require_equal(statement, names.pop("y").tolist(), expected)
    timer = timeit.Timer(statement, globals=names)
    count = int(TURN_SECONDS / (min(timer.repeat(3, 20)) / 20)) + 1
    return lambda: timer.timeit(count) / count


def _calls(folder: str) -> Iterator[Row]:
    names: dict[str, Any] = {
        "np": np,
        "torch": torch,
        "jnp": jnp,
        "extdeps": extdeps,
        "x": np.ones(1, "f4"),
        "tensor": torch.ones(1),
        "out": torch.empty(1),
        "packed": DlpackArray(np.ones(1, "f4")),
        "jax_array": jnp.ones(1),
        "source": SNIPPET.format(1),
        "increment": extdeps.compile_custom_ops(Path(__file__).parent).increment,
        "add": _peer_function(folder, 1),
    }
    on_numpy = "y = np.empty_like(x); add(x, y)"
    contests = {
        "One call of a 1-element op": ("increment(x)", on_numpy),
        "A repeated extdeps.code call": (
            "extdeps.code(x.shape, x.dtype, [x], cpu_src=source)",
            on_numpy,
        ),
        "One call on a torch tensor": (
            "increment(tensor)",
            "y = torch.empty_like(tensor); add(tensor, y)",
        ),
        "The same, with out=": ("increment(tensor, out=out)", "y = out; add(tensor, y)"),
        "One call by DLPack": (
            "increment(packed)",
            "y = packed.empty((1,), 'float32'); add(packed, y)",
        ),
        "One call on a JAX array": (
            "increment(jax_array)",
            "y = jnp.empty_like(jax_array); add(jax_array, y)",
        ),
    }
    for label, (call, theirs) in contests.items():
        peer = {"tvm-ffi": _trial(theirs, names, [2])}
        yield from compare(label, _trial(f"y = {call}", names, [2]), peer, CALL_ROUNDS)


def _with_gradients() -> Iterator[Row]:
    @torch.library.custom_op("benchmarks::matmul", mutates_args=())
    def wrapped(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b

    def backward(context: Any, given: Any) -> tuple[Any, Any]:
        a, b = context.saved_tensors
        return given @ b.T, a.T @ given

    wrapped.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    a, b = (torch.ones(4, 4, requires_grad=True) for _ in range(2))
    names = {"a": a, "b": b, "given": torch.ones(4, 4), "grad": torch.autograd.grad}
    ours, peer = (
        _trial("y = grad(matmul(a, b), (a, b), given)[0]", names | {"matmul": one}, [[4] * 4] * 4)
        for one in (extdeps.load("mkl").matmul, wrapped)
    )
    yield from compare("mkl.matmul, forward and backward", ours, {"custom_op": peer}, CALL_ROUNDS)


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
