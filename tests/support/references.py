"""NumPy references for the shipped ops. They compute in float64 and share nothing with the ops.

Convolutions have any number of spatial dimensions. Their tensors are in the order (N, C, ...)
and (O, C / groups, ...); `to_format` rearranges them.
"""

from collections.abc import Iterator, Sequence

import numpy as np


def matmul(a, b, trans_a=False, trans_b=False):
    left, right = "ki" if trans_a else "ik", "jk" if trans_b else "kj"
    return np.einsum(f"...{left},...{right}->...ij", _wide(a), _wide(b), optimize=True)


def conv(x, w, stride, padding, dilation, groups=1):
    size = conv_output_size(x.shape[2:], w.shape[2:], stride, padding, dilation)
    images, weights = _split(_pad(x, padding), 1, groups), _split(w, 0, groups)
    y = np.zeros((len(x), *weights.shape[:2], *size))
    for tap, window in _taps(w.shape[2:], size, stride, dilation):
        y += np.einsum("ngi...,goi->ngo...", images[window], weights[tap], optimize=True)
    return y.reshape(len(x), len(w), *size)


def conv_backward_x(w, dy, size, stride, padding, dilation, groups=1):
    weights, responses = _split(w, 0, groups), _split(dy, 1, groups)
    padded_size = [extent + 2 * pad for extent, pad in zip(size, padding, strict=True)]
    dx = np.zeros((len(dy), groups, w.shape[1], *padded_size))
    for tap, window in _taps(w.shape[2:], dy.shape[2:], stride, dilation):
        dx[window] += np.einsum("ngo...,goi->ngi...", responses, weights[tap], optimize=True)
    inside = [slice(pad, pad + extent) for extent, pad in zip(size, padding, strict=True)]
    return dx[(..., *inside)].reshape(len(dy), groups * w.shape[1], *size)


def conv_backward_w(x, dy, kernel, stride, padding, dilation, groups=1):
    images, responses = _split(_pad(x, padding), 1, groups), _split(dy, 1, groups)
    dw = np.zeros((groups, responses.shape[2], images.shape[2], *kernel))
    space = "dhw"[-len(kernel) :]
    for tap, window in _taps(kernel, dy.shape[2:], stride, dilation):
        dw[tap] = np.einsum(f"ngo{space},ngi{space}->goi", responses, images[window], optimize=True)
    return dw.reshape(dy.shape[1], images.shape[2], *kernel)


def conv_output_size(size, kernel, stride, padding, dilation) -> tuple[int, ...]:
    """Counts the places where the kernel fits, rather than trusting the ops' formula."""
    return tuple(
        len(range(0, extent + 2 * pad - gap * (taps - 1), step))
        for extent, taps, step, pad, gap in zip(
            size, kernel, stride, padding, dilation, strict=True
        )
    )


def to_format(tensor, memory_order: str):
    """A dense copy in a format such as acdb, ndhwc or hwio."""
    space = "dhw"[2 - tensor.ndim :]
    axes = "oi" + space if "o" in memory_order else "nc" + space if "n" in memory_order else "abcde"
    return np.ascontiguousarray(tensor.transpose([axes.index(axis) for axis in memory_order]))


def _wide(tensor):
    return np.asarray(tensor, np.float64)


def _pad(x, padding):
    return np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])


def _split(tensor, axis: int, groups: int):
    shape = tensor.shape
    return _wide(tensor).reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _taps(kernel: Sequence[int], output_size, stride, dilation) -> Iterator[tuple[tuple, tuple]]:
    """The index of each of the kernel's elements, and that of the padded pixels which it meets."""
    for tap in np.ndindex(*kernel):
        window = [
            slice(index * gap, index * gap + count * step, step)
            for index, count, step, gap in zip(tap, output_size, stride, dilation, strict=True)
        ]
        yield (..., *tap), (..., *window)
