"""Kernels against TensorFlow's on zeros, infinities, NaN, the borders of domains and the extremes of each type."""

import inspect
import itertools

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.ops import builtin_registry, families
from support.graphs import parse

ELEMENT_WISE = [
    row.name
    for family in ("math.unary", "math.binary", "math.special", "nn.activations")
    for row in families()[family]
    if not row.name.startswith(("Bias", "Conj", "Logical")) and not row.name.endswith("Grad")
]
APPROXIMATED = ("BesselJ", "BesselY", "Igamma", "Betainc")  # not folded for large operands
REDUCTIONS = ["Sum", "Prod", "Mean", "Max", "Min", "ArgMax", "ArgMin", "Cumsum", "Cumprod", "EuclideanNorm"]
TYPES = [np.float32, np.float64, np.float16, np.int32, np.uint8]


def edges(dtype):
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        return np.array([n for n in (0, 1, 2, 7, 64, -2, -7, limits.min, limits.max) if n >= limits.min], dtype)
    sizes = [0.0, 4 * np.finfo(dtype).tiny, 0.5, 1, 2, 20, 89, 713, np.finfo(dtype).max, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)


def assert_agrees(op, *inputs, **attrs):
    """Returns whether TensorFlow has a kernel for these types."""
    row = builtin_registry()[op]
    function = getattr(tf.raw_ops, op)
    operands = dict(zip(inspect.signature(function).parameters, map(tf.constant, inputs), strict=False))
    try:
        want = function(**operands, **attrs).numpy()
    except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError):
        return False
    [got] = row.compute(inputs, row.attrs(row.op_def.implied_attrs([x.dtype for x in inputs], attrs) | attrs))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, *((2e-2, 1e-3) if want.itemsize == 2 else (1e-3, 1e-6)))
        zeros = (got == 0) & (want == 0)
        got, want = np.signbit(got[zeros]), np.signbit(want[zeros])
    np.testing.assert_array_equal(got, want)
    return True


@pytest.mark.parametrize("op", ELEMENT_WISE)
def test_element_wise(op):
    def agrees(dtype):
        values = edges(dtype)
        if op.startswith(APPROXIMATED):
            values = values[~np.isfinite(values) | (np.abs(values) < 100)]
        cases = np.array(list(itertools.product(values, repeat=len(builtin_registry()[op].op_def.inputs))))
        if values.dtype.kind != "f" and any(word in op for word in ("Div", "Mod", "Pow")):
            cases = cases[cases[:, 1] > 0]
        # Whole packets, since TensorFlow computes a remainder with other code.
        return assert_agrees(op, *(np.resize(column, -(-len(column) // 32) * 32) for column in cases.T))

    assert sum(map(agrees, TYPES))


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_reductions(op, dtype):
    values = edges(dtype)
    pairs = np.array(list(itertools.product(values[(values == 0) | ~(np.abs(values) < 0.1)], repeat=2)))
    assert assert_agrees(op, pairs, np.array(1, np.int32))
    assert assert_agrees(op, pairs[:, :0], np.array(1, np.int32)) or op.startswith("Arg")


@pytest.mark.parametrize("op", ["SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin", "SegmentProd"])
def test_segments(op):
    pairs = np.float32(list(itertools.product([0, -0.0, 1, -2, np.inf, -np.inf, np.nan], repeat=2)))
    assert assert_agrees(op, pairs.ravel(), np.repeat(2 * np.arange(len(pairs)), 2))


@pytest.mark.parametrize("window", [[1, 1, 2, 1], [1, 1, 1, 2]])
def test_a_pool_of_nothing_finite(window):
    x = np.full((1, 1, 2, 2), -np.inf, np.float32)
    assert assert_agrees("MaxPool", x, ksize=window, strides=window, padding="VALID")


@pytest.mark.parametrize(
    ("op", "folded", "kept"),
    [
        ("BesselJ0", "[3.0]", "[1e10]"),
        ("Igamma", "[3.0], [3.0]", "[1e10], [1e10]"),
        ("SparseReorder", "[[1],[0]]:i64, [1.0,2.0], [2]:i64", "[[1],[1]]:i64, [1.0,2.0], [2]:i64"),
    ],
)
def test_what_tensorflow_leaves_open_is_not_folded(op, folded, kept):
    for operands, stays in ((folded, False), (kept, True)):
        module = regraft.optimize(parse(f"r = {op}({operands})\ny = Neg(r)"), "y").module
        assert module.graph.has(op) == stays
