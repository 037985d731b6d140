"""Seeded convolutions of two or three dimensions, for the cuDNN ops."""

import random
from typing import NamedTuple

import numpy as np

from support import references

ROLES = "xwy"


class Problem(NamedTuple):
    """Its tensors are named by role: x, w and y. Each op computes one from the other two."""

    channels: tuple[int, int, int] = (2, 3, 4)  # the batch, then each group's inputs and outputs
    size: tuple[int, ...] = (7, 6)
    kernel: tuple[int, ...] = (3, 2)
    stride: tuple[int, ...] = (1, 2)
    padding: tuple[int, ...] = (2, 1)
    dilation: tuple[int, ...] = (2, 1)
    groups: int = 1
    formats: tuple[str, str, str] = ("nchw", "oihw", "nchw")

    @property
    def steps(self):
        return self.stride, self.padding, self.dilation

    def tensors(self):
        """Channels first. They hold -1, 0 and 1, so that sums are exact even in bfloat16."""
        batch, inputs, outputs = self.channels
        output_size = references.conv_output_size(self.size, self.kernel, *self.steps)
        draw = np.random.default_rng(0).integers
        return (
            draw(-1, 2, (batch, self.groups * inputs, *self.size)),
            draw(-1, 2, (self.groups * outputs, inputs, *self.kernel)),
            draw(-1, 2, (batch, self.groups * outputs, *output_size)),
        )

    def formatted(self, role, tensor):
        return references.to_format(tensor, self.formats[ROLES.index(role)])

    def inputs(self, role, dtype="float32"):
        """Those of the op that computes `role`."""
        pairs = zip(ROLES, self.tensors(), strict=True)
        return [self.formatted(one, tensor).astype(dtype) for one, tensor in pairs if one != role]

    def expected(self, role, tensors=None):
        x, w, y = tensors or self.tensors()
        if role == "x":
            found = references.conv_backward_x(w, y, self.size, *self.steps, self.groups)
        elif role == "w":
            found = references.conv_backward_w(x, y, self.kernel, *self.steps, self.groups)
        else:
            found = references.conv(x, w, *self.steps, self.groups)
        return self.formatted(role, found)

    def compute(self, cudnn, role, *inputs, **options):
        is_flat = len(self.size) == 2
        name = ("conv" if is_flat else "conv3d") + ("" if role == "y" else f"_backward_{role}")
        size = {"x": self.size, "w": self.kernel, "y": ()}[role]
        formats = self.formats if is_flat else self.formats[:1]
        numbers = *size, *self.stride, *self.padding, *self.dilation, self.groups
        return getattr(cudnn, f"cudnn_{name}")(*inputs, *numbers, *formats, **options)

    def check(self, cudnn, dtype="float32", roles=ROLES):
        for role in roles:
            expected = self.expected(role).astype(dtype)
            out = np.full_like(expected, np.nan)
            self.compute(cudnn, role, *self.inputs(role, dtype), out=out)
            np.testing.assert_array_equal(out, expected, f"{role} of {self}")


CHANNELS_LAST = Problem(formats=("nhwc", "ohwi", "nhwc"))
VOLUME = Problem(
    (2, 2, 3), (4, 5, 6), (2, 3, 1), (1, 2, 3), (1, 2, 0), (2, 1, 1), 2, ("ncdhw", "oidhw", "ncdhw")
)


def seeded(seed, rank):
    chance = random.Random(seed)

    def draw(*values, count=rank):
        return tuple(chance.choices(values, k=count))

    def order(*usual):
        return chance.choice([*usual, "".join(chance.sample(usual[0], len(usual[0])))])

    kernel, padding, dilation = draw(1, 2, 3), draw(0, 1, 3), draw(1, 1, 2, 3)
    size = tuple(
        max(1, gap * (taps - 1) + 1 - 2 * pad) + chance.randrange(5)
        for taps, pad, gap in zip(kernel, padding, dilation, strict=True)
    )
    if rank == 2:
        formats = order("abcd", "nhwc"), order("oihw", "ohwi"), order("abcd", "nhwc")
    else:
        images = order("ncdhw", "ndhwc")
        formats = images, "oidhw", images
    channels = chance.randint(1, 3), *draw(1, 2, 3, 8, count=2)
    groups = chance.choice([1, 1, 2, 3])
    return Problem(channels, size, kernel, draw(1, 1, 2, 3), padding, dilation, groups, formats)
