"""Calls for which TensorFlow leaves some outputs unset, or needs an old graph."""

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.ops import builtin_registry
from regraft.graph.tensors.tensor_type import TensorType
from support.op_cases import BFLOAT16, Draw


def run(name, inputs, attrs, **extra):
    row = builtin_registry()[name]
    attrs = row.attrs(row.op_def.implied_attrs([x.dtype for x in inputs], attrs) | attrs)
    outputs = row.compute(inputs, attrs, **extra)
    types = row.output_types([TensorType(x.dtype, x.shape) for x in inputs], attrs)
    assert [(found.dtype, found.shape) for found in types] == [(x.dtype, x.shape) for x in outputs]
    return outputs


def operands(dtype, shape):
    draw = Draw(0)
    *vectors, variance = (draw.array(np.float32, (3,)) for _ in range(4))
    return [draw.array(dtype, shape), *vectors, np.abs(variance)]


@pytest.mark.parametrize(
    ("name", "dtype", "data_format", "shape", "is_training"),
    [
        ("FusedBatchNorm", np.float32, "NHWC", (2, 4, 5, 3), False),
        ("FusedBatchNorm", np.float32, "NCHW", (2, 3, 4, 5), False),
        ("FusedBatchNormV2", np.float16, "NHWC", (2, 4, 5, 3), False),
        ("FusedBatchNormV3", BFLOAT16, "NCHW", (2, 3, 4, 5), False),
        ("FusedBatchNormV3", np.float32, "NDHWC", (2, 2, 4, 5, 3), False),
        ("FusedBatchNormV3", np.float32, "NCDHW", (2, 3, 2, 4, 5), False),
        ("FusedBatchNormV3", np.float32, "NHWC", (0, 4, 5, 3), False),
        ("FusedBatchNormV3", np.float32, "NHWC", (0, 4, 5, 3), True),
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_batch_norm_but_for_its_reserve_spaces(name, dtype, data_format, shape, is_training, in_place):
    inputs, attrs = operands(dtype, shape), {"data_format": data_format, "is_training": is_training, "epsilon": 0.01}
    named = dict(zip(["x", "scale", "offset", "mean", "variance"], map(tf.constant, inputs), strict=True))
    want = [tensor.numpy().copy() for tensor in getattr(tf.raw_ops, name)(**named, **attrs)]
    got = run(name, inputs, attrs, out=inputs[0] if in_place else None)
    assert (got[0] is inputs[0]) == in_place
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    allowed = 1e-5 if dtype is np.float32 else 1e-2
    for ours, theirs in zip(got[:3], want[:3], strict=True):
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=allowed, atol=allowed)


def test_the_inference_gradient_takes_channels_first():
    x, scale, _, mean, variance = operands(np.float32, (2, 4, 5, 3))
    saved = {"scale": scale, "reserve_space_1": mean, "reserve_space_2": variance}
    want = tf.raw_ops.FusedBatchNormGrad(y_backprop=x * x, x=x, **saved, is_training=False)
    x = np.moveaxis(x, -1, 1)
    got = run("FusedBatchNormGrad", [x * x, x, *saved.values()], {"data_format": "NCHW", "is_training": False})
    for ours, theirs in zip([np.moveaxis(got[0], 1, -1), *got[1:]], want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("scaled", [False, True])
def test_global_normalization_as_a_graph_of_version_8_runs_it(scaled):
    x, scale, offset, mean, variance = operands(np.float32, (2, 4, 5, 3))
    inputs = {"t": x, "m": mean, "v": variance, "beta": offset, "gamma": scale}
    attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
    with tf.Graph().as_default() as graph:
        for name, value in inputs.items():
            tf.constant(value, name=name)
    old = graph.as_graph_def()
    old.versions.producer = 8
    node = old.node.add(name="y", op="BatchNormWithGlobalNormalization", input=list(inputs))
    node.attr["T"].type = tf.float32.as_datatype_enum
    node.attr["variance_epsilon"].f = attrs["variance_epsilon"]
    node.attr["scale_after_normalization"].b = scaled
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        want = session.run(tf.import_graph_def(old, return_elements=["y:0"])[0])
    [got] = run("BatchNormWithGlobalNormalization", list(inputs.values()), attrs)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
