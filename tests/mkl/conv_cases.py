"""Convolution problems, and a check of all three ops on one."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from hypothesis import strategies as st
from support import references


def whole_numbers(shape, seed=0):
    """Sums of their products are exact in float32, so one misplaced element shows."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


@dataclass(frozen=True)
class Case:
    batch: int
    inputs: int  # channels of each group, as are the outputs
    outputs: int
    size: tuple[int, int]
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1
    formats: tuple[str, str, str] = ("abcd", "oihw", "abcd")

    @property
    def options(self):
        return *self.stride, *self.padding, *self.dilation, self.groups, *self.formats

    def tensors(self):
        """x, w and dy, channels first."""
        steps = self.stride, self.padding, self.dilation
        output_size = references.conv_output_size(self.size, self.kernel, *steps)
        return (
            whole_numbers((self.batch, self.groups * self.inputs, *self.size), 1),
            whole_numbers((self.groups * self.outputs, self.inputs, *self.kernel), 2),
            whole_numbers((self.batch, self.groups * self.outputs, *output_size), 3),
        )

    def formatted(self, tensors):
        return tuple(map(references.to_format, tensors, self.formats))

    def expected(self):
        """dx, dw and y, in their formats."""
        x, w, dy = self.tensors()
        options = self.stride, self.padding, self.dilation, self.groups
        dx = references.conv_backward_x(w, dy, self.size, *options)
        dw = references.conv_backward_w(x, dy, self.kernel, *options)
        return self.formatted((dx, dw, references.conv(x, w, *options)))

    def computed(self, mkl):
        """dx, dw and y. They start as NaNs, which stay wherever an op fails to write."""
        x, w, dy = self.formatted(self.tensors())
        dx, dw, y = (np.full_like(tensor, np.nan) for tensor in (x, w, dy))
        mkl.mkl_conv_backward_x(w, dy, *self.size, *self.options, out=dx)
        mkl.mkl_conv_backward_w(x, dy, *self.kernel, *self.options, out=dw)
        mkl.mkl_conv(x, w, *self.options, out=y)
        return dx, dw, y

    def check(self, mkl):
        names = "dx", "dw", "y"
        for name, actual, wanted in zip(names, self.computed(mkl), self.expected(), strict=True):
            assert np.array_equal(actual, wanted), f"{name} is wrong for {self}"


def orders(axes):
    return ["".join(order) for order in permutations(axes)]


def _pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


@st.composite
def cases(draw):
    kernel, padding = draw(_pairs(1, 2, 3, 5, 7)), draw(_pairs(0, 1, 2, 8))
    dilation, slack = draw(_pairs(1, 1, 2, 3)), draw(_pairs(*range(15)))
    size = tuple(
        max(1, gap * (taps - 1) + 1 - 2 * pad) + extra
        for taps, pad, gap, extra in zip(kernel, padding, dilation, slack, strict=True)
    )
    images = st.sampled_from(["nchw", "nhwc"]) | st.sampled_from(orders("abcd"))
    formats = draw(st.tuples(images, st.sampled_from(orders("oihw")), images))
    channels, stride = draw(_pairs(1, 2, 3, 8, 16, 17)), draw(_pairs(1, 1, 2, 3, 9))
    batch, groups = draw(st.integers(1, 3)), draw(st.sampled_from([1, 1, 2, 3, 8]))
    return Case(batch, *channels, size, kernel, stride, padding, dilation, groups, formats)
