from pathlib import Path

import numpy as np
import pytest
from conv_cases import whole_numbers
from support import references

import extdeps

X, W = whole_numbers((2, 4, 5, 6, 7), 1), whole_numbers((6, 2, 2, 3, 1), 2)
STEPS = (2, 1, 3), (0, 2, 1), (3, 2, 1)
GROUPS = 2
OPTIONS = (*STEPS[0], *STEPS[1], *STEPS[2], GROUPS)


@pytest.fixture(scope="module")
def ops():
    return extdeps.compile_custom_ops(sorted(Path(__file__).parent.glob("direct_conv3d_op.*")))


@pytest.mark.torch
@pytest.mark.parametrize("xformat", ["ncdhw", "ndhwc"])
def test_shapes_strides_and_gradients(ops, xformat):
    import torch

    y = references.conv(X, W, *STEPS, GROUPS)
    dy = whole_numbers(y.shape, 3)
    dx = references.conv_backward_x(W, dy, X.shape[2:], *STEPS, GROUPS)
    dw = references.conv_backward_w(X, dy, W.shape[2:], *STEPS, GROUPS)
    x, y, dx, dy = (references.to_format(tensor, xformat) for tensor in (X, y, dx, dy))

    images, weights = torch.tensor(x, requires_grad=True), torch.tensor(W, requires_grad=True)
    result = ops.direct_conv3d(images, weights, *OPTIONS, xformat)
    result.backward(torch.from_numpy(dy))
    assert np.array_equal(result.detach().numpy(), y)
    assert np.array_equal(images.grad.numpy(), dx)
    assert np.array_equal(weights.grad.numpy(), dw)


def test_refusals_name_the_third_dimension(ops):
    with pytest.raises(extdeps.ArgumentError, match="strided must be at least 1, not 0"):
        ops.direct_conv3d(X, W, 0, *OPTIONS[1:], "ncdhw")
    with pytest.raises(extdeps.ArgumentError, match="larger than x's padded depth, 3"):
        ops.direct_conv3d(X[:, :, :3], W, *OPTIONS, "ncdhw")
    with pytest.raises(extdeps.ArgumentError, match="permutation of ncdhw, not 'nchw'"):
        ops.direct_conv3d(X, W, *OPTIONS, "nchw")
