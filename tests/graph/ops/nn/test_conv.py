"""What TensorFlow's CPU kernels do not take, held to an equivalent that they do; and sizes, costs and scratch."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import ShapeError
from regraft.graph.ops import builtin_registry
from regraft.graph.ops.nn import conv_kernels
from regraft.graph.tensors import dims, dtypes
from regraft.graph.tensors.tensor_type import TensorType
from support.op_cases import Draw, all_cases
from support.op_cases.nn.conv import convolution

PLAIN = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def run(name, *inputs, **attrs):
    row = builtin_registry()[name]
    return row.compute([np.asarray(x) for x in inputs], row.attrs(attrs))[0]


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-3)


def to_channels_first(name, value, rank):
    order = [0, rank - 1, *range(1, rank - 1)]
    if name in ("strides", "dilations", "ksize", "input_sizes", "orig_input_shape") and len(value) == rank:
        return value[order] if isinstance(value, np.ndarray) else [value[axis] for axis in order]
    if name == "explicit_paddings":
        return [value[2 * axis + side] for axis in order for side in (0, 1)]
    return value.transpose(order) if name != "filter" and np.ndim(value) == rank else value


LAID_OUT = [
    name
    for name in all_cases()
    if ("Conv" in name or "Pool" in name) and builtin_registry()[name].op_def.kinds.keys() >= {"data_format", "T"}
]


@pytest.mark.parametrize("name", sorted(set(LAID_OUT) - {"Conv"}))
def test_channels_first_is_channels_last_transposed(name):
    row, rank, compared = builtin_registry()[name], 5 if "3D" in name else 4, 0
    for seed in range(12):
        draw = Draw(seed)
        arguments = all_cases()[name](draw)
        try:
            want = getattr(tf.raw_ops, name)(
                **{key: tf.constant(x) if isinstance(x, np.ndarray) else x for key, x in arguments.items()}
            ).numpy()
        except tf.errors.OpError:
            continue
        attrs = {key: to_channels_first(key, value, rank) for key, value in arguments.items()}
        inputs = [attrs.pop(argument.name) for argument in row.op_def.inputs]
        got = run(name, *inputs, **attrs, data_format="NCDHW" if rank == 5 else "NCHW")
        want = want if "BackpropFilter" in name else np.moveaxis(want, -1, 1)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        allowed = draw.tolerance or 1e-4
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=allowed, atol=10 * allowed)
        compared += 1
    assert compared >= 4


def dense_filter(filters, channels, dilations, depthwise):
    """The same convolution with no groups and no dilation: zeros stand between the taps and between the groups."""
    if depthwise:
        filters = tf.reshape(filters, (*filters.shape[:-2], 1, -1))
    for axis, dilation in enumerate(dilations[1:-1]):
        spread = np.eye((filters.shape[axis] - 1) * dilation + 1)[::dilation]
        filters = tf.experimental.numpy.moveaxis(tf.tensordot(filters, spread, [[axis], [0]]), -1, axis)
    depth, outputs = filters.shape[-2:]
    groups = channels // depth
    mask = np.kron(np.eye(groups), np.ones((depth, outputs // groups)))
    return tf.concat([filters] * groups, axis=-2) * mask


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", ["Conv2D", "Conv3D", "DepthwiseConv2dNative"])
def test_groups_and_dilations_match_a_dense_filter(name, seed, monkeypatch):
    monkeypatch.setattr(conv_kernels, "BLOCK_ELEMENTS", [1, 100, 1000][seed % 3])
    spatial, depthwise = 3 if name == "Conv3D" else 2, name.startswith("Depthwise")
    *operands, attrs = convolution(Draw(seed), spatial, depthwise=depthwise)
    x, filters, gradient = (tf.constant(operand.astype(np.float64)) for operand in operands)
    undilated = {key: value for key, value in attrs.items() if key != "dilations"}
    with tf.GradientTape() as tape:
        tape.watch([x, filters])
        dense = dense_filter(filters, x.shape[-1], attrs["dilations"], depthwise)
        y = getattr(tf.raw_ops, f"Conv{spatial}D")(input=x, filter=dense, **undilated)
    dx, d_filters = tape.gradient(y, [x, filters], gradient)
    version = "V2" if spatial == 3 else ""
    assert_close(run(name, x, filters, **attrs), y)
    assert_close(run(f"{name}BackpropInput{version}", np.int32(x.shape), filters, gradient, **attrs), dx)
    assert_close(run(f"{name}BackpropFilter{version}", x, np.int32(filters.shape), gradient, **attrs), d_filters)


@pytest.mark.parametrize("name", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("taps", [1, 3])
def test_operands_may_be_broadcasts(name, taps):
    x = np.broadcast_to(np.arange(3, dtype=np.float32), (2, 5, 4, 3))
    filters = np.broadcast_to(np.float32(2), (taps, taps, 3, 2))
    assert_close(run(name, x, filters, **PLAIN), getattr(tf.raw_ops, name)(input=x, filter=filters, **PLAIN))


def test_scratch_is_far_smaller_than_all_the_patches():
    x, filters = np.ones((1, 128, 128, 32), np.float32), np.ones((7, 7, 32, 1), np.float32)
    tracemalloc.start()
    y = run("Conv2D", x, filters, **PLAIN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y[0, 64, 64, 0] == 49 * 32
    assert peak < 49 * x.nbytes / 8


@pytest.mark.parametrize("name", ["MaxPool", "AvgPool"])
def test_a_pool_does_no_work_for_the_part_of_its_window_that_is_padding(name):
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3, 1)
    y = run(name, x, ksize=[1, 2**30, 2**30, 1], **PLAIN)
    assert y.ravel().tolist() == [5 if name == "MaxPool" else 2.5] * 6


def test_a_gradient_of_nothing_is_zero():
    x, empty = np.ones((1, 2, 2, 1), np.float32), np.ones((1, 0, 0, 1), np.float32)
    valid, filters = PLAIN | {"padding": "VALID"}, np.ones((3, 3, 1, 1), np.float32)
    assert_close(run("Conv2DBackpropInput", np.int32(x.shape), filters, empty, **valid), 0 * x)
    assert_close(run("Conv2DBackpropFilter", x, np.int32(filters.shape), empty, **valid), 0 * filters)
    assert_close(run("MaxPoolGrad", x, empty, empty, ksize=[1, 3, 3, 1], **valid), 0 * x)
    assert_close(run("AvgPoolGrad", np.int32(x.shape), empty, ksize=[1, 3, 3, 1], **valid), 0 * x)


def types(*shapes):
    return [TensorType(dtypes.FLOAT32, shape) for shape in shapes]


def test_symbols_survive_where_the_size_does():
    batch, height, width = (dims.Symbol(((0, 0, axis),)) for axis in range(3))
    row = builtin_registry()["Conv2D"]
    inputs = types((batch, height, width, 3), (3, 3, 3, 8))
    [y] = row.output_types(inputs, row.attrs({"T": dtypes.FLOAT32, "strides": [1, 1, 2, 1], "padding": "SAME"}))
    assert y.shape == (batch, height, None, 8)


@pytest.mark.parametrize(
    ("filters", "attrs", "complaint"),
    [
        ((1, 1, 2, 4), {}, "not a multiple"),
        ((1, 1, 1, 4), {}, "do not divide into 3 groups"),
        ((9, 1, 3, 4), {"padding": "VALID"}, "does not fit"),
        ((1, 1, 3, 4), {"strides": [1, 0, 1, 1]}, "positive"),
        ((1, 1, 3, 4), {"strides": [2, 1, 1, 1]}, "the batch"),
        ((1, 1, 3, 4), {"padding": "EXPLICIT"}, "explicit_paddings"),
    ],
)
def test_the_rule_and_the_kernel_name_a_contradiction(filters, attrs, complaint):
    row, shapes = builtin_registry()["Conv2D"], [(1, 4, 4, 3), filters]
    with pytest.raises(ShapeError, match=complaint):
        row.output_types(types(*shapes), row.attrs({"T": dtypes.FLOAT32, **PLAIN, **attrs}))
    with pytest.raises(ShapeError, match=complaint):
        run("Conv2D", *(np.ones(shape, np.float32) for shape in shapes), **PLAIN | attrs)


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "expected"),
    [
        ("Conv2D", [(2, 5, 5, 6), (3, 3, 3, 8)], PLAIN, 2 * (2 * 5 * 5 * 8) * 27),
        ("DepthwiseConv2dNative", [(2, 5, 5, 6), (3, 3, 6, 2)], PLAIN, 2 * (2 * 5 * 5 * 12) * 9),
        ("MaxPool", [(2, 5, 5, 6)], PLAIN | {"ksize": [1, 2, 2, 1]}, 300 * 4),
        ("MatMul", [(3, 2), (3, 5)], {"transpose_a": True}, 2 * 2 * 3 * 5),
        ("BatchMatMulV2", [(7, 2, 3), (3, 5)], {}, 7 * 2 * 2 * 3 * 5),
        ("Einsum", [(7, 2, 3), (3, 5)], {"equation": "...ab,bc->...ac", "N": 2}, 7 * 2 * 2 * 3 * 5),
    ],
)
def test_flops(name, shapes, attrs, expected):
    row = builtin_registry()[name]
    assert row.bind(row.flops, row.attrs(attrs))(*types(*shapes)) == expected


@pytest.mark.parametrize(
    ("name", "image", "filters", "stride"),
    [
        ("Conv2D", (2, 224, 224, 3), (7, 7, 3, 16), 2),
        ("Conv2D", (3, 28, 28, 128), (3, 3, 128, 16), 1),
        ("Conv2D", (2, 56, 56, 64), (1, 1, 64, 16), 2),
        ("Conv2D", (2, 14, 14, 64), (1, 1, 64, 16), 1),
        ("DepthwiseConv2dNative", (2, 7, 7, 576), (3, 3, 576, 1), 1),
        ("DepthwiseConv2dNative", (2, 56, 56, 144), (3, 3, 144, 1), 1),
        ("DepthwiseConv2dNative", (2, 28, 28, 240), (5, 5, 240, 1), 2),
    ],
)
def test_layers_of_a_realistic_size(name, image, filters, stride):
    x, weights = (Draw(0).array(np.float32, shape) for shape in (image, filters))
    attrs = {"strides": [1, stride, stride, 1], "padding": "SAME"}
    assert_close(run(name, x, weights, **attrs), getattr(tf.raw_ops, name)(input=x, filter=weights, **attrs))
