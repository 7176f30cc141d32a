"""What random calls seldom meet, or what a tolerance would hide."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import Error
from regraft.graph.ops import builtin_registry
from support.op_cases import BFLOAT16, COMPLEX, FLOATS, Draw

IMAGE = np.ones((1, 3, 3, 2), np.float32)
NO_PADDING = np.zeros((4, 2), np.int32)
FUSED = {"mode": "REFLECT", "strides": [1, 1, 1, 1], "padding": "SAME"}


def ours(name, *inputs, **attrs):
    row, arrays = builtin_registry()[name], [np.asarray(x) for x in inputs]
    return row.compute(arrays, row.attrs(row.op_def.implied_attrs([x.dtype for x in arrays], attrs) | attrs))[0]


def theirs(name, *inputs, **attrs):
    names = [argument.name for argument in builtin_registry()[name].op_def.inputs]
    return getattr(tf.raw_ops, name)(**dict(zip(names, map(tf.constant, inputs), strict=True)), **attrs)


def assert_exact(name, *inputs, **attrs):
    got, want = ours(name, *inputs, **attrs), theirs(name, *inputs, **attrs).numpy()
    assert (got.dtype, got.tolist()) == (want.dtype, want.tolist())


@pytest.mark.parametrize("truncate", [False, True])
def test_casts_of_floats_are_exact(truncate):
    for source, target in itertools.product(FLOATS + COMPLEX, [*FLOATS, *COMPLEX, bool]):
        x = Draw(0).array(source, (40,))
        x[0] = 1j if source in COMPLEX else 0
        assert_exact("Cast", x, DstT=np.dtype(target), Truncate=truncate)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_a_narrow_scan_stalls_where_tensorflows_does(dtype):
    assert_exact("Cumsum", np.ones(3000, dtype), np.int32(0))


def test_a_warp_of_no_pixels_is_all_fill():
    inputs = IMAGE[:, :0], np.ones((1, 8), np.float32), np.int32([2, 2]), np.float32(7)
    assert_exact("ImageProjectiveTransformV3", *inputs, interpolation="NEAREST")


def test_a_fused_convolution_refuses_the_batch_that_tensorflow_garbles():
    batch, filters = np.concatenate([IMAGE, 2 * IMAGE]), np.ones((1, 1, 2, 1), np.float32)
    assert np.unique(theirs("FusedPadConv2D", batch, NO_PADDING, filters, **FUSED)).tolist() == [2]
    with pytest.raises(Error, match="one image at a time"):
        ours("FusedPadConv2D", batch, NO_PADDING, filters, **FUSED)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("ReverseV2", [np.float32([]), np.int32([3])], {}),
        ("ReverseV2", [np.float32(1), np.int32([0])], {}),
        ("MatrixDiagV3", [np.float32([1]), *np.int32([0, -1, -1]), np.float32([0])], {}),
        ("RFFT", [np.float64([1, 2]), np.int32([2])], {"Tcomplex": np.dtype(np.complex64)}),
        ("FusedPadConv2D", [IMAGE, NO_PADDING, np.ones((1, 1, 1, 2), np.float32)], FUSED),
        ("FusedPadConv2D", [IMAGE, NO_PADDING, np.ones((1, 1, 2, 0), np.float32)], FUSED),
        ("ScaleAndTranslate", [IMAGE, np.int32([2, 2]), np.float32([[1], [1]]), np.float32([0, 0])], {}),
        (
            "ImageProjectiveTransformV3",
            [IMAGE, np.ones((1, 8), np.float32), np.int32([2, 2]), np.float32([7])],
            {"interpolation": "NEAREST"},
        ),
        ("UnsortedSegmentJoin", [np.array([b"a"], object), np.int32([0]), np.int32([1])], {}),
        ("UnsortedSegmentJoin", [np.array([b"a"], object), np.int32(0), np.int32(1)], {}),
        ("SparseSegmentSumGradV2", [np.float32([1]), np.int32([0, 0]), np.int32([0]), np.int32(0)], {}),
        (
            "SparseBincount",
            [np.int64([[5]]), np.int32([0]), np.int64([1]), np.int32(1), np.float32([])],
            {},
        ),
    ],
)
def test_what_tensorflow_refuses_is_refused(name, inputs, attrs):
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs(name, *inputs, **attrs)
    with pytest.raises(Error):
        ours(name, *inputs, **attrs)
