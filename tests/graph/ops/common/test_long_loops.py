import numpy as np
import pytest

from regraft.graph.ops.common import long_loops

EDGES = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-40]


def sample(shape, dtype=np.float32):
    random = np.random.default_rng(len(shape))
    x = random.normal(size=shape).astype(dtype)
    x.flat[random.integers(x.size, size=x.size // 3)] = np.resize(EDGES, x.size // 3)
    return x


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("whole", [(1, 77, 67, 7), (1, 64, 128, 8)])
@pytest.mark.parametrize("axes", ["c", "111c", "1111c", "wc", "w1", "h1c", "", "1"])
@pytest.mark.parametrize("ufunc", [np.subtract, np.divide, np.maximum])
@np.errstate(all="ignore")
def test_a_broadcast_is_numpys_in_either_order_and_in_place(ufunc, axes, whole):
    sizes = dict(zip("1hwc", whole, strict=True))
    x, y = sample(whole), sample([sizes[axis] for axis in axes])
    check = np.testing.assert_array_equal if ufunc is np.maximum else assert_same_bits
    for operands in (x, y), (y, x), (x[:, ::-1], y), (x, y.T.copy().T):
        result = long_loops.broadcast(ufunc, *operands)
        check(result, ufunc(*operands))
        assert result.base is None
    expected = ufunc(y, x)
    if expected.shape == whole:
        columns_first = np.empty(whole, x.dtype, order="F")
        check(long_loops.broadcast(ufunc, y, x, columns_first), expected)
        assert long_loops.broadcast(ufunc, y, x, x) is x
        check(x, expected)


def test_shapes_that_do_not_broadcast_are_refused_even_if_the_sizes_divide():
    with pytest.raises(ValueError, match="broadcast"):
        long_loops.broadcast(np.add, sample((9000, 8)), sample((4,)))


@pytest.mark.parametrize("axes", [(), (0,), (1,), (3,), (1, 2), (2, 1, 0), (0, 2), (2, 3), (0, 1, 2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_reductions_are_numpys_on_whole_numbers_and_edges(axes, dtype):
    x = np.random.default_rng(0).integers(-9, 9, (3, 53, 47, 5)).astype(np.float32)
    x[..., 0] = -0.0
    x[0, 0, 0, 1:4], x[2, 52, 46, 3:] = [np.nan, np.inf, np.inf], -np.inf
    assert_same_bits(long_loops.total(x, axes, np.dtype(dtype)), x.sum(axes, dtype, keepdims=True))
    np.testing.assert_array_equal(long_loops.extreme(np.maximum, x, axes, -np.inf), x.max(axes, keepdims=True))


@pytest.mark.parametrize("shape", [(100_000, 3), (300, 1000)])
def test_a_sum_does_not_depend_on_where_its_operand_lies(shape):
    x, axes = np.random.default_rng(0).normal(size=shape).astype(np.float32), (int(np.argmax(shape)),)
    shifted = np.concatenate([x.ravel()[:1], x.ravel()])[1:].reshape(shape)
    assert_same_bits(long_loops.total(shifted, axes, x.dtype), long_loops.total(x, axes, x.dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64, np.complex64, bool])
@np.errstate(all="ignore")
def test_a_choice_copies_the_bits(dtype):
    x = sample((200, 200))
    mask, a, b = x.T > 0, x.astype(dtype), (-x[::-1]).astype(dtype)
    for then, otherwise in (a, b), (a.T, b[0, 0, ...]), (a[0, 1, ...], b), (a[0, 1, ...], b[0, 0, ...]), (a[0], b):
        result, expected = long_loops.chosen(mask, then, otherwise), np.where(mask, then, otherwise)
        assert (result.dtype, result.shape, result.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
