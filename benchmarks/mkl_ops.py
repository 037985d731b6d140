"""The oneDNN ops beside torch and NumPy. All sides allocate their results."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from measuring import Row, compare

import extdeps

Call = Callable[[], Any]
Contest = tuple[str, Call, dict[str, Call]]

# Input channels, input size, output channels, kernel and stride.
RESNET50_LAYERS = [
    (3, 224, 64, 7, 2),
    (64, 56, 64, 1, 1),
    (64, 56, 64, 3, 1),
    (64, 56, 256, 1, 1),
    (256, 56, 64, 1, 1),
    *(
        layer
        for width, size in [(128, 28), (256, 14), (512, 7)]
        for layer in [
            (2 * width, 2 * size, width, 1, 1),
            (width, 2 * size, width, 3, 2),
            (2 * width, 2 * size, 4 * width, 1, 2),
            (width, size, 4 * width, 1, 1),
            (4 * width, size, width, 1, 1),
            (width, size, width, 3, 1),
        ]
    ),
]
BATCHES = (1, 8)

# Rows, depth and columns.
MATMULS = [
    *((size, size, size) for size in (16, 32, 64, 128, 256, 512, 1024, 2048)),
    (1, 1024, 1024),
    (1024, 1024, 1),
    (16, 1024, 1024),
    (1024, 1024, 16),
    (1024, 16, 1024),
    (8, 4096, 4096),
    (4096, 64, 64),
    (64, 4096, 64),
    (64, 64, 4096),
]

CONV_ROUNDS = 9
# A product is judged alone and not in a mean, and the peers are within a few percent of us.
MATMUL_ROUNDS = 21
TURN_SECONDS = 0.01
# NumPy's threads are not OpenMP's, and spin for about this long after a product.
NUMPY_SPIN_SECONDS = 0.12


def rows() -> Iterator[Row]:
    """Each against its fastest peer."""
    mkl = extdeps.load("mkl")
    for contests, rounds in ((_convolutions(mkl), CONV_ROUNDS), (_products(mkl), MATMUL_ROUNDS)):
        for label, ours, peers in contests:
            yield _measure(label, ours, peers, rounds)


def _convolutions(mkl: Any) -> Iterator[Contest]:
    for batch in BATCHES:
        for inputs, size, outputs, kernel, stride in RESNET50_LAYERS:
            shape = f"{batch}x{inputs}x{size}x{size} to {outputs}, kernel {kernel}, stride {stride}"
            x, w = _random(batch, inputs, size, size), _random(outputs, inputs, kernel, kernel)
            for op, ours, peer in _passes(mkl, x, w, stride):
                yield f"{op}: {shape}", ours, {"torch": peer}


def _passes(mkl: Any, x: Any, w: Any, stride: int) -> list[tuple[str, Call, Call]]:
    size, kernel = x.shape[2:], w.shape[2:]
    strides, padding = (stride, stride), (kernel[0] // 2, kernel[1] // 2)
    dy = _random(len(x), len(w), size[0] // stride, size[1] // stride)
    torch_x, torch_w, torch_dy = map(torch.from_numpy, (x, w, dy))

    def torch_backward(index: int) -> Any:
        wanted = [index == 0, index == 1, False]
        return torch.ops.aten.convolution_backward(
            torch_dy, torch_x, torch_w, None, strides, padding, (1, 1), False, (0, 0), 1, wanted
        )[index]

    forward = partial(mkl.mkl_conv, x, w, *strides, *padding)
    backward_x = partial(mkl.mkl_conv_backward_x, w, dy, *size, *strides, *padding)
    backward_w = partial(mkl.mkl_conv_backward_w, x, dy, *kernel, *strides, *padding)
    return [
        ("conv forward", forward, partial(torch.conv2d, torch_x, torch_w, None, strides, padding)),
        ("conv backward_x", backward_x, partial(torch_backward, 0)),
        ("conv backward_w", backward_w, partial(torch_backward, 1)),
    ]


def _products(mkl: Any) -> Iterator[Contest]:
    for height, depth, width in MATMULS:
        a, b = _random(height, depth), _random(depth, width)
        peers: dict[str, Call] = {
            "torch": partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b)),
            "NumPy": partial(np.matmul, a, b),
        }
        yield f"matmul: {height}x{depth} by {depth}x{width}", partial(mkl.mkl_matmul, a, b), peers


def _random(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32) - np.float32(0.5)


def _measure(label: str, ours: Call, peers: dict[str, Call], rounds: int) -> Row:
    result = ours()
    for name, peer in peers.items():
        expected = np.asarray(peer())
        if not np.abs(result - expected).max() <= 1e-4 * np.abs(expected).max():
            raise RuntimeError(f"{label}: our result differs from {name}'s")

    def our_turn() -> float:
        if "NumPy" in peers:
            time.sleep(NUMPY_SPIN_SECONDS)
            _fastest_call(ours)  # the peers, too, start on cores that are awake
        return _fastest_call(ours)

    turns = {name: partial(_fastest_call, peer) for name, peer in peers.items()}
    return min(compare(label, our_turn, turns, rounds), key=lambda row: row.peer_seconds)


def _fastest_call(call: Call) -> float:
    """The least time of a short turn of calls, since other load can only add to it."""
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 2:
        call()
        times.append(time.perf_counter() - start)
    return min(times)
