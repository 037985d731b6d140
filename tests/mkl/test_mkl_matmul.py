import ctypes
from itertools import product

import numpy as np
import pytest
from conv_cases import whole_numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import references

extents = st.integers(0, 40)


def check(mkl, batch, rows, depth, columns, trans_a, trans_b):
    a = whole_numbers((*batch, *((depth, rows) if trans_a else (rows, depth))), 1)
    b = whole_numbers((*batch, *((columns, depth) if trans_b else (depth, columns))), 2)
    c = np.full((*batch, rows, columns), np.nan, np.float32)
    mkl.mkl_matmul(a, b, trans_a, trans_b, out=c)
    assert np.array_equal(c, references.matmul(a, b, trans_a, trans_b)), (trans_a, trans_b)


def test_a_worked_example(mkl):
    c = mkl.mkl_matmul(np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1], [10], [100]]))
    assert c.dtype == np.float32
    assert c.tolist() == [[321], [654]]


@settings(max_examples=150)
@given(
    batch=st.lists(st.integers(0, 4), max_size=3),
    sizes=st.tuples(extents, extents, extents),
    transposed=st.tuples(st.booleans(), st.booleans()),
)
def test_small_shapes(mkl, batch, sizes, transposed):
    check(mkl, batch, *sizes, *transposed)


SHAPES = {
    "large": ((), 500, 300, 400),
    "large, in layers": ((), 530, 600, 540),
    "one row": ((), 1, 700, 1024),
    "one column": ((), 1024, 700, 1),
    "deep": ((), 5, 20000, 3),
    "few rows, in panels": ((), 17, 300, 1536),
    "few rows, in one panel": ((), 18, 100, 512),
    "batch in panels": ((3,), 20, 140, 512),
    "streamed batch": ((3,), 6, 141, 512),
    "odd column": ((), 1027, 333, 1),
    "batch of columns": ((3,), 70, 5001, 1),
    "one sum": ((), 1, 100_003, 1),
    "one wide row": ((), 1, 20, 9001),
    "one row of a batch": ((3,), 1, 9000, 700),
    "few rows, streamed in slices": ((), 3, 2111, 1001),
    "few rows, streamed in strips": ((), 16, 261, 8300),
    "even batch": ((4, 4), 50, 60, 70),
    "odd batch": ((37,), 30, 20, 40),
    "odd batch of large ones": ((3,), 260, 260, 260),
    "empty sums": ((2,), 3, 0, 4),
    "no rows": ((), 0, 3, 4),
    "no columns": ((), 3, 4, 0),
    "empty batch": ((2, 0), 3, 4, 5),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_way_of_dividing_the_work(mkl, shape):
    for trans_a, trans_b in product((False, True), repeat=2):
        check(mkl, *SHAPES[shape], trans_a, trans_b)


def test_the_division_holds_for_any_number_of_threads(mkl):
    openmp = ctypes.CDLL(mkl.library.libraries[0])
    before = openmp.omp_get_max_threads()
    try:
        for threads in (1, 3, 8, 50):
            openmp.omp_set_num_threads(threads)
            for shape in SHAPES.values():
                check(mkl, *shape, False, False)
                assert openmp.omp_get_max_threads() == threads
    finally:
        openmp.omp_set_num_threads(before)


@pytest.mark.parametrize("shape", [(3, 2111, 1001), (1027, 333, 1)])
def test_an_infinity_reaches_only_its_own_sums(mkl, shape):
    a, b = np.ones(shape[:2], np.float32), np.ones(shape[1:], np.float32)
    a[-1, -1] = np.inf
    c = mkl.mkl_matmul(a, b)
    assert (c[:-1] == shape[1]).all() and (c[-1] == np.inf).all()


def test_sums_have_the_precision_of_float32(mkl):
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200), np.float32)
    np.testing.assert_allclose(mkl.mkl_matmul(a, b), references.matmul(a, b), atol=1e-4)
