import inspect
import pydoc
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import extdeps

A = np.arange(6, dtype="f4").reshape(2, 3)


def test_keywords_and_numpy_scalars(matmul):
    for result in (
        matmul(b=A, a=A, trans_b=True),
        matmul(A, A, 0, 1),
        matmul(A, A, np.False_, np.True_),
    ):
        np.testing.assert_array_equal(result, A @ A.T)


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((A,), {}, "the argument b is missing"),
        ((A, A, True, True, True), {}, "takes up to 4 arguments, not 5"),
        ((A, A), {"a": A}, "a is given twice"),
        ((A, A), {"transb": True}, "no argument 'transb'\nhint: Did you mean 'trans_b'"),
        ((A, A), {"\ud800": True}, "no argument"),
        ((A, A, "yes"), {}, "trans_a must be True or False, not 'yes'"),
        ((A, A, 2), {}, "trans_a must be True or False, not 2"),
    ],
)
def test_a_wrong_call_is_explained(matmul, arguments, keywords, words):
    with pytest.raises(TypeError, match=words) as caught:
        matmul(*arguments, **keywords)
    assert isinstance(caught.value, extdeps.ArgumentError)
    assert "mkl_matmul(a, b, trans_a=False, trans_b=False)" in caught.value.hint


@pytest.mark.parametrize(
    ("stride", "words"),
    [(1.5, "must be an integer"), (1 << 32, "strideh must be from"), (1 << 70, "out of range")],
)
def test_nothing_is_narrowed(stride, words):
    image = np.ones((1, 1, 3, 3), "f4")
    with pytest.raises(extdeps.ArgumentError, match=words):
        extdeps.load("mkl").conv(image, image, stride)


def test_help_and_dir_come_from_the_header():
    mkl = extdeps.load("mkl")
    assert mkl.matmul is mkl.mkl_matmul
    assert {"mkl_conv", "conv", "library"} <= set(dir(mkl))
    signature = "(a, b, trans_a=False, trans_b=False, *, out=None, like=None)"
    assert str(inspect.signature(mkl.matmul)) == signature
    for subject in (mkl, mkl.matmul):
        text = pydoc.render_doc(subject, renderer=pydoc.plaintext)
        assert "mkl_matmul(a, b, trans_a=False, trans_b=False" in text
        assert mkl.matmul.__doc__.splitlines()[0] in text
    with pytest.raises(AttributeError, match="it has mkl_conv"):
        mkl.convolve  # noqa: B018


def test_the_vendor_library_is_at_hand(mkl):
    import ctypes

    version = mkl.library.cdll.dnnl_version
    version.restype = ctypes.POINTER(ctypes.c_int)
    assert ".".join(map(str, version()[:3])) == mkl.library.version


def test_calls_leave_reference_counts_as_they_were(matmul):
    out, strided = np.empty((2, 2), "f4"), A.T
    watched = A, out, strided, A.dtype

    def call_in_every_way():
        matmul(A, A, False, True)
        matmul(A, A, trans_b=True, out=out)
        matmul(A, strided, out=out)
        for wrong in ((A, A), (A,), (strided, strided), (A, [A])):
            with suppress(extdeps.ArgumentError):
                matmul(*wrong, out=out)

    call_in_every_way()
    before = list(map(sys.getrefcount, watched))
    for _ in range(200):
        call_in_every_way()
    assert list(map(sys.getrefcount, watched)) == before


SMALL_ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f4", "f4", "f8", "i4", "?", "c8"]),
    arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3),
)
IMAGES = arrays.arrays("f4", st.tuples(*[st.integers(0, 3)] * 4))
EXTREMES = st.sampled_from([-(1 << 63), -(1 << 31), (1 << 31) - 1, 1 << 63, 1 << 64])
SCALARS = (
    st.none() | st.booleans() | st.integers(-2, 4) | EXTREMES | st.floats() | st.text(max_size=5)
)
ANYTHING = st.recursive(SCALARS | SMALL_ARRAYS | st.binary(max_size=4), st.lists, max_leaves=3)


@settings(max_examples=300)
@pytest.fixture(scope="module")
def default_mkl():
    return extdeps.load("mkl")


@given(
    name=st.sampled_from(["matmul", "conv", "conv_backward_x", "conv_backward_w"]),
    tensors=st.lists(IMAGES | ANYTHING, min_size=2, max_size=2),
    others=st.lists(st.integers(0, 3) | ANYTHING, max_size=12),
    keywords=st.dictionaries(
        st.sampled_from(["out", "like", "groups", "xformat"]), ANYTHING, max_size=1
    ),
)
def test_any_arguments_give_an_array_or_an_error(default_mkl, name, tensors, others, keywords):
    try:
        result = getattr(default_mkl, name)(*tensors, *others, **keywords)
    except extdeps.Error as error:
        assert error.message
    else:
        assert result.dtype == np.float32
