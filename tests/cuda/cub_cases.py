"""The CUB ops against NumPy. ops/test_cub_ops.py runs this on a GPU, and test_cub_kernels.py with
host loops in CUB's place. That file also compiles CALLS for DTYPES: every kernel that is used here.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*FLOATS, *INTEGERS, "bool"]
CALLS = {
    "argsort": lambda cub, x: cub.argsort(x),
    "arg_reduce": lambda cub, x: cub.arg_reduce(x, "maximum"),
    "cumsum": lambda cub, x: cub.cumsum(x),
    "where": lambda cub, x: cub.where(x),
}

# Rows for one thread, one block and many blocks; and more rows than one radix digit counts.
SHAPES = [(1,), (7, 1), (2, 3, 32), (300, 33), (3, 50_001), (200_003,)]
ORDERS = {"minimum": np.argmin, "maximum": np.argmax}
NAN, INF = np.nan, np.inf
EXTREMES = [1, -NAN, 0.0, -0.0, INF, NAN, -INF, 0.0, -1, 1]

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def sample(shape, dtype):
    """Values from the dtype's whole range, with many ties and zeros."""
    random = np.random.default_rng(5)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        drawn = random.integers(limits.min, limits.max, 40, dtype, endpoint=True)
        pool = [limits.min, limits.max, *drawn.tolist()]
    else:
        pool = (100 * random.standard_normal(40)).tolist()
    return random.choice(np.array([*pool, *[0] * 20], dtype), shape)


def assert_same(found, expected, dtype=None):
    assert_array_equal(found, np.asarray(expected, dtype), strict=True)


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def even_offsets(x):
    return np.arange(0, x.size + 1, x.shape[-1], dtype="int32")


def check_argsort(cub, x):
    for descending in (False, True):
        order = stable_order(x, descending)
        with_offsets = np.indices(x.shape, "int32")[-1], even_offsets(x)
        for extra in ((), with_offsets):
            indexes, values = cub.argsort(x, *extra, descending)
            assert_same(indexes, order, "int32")
            assert_same(values, np.take_along_axis(x, order, -1))
            assert values.tobytes() == np.take_along_axis(x, order, -1).tobytes()


def check_arg_reduce(cub, x):
    for op, find in ORDERS.items():
        expected = find(x, -1, keepdims=True)
        for extra in ((), (even_offsets(x),)):
            index, value = cub.arg_reduce(x, *extra, op, True)
            assert_same(index, expected, "int32")
            assert_same(value, np.take_along_axis(x, expected, -1))


def check_cumsum(cub, x):
    """The sums of floats must be exact in float32, so that their order does not matter."""
    result = "int64" if x.dtype == bool else x.dtype
    wide = "float64" if x.dtype.kind == "f" else result
    assert_same(cub.cumsum(x), np.cumsum(x, -1, wide), result)
    assert_same(cub.cumsum(x, reverse=True), np.cumsum(x[..., ::-1], -1, wide)[..., ::-1], result)


def check_where(cub, x, dtype="int32"):
    found = cub.where(x, dtype)
    assert isinstance(found, tuple)
    for indexes, expected in zip(found, np.nonzero(x), strict=True):
        assert_same(indexes, expected, dtype)


class Cases:
    """A subclass supplies the fixture `cub`."""

    @each_dtype
    @pytest.mark.parametrize("check", [check_argsort, check_arg_reduce, check_where])
    def test_dtypes(self, cub, check, dtype):
        check(cub, sample((5, 9), dtype))
        check(cub, sample((3, 700), dtype))

    @each_dtype
    def test_cumsum_dtypes(self, cub, dtype):
        check_cumsum(cub, sample((3, 700), dtype if dtype in INTEGERS else "int8").astype(dtype))

    @each_shape
    @pytest.mark.parametrize("check", [check_argsort, check_arg_reduce, check_cumsum, check_where])
    def test_shapes(self, cub, check, shape):
        check(cub, sample(shape, "int8").astype("float32"))

    @pytest.mark.parametrize("dtype", FLOATS)
    @pytest.mark.parametrize("check", [check_argsort, check_arg_reduce, check_where])
    def test_nans_infinities_and_signed_zeros(self, cub, check, dtype):
        rows = [np.roll(EXTREMES, shift) for shift in range(10)]
        rows += [[0.0, -0.0] * 5, [-0.0, 0.0] * 5, [INF] * 10, [-INF] * 10]
        check(cub, np.array(rows, dtype))
        check(cub, np.tile(np.array(rows, dtype), 10))

    @pytest.mark.parametrize("place", [0, 16_383, 16_384, 99_999])
    def test_a_lone_winner_is_found_in_any_part_of_a_long_row(self, cub, place):
        x = np.zeros((2, 100_000), "float32")
        x[:, place] = 1, -1
        check_arg_reduce(cub, x)

    def test_a_nan_stays_in_its_row_of_a_cumsum(self, cub):
        check_cumsum(cub, np.array([[1, NAN, 1], [1, 2, 3], [INF, 1, 1]], "float32"))

    def test_float16_is_summed_as_float32(self, cub):
        assert cub.cumsum(np.ones(4096, "float16"))[-1] == 4096

    def test_rank_0_is_a_row_of_one(self, cub):
        x = np.array(2.5, "float32")
        for index, value in (cub.argsort(x), cub.arg_reduce(x, "minimum", True)):
            assert_same(index, 0, "int32")
            assert_same(value, x)
        assert_same(cub.cumsum(x), x)
        assert [indexes.tolist() for indexes in cub.where(x)] == [[0]]

    @pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)], ids=str)
    def test_empty_arrays(self, cub, shape):
        x = np.zeros(shape, "float32")
        assert [part.shape for part in cub.argsort(x)] == [shape, shape]
        check_cumsum(cub, x)
        check_where(cub, x)

    def test_arg_reduce_drops_the_last_axis(self, cub):
        for shape in [(4,), (2, 3, 4), (0, 4)]:
            found = cub.arg_reduce(np.zeros(shape, "float32"), "maximum")
            assert [part.shape for part in found] == [shape[:-1]] * 2

    def test_where_with_none_all_and_ten_axes(self, cub):
        check_where(cub, np.zeros((3, 4), bool))
        check_where(cub, np.ones((3, 4), bool))
        check_where(cub, sample((2, 1, 3, 2, 1, 2, 3, 1, 2, 2), "bool"))

    @pytest.mark.parametrize("dtype", INTEGERS)
    def test_index_dtypes(self, cub, dtype):
        x = sample((3, 128), "float32")
        assert_same(cub.argsort(x, dtype=dtype)[0], stable_order(x, False), dtype)
        check_where(cub, x, dtype)

    @pytest.mark.parametrize("given", ["int8", "uint8", "int32", "uint32", "int64"])
    def test_indexes_move_with_their_values_and_widen(self, cub, given):
        x, indexes = sample((4, 50), "float32"), sample((50, 4), given).T
        found, _ = cub.argsort(x, indexes, even_offsets(x), dtype="int64")
        assert_same(found, np.take_along_axis(indexes, stable_order(x, False), -1), "int64")

    def test_uneven_and_empty_rows(self, cub):
        x = np.array([[9, 8, 5], [3, 4, 7], [1, 6, 2], [0, 5, 4]], "float32")
        offsets = np.array([2, 5, 5, 9, 10], "int32")
        indexes, values = cub.argsort(x, np.arange(12, dtype="int32").reshape(4, 3), offsets)
        assert_same(values.ravel(), [8, 9, 3, 4, 5, 1, 2, 6, 7, 0, 4, 5], "float32")
        assert_same(x.ravel()[indexes], values)
        index, value = cub.arg_reduce(x, offsets, "minimum", False)
        assert_same(index, [1, -1, 1, 0], "int32")
        assert_same(value, [3, 0, 1, 0], "float32")

    def test_wild_offsets_stay_inside_x(self, cub):
        x = np.arange(12, 0, -1, dtype="float32").reshape(4, 3)
        offsets = np.array([-(2**31), 2**31 - 1, 9, -5, 4], "int32")
        indexes, values = cub.argsort(x, np.arange(12, dtype="int32").reshape(4, 3), offsets)
        assert_same(np.sort(indexes, None), np.arange(12), "int32")
        assert_same(x.ravel()[indexes], values)
        index, value = cub.arg_reduce(x, offsets, "minimum")
        assert_same(index, [11, -1, -1, 3], "int32")
        assert_same(value, [1, 0, 0, 9], "float32")

    @pytest.mark.torch
    def test_bfloat16(self, cub):
        import torch

        x = torch.tensor([[*EXTREMES, 0.5], list(range(250, 261))]).bfloat16()
        wide = x.float().numpy()
        indexes, values = cub.argsort(x)
        assert_same(indexes.numpy(), stable_order(wide, False), "int32")
        assert_same(values.float().numpy(), np.sort(wide))
        for op, find in ORDERS.items():
            assert_same(cub.arg_reduce(x, op)[0].numpy(), find(wide, -1), "int32")
        assert_same(cub.where(x)[1].numpy(), np.nonzero(wide)[1], "int32")
        assert cub.cumsum(torch.ones(512).bfloat16())[-1] == 512

    @pytest.mark.torch
    @pytest.mark.parametrize("reverse", [False, True])
    def test_the_gradient_of_cumsum(self, cub, reverse):
        import torch

        x = torch.tensor(sample((2, 5), "float64"), requires_grad=True)
        assert torch.autograd.gradcheck(lambda x: cub.cumsum(x, reverse), [x], nondet_tol=1e-12)
