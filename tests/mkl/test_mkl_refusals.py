import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import extdeps

INT_MAX = 2**31 - 1


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


X, W, Y = zeros(2, 4, 6, 7), zeros(6, 4, 3, 2), zeros(2, 6, 4, 6)
VALID = {
    "mkl_conv": {"x": X, "w": W},
    "mkl_conv_backward_x": {"w": W, "y": Y, "height": 6, "width": 7},
    "mkl_conv_backward_w": {"x": X, "y": Y, "kh": 3, "kw": 2},
    "mkl_matmul": {"a": zeros(2, 3), "b": zeros(3, 4)},
}
CONVOLUTIONS = list(VALID)[:3]


def check_refusal(mkl, op, change, reason):
    arguments = VALID[op] | change
    with pytest.raises(extdeps.ArgumentError) as caught:
        getattr(mkl, op)(**arguments)
    assert reason in str(caught.value)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            assert f"{name} has the shape {list(value.shape)}" in str(caught.value)


@pytest.mark.parametrize("op", CONVOLUTIONS)
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"strideh": 0}, "strideh must be at least 1, not 0"),
        ({"stridew": -1}, "stridew must be at least 1, not -1"),
        ({"paddingh": -1}, "paddingh must be at least 0, not -1"),
        ({"paddingw": -2}, "paddingw must be at least 0, not -2"),
        ({"dilationh": 0}, "dilationh must be at least 1, not 0"),
        ({"dilationw": -1}, "dilationw must be at least 1, not -1"),
        ({"groups": 0}, "groups must be at least 1, not 0"),
        ({"groups": 4}, "groups=4 must divide the output channels, 6"),
        ({"dilationh": 3}, "of height 3 with dilation 3, is larger than x's padded height, 6"),
        ({"dilationw": INT_MAX}, "is larger than x's padded width, 7"),
        ({"xformat": ""}, "xformat must be a permutation of abcd, not ''"),
        ({"xformat": "aabc"}, "xformat must be a permutation of abcd, not 'aabc'"),
        ({"xformat": "abcde"}, "xformat must be a permutation of abcd, not 'abcde'"),
        ({"xformat": "float32"}, "xformat must be a permutation of abcd, not 'float32'"),
        ({"wformat": "abcd"}, "wformat must be a permutation of oihw, not 'abcd'"),
        ({"yformat": "nch"}, "yformat must be a permutation of nchw, not 'nch'"),
    ],
)
def test_bad_options(mkl, op, change, reason):
    check_refusal(mkl, op, change, reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": zeros(4, 6, 7)}, "x must have 4 dimensions"),
        ({"w": zeros()}, "w must have 4 dimensions"),
        ({"w": W.astype("f8")}, "w must have the other input's dtype, float32, not float64"),
        ({"x": X.astype("i4"), "w": W.astype("i4")}, "x and w must be float32, not int32"),
        ({"w": zeros(6, 3, 3, 2)}, "w's input channels must be x's channels / groups, 4"),
        ({"groups": 3}, "groups=3 must divide x's channels, 4"),
        ({"w": zeros(6, 4, 0, 2)}, "w's kernel height must be at least 1"),
        ({"w": zeros(6, 4, 3, 8)}, "is larger than x's padded width, 7"),
        ({"w": zeros(0, 4, 2**50, 1), "dilationh": INT_MAX}, "is larger than x's padded height"),
        ({"paddingh": INT_MAX, "paddingw": INT_MAX}, "x, with its padding, is too large"),
        ({"paddingh": INT_MAX, "strideh": INT_MAX}, "x, with its padding, is too large"),
        ({"x": zeros(1, 1, 2048, 2048), "w": zeros(512, 1, 1, 1)}, "y is too large"),
    ],
)
def test_bad_forward_tensors(mkl, change, reason):
    check_refusal(mkl, "mkl_conv", change, reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"y": zeros(2, 6, 4)}, "y must have 4 dimensions"),
        ({"y": zeros(2, 5, 4, 6)}, "y's channels must be w's output channels, 6"),
        ({"y": zeros(2, 6, 5, 6)}, "y's height must be 4 for an image of height 6"),
        ({"width": 8}, "y's width must be 7 for an image of width 8"),
        ({"height": -1}, "height must be at least 0, not -1"),
        ({"w": W.astype("f8"), "y": Y.astype("f8")}, "w and y must be float32, not float64"),
        ({"y": zeros(2, 6, 1, 6), "height": INT_MAX, "strideh": INT_MAX}, "is too large"),
        ({"w": zeros(0, 2**50, 3, 2), "groups": INT_MAX}, "gives x too many channels"),
    ],
)
def test_bad_backward_x_tensors(mkl, change, reason):
    check_refusal(mkl, "mkl_conv_backward_x", change, reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"y": zeros(3, 6, 4, 6)}, "y must have x's batch size, 2"),
        ({"y": zeros(2, 6, 4, 5)}, "y's width must be 6 for an image of width 7 and a kernel of 2"),
        ({"kh": 0}, "kh must be at least 1, not 0"),
        ({"kw": INT_MAX}, "is larger than x's padded width, 7"),
        ({"y": Y.astype("f2")}, "y must have the other input's dtype, float32, not float16"),
        (
            {"x": zeros(1, 2**16, 1, 1), "y": zeros(1, 2**15, 1, 1), "kh": 1, "kw": 1},
            "w is too large",
        ),
    ],
)
def test_bad_backward_w_tensors(mkl, change, reason):
    check_refusal(mkl, "mkl_conv_backward_w", change, reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"a": zeros(3), "b": zeros(3)}, "the same number of dimensions, 2 or more"),
        ({"a": zeros(), "b": zeros()}, "the same number of dimensions, 2 or more"),
        ({"a": zeros(5, 2, 3)}, "the same number of dimensions, 2 or more"),
        ({"a": zeros(5, 2, 3), "b": zeros(1, 3, 4)}, "must have equal leading dimensions"),
        ({"b": zeros(4, 4)}, "a's columns must be as many as b's rows"),
        ({"trans_a": True}, "after transposing, a's columns must be as many as b's rows"),
        ({"trans_b": True}, "after transposing, a's columns must be as many as b's rows"),
        ({"b": zeros(3, 4, dtype="f8")}, "a and b must have the same dtype"),
        ({"a": zeros(2, 3, dtype="f8"), "b": zeros(3, 4, dtype="f8")}, "a and b must be float32"),
    ],
)
def test_bad_matrices(mkl, change, reason):
    check_refusal(mkl, "mkl_matmul", change, reason)


def test_a_matrix_past_the_range_of_int(mkl, tmp_path):
    sparse_column = np.memmap(tmp_path / "column", np.float32, "w+", shape=(2**31, 1))
    check_refusal(mkl, "mkl_matmul", {"a": sparse_column, "b": zeros(1, 1)}, "is too large")


def test_a_product_whose_size_overflows(mkl):
    with pytest.raises(extdeps.ArgumentError, match="too large"):
        mkl.mkl_matmul(zeros(2**40, 0), zeros(0, 2**40))


def test_an_option_past_the_range_of_int(mkl):
    with pytest.raises(extdeps.ArgumentError, match="strideh"):
        mkl.mkl_conv(X, W, strideh=2**32 + 1)


@settings(max_examples=200)
@given(
    op=st.sampled_from(CONVOLUTIONS),
    change=st.dictionaries(
        st.sampled_from(
            [name + axis for name in ("stride", "padding", "dilation") for axis in "hw"]
            + ["groups"]
        ),
        st.sampled_from([-(2**31), -1, 0, 1, 2, 3, 2**30, INT_MAX]),
        max_size=3,
    ),
)
def test_any_options_give_a_result_or_a_refusal(mkl, op, change):
    try:
        result = getattr(mkl, op)(**VALID[op], **change)
    except extdeps.ArgumentError as error:
        assert "has the shape" in str(error)
    else:
        assert result.ndim == 4 and not result.any()
