"""Each op is linear in each input, so a finite difference of whole numbers is exact."""

from itertools import product

import numpy as np
import pytest
from conv_cases import Case, whole_numbers

pytestmark = pytest.mark.torch

CASES = {
    "plain": Case(1, 2, 3, (4, 5), (2, 3)),
    "every option": Case(2, 2, 1, (6, 5), (2, 3), (2, 3), (1, 2), (2, 1), 2),
    "formats": Case(2, 2, 3, (4, 5), (3, 2), (2, 1), groups=2, formats=("nhwc", "wiho", "cadb")),
    "empty batch": Case(0, 2, 3, (4, 5), (2, 3)),
}


def check_gradients(function, *inputs):
    import torch

    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    output = function(*tensors)
    dout = whole_numbers(tuple(output.shape), 9)
    output.backward(torch.from_numpy(dout))

    start = function(*inputs)
    for array, tensor in zip(inputs, tensors, strict=True):
        differences = np.empty_like(array)
        for index in np.ndindex(array.shape):
            array[index] += 1
            differences[index] = ((function(*inputs) - start) * dout).sum()
            array[index] -= 1
        assert np.array_equal(tensor.grad.numpy(), differences)


@pytest.mark.parametrize("batch", [(), (2, 3)])
@pytest.mark.parametrize(("trans_a", "trans_b"), list(product((False, True), repeat=2)))
def test_matmul(mkl, batch, trans_a, trans_b):
    a = whole_numbers((*batch, *((3, 2) if trans_a else (2, 3))), 1)
    b = whole_numbers((*batch, *((4, 3) if trans_b else (3, 4))), 2)
    check_gradients(lambda a, b: mkl.mkl_matmul(a, b, trans_a, trans_b), a, b)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_three_convolutions(mkl, case):
    x, w, dy = case.formatted(case.tensors())
    options = case.options
    check_gradients(lambda x, w: mkl.mkl_conv(x, w, *options), x, w)
    check_gradients(lambda w, y: mkl.mkl_conv_backward_x(w, y, *case.size, *options), w, dy)
    check_gradients(lambda x, y: mkl.mkl_conv_backward_w(x, y, *case.kernel, *options), x, dy)


def test_a_result_that_follows_xformat(mkl):
    x, w = whole_numbers((2, 4, 5, 3), 1), whole_numbers((2, 3, 2, 2), 2)
    check_gradients(lambda x, w: mkl.mkl_conv(x, w, xformat="acdb"), x, w)


def test_results_may_be_changed_in_place_before_backward(mkl):
    import torch

    x = torch.full((1, 1, 1, 1), 3.0, requires_grad=True)
    cube = mkl.mkl_matmul(mkl.mkl_conv(x, x).relu_(), x).relu_()
    cube.sum().backward()
    assert x.grad.item() == 27
