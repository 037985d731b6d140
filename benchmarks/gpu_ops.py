"""The CUDA ops beside torch, on torch's tensors and its stream."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from measuring import Row, compare

import extdeps

CALLS = 20
ROUNDS = 9
# Batch, input channels, size, output channels and kernel.
CONVOLUTIONS = [(32, 64, 56, 64, 3), (32, 256, 56, 64, 1), (32, 256, 14, 256, 3)]

Call = Callable[[], Any]


def rows() -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("The GPU rows need a GPU, and a build of torch that can use it.")
        return
    # Our float32 is not TF32, and our float16 sums are float32, so torch's must be the same.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    for label, ours, theirs in _contests():
        result, expected = ours(), theirs()
        tolerance = (1e-2 if expected.dtype == torch.float16 else 1e-4) * expected.abs().max()
        if not (result - expected).abs().max() <= tolerance:
            raise RuntimeError(f"{label}: our result differs from torch's")
        yield from compare(label, partial(_time, ours), {"torch": partial(_time, theirs)}, ROUNDS)


def _contests() -> Iterator[tuple[str, Call, Call]]:
    cublas, cudnn, cub, cutt = map(extdeps.load, ("cublas", "cudnn", "cub", "cutt"))
    random = partial(torch.randn, device="cuda")
    for dtype in (torch.float32, torch.float16):
        for size in (1024, 4096):
            a = random(size, size, dtype=dtype)
            yield (
                f"GPU matmul: {size} square, {dtype}",
                partial(cublas.matmul, a, a),
                partial(torch.mm, a, a),
            )
        for batch, inputs, size, outputs, kernel in CONVOLUTIONS:
            x = random(batch, inputs, size, size, dtype=dtype)
            w, padding = random(outputs, inputs, kernel, kernel, dtype=dtype), kernel // 2
            yield (
                f"GPU conv: {tuple(x.shape)} with {tuple(w.shape)}, {dtype}",
                partial(cudnn.conv, x, w, 1, 1, padding, padding),
                partial(torch.conv2d, x, w, None, 1, padding),
            )
    for shape in ((1 << 24,), (4096, 4096)):
        x = random(shape)
        yield (
            f"GPU sort: {shape}",
            lambda x=x: cub.argsort(x)[1],
            lambda x=x: x.sort(stable=True)[0],
        )
    for shape, axes in (((8192, 8192), (1, 0)), ((32, 256, 56, 56), (0, 2, 3, 1))):
        x = random(shape)
        yield (
            f"GPU transpose: {shape} by {axes}",
            partial(cutt.transpose, x, axes),
            x.permute(axes).contiguous,
        )


def _time(call: Call) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS
