"""Ops that TensorFlow runs only inside a graph: one it rewrites first, and one that only old graphs may hold."""

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.ops import builtin_registry
from regraft.graph.tensor_type import TensorType
from support.op_cases import Draw

BEFORE_TOP_K_V2 = 6


def assert_agrees(name, inputs, attrs, build):
    with tf.Graph().as_default() as graph:
        outputs = tf.nest.flatten(build())
    graph_def = graph.as_graph_def()
    graph_def.versions.producer = BEFORE_TOP_K_V2
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        want = session.run([output.name for output in outputs])
    row = builtin_registry()[name]
    attrs = row.attrs({"T": inputs[0].dtype, **attrs})
    types = row.output_types([TensorType(x.dtype, x.shape) for x in inputs], attrs)
    for got, found, wanted in zip(row.compute(inputs, attrs), types, want, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)


@pytest.mark.parametrize(("dtype", "shape", "count"), [(np.float32, (2, 3), 3), (np.int32, (), 1), (float, (0, 2), 2)])
def test_accumulate_n_agrees_with_tensorflow(dtype, shape, count):
    draw = Draw(count)
    terms = [draw.array(np.int8, shape).astype(dtype) for _ in range(count)]  # whole, since the order of sums is free
    attrs = {"N": count, "shape": shape}
    assert_agrees("AccumulateNV2", terms, attrs, lambda: tf.raw_ops.AccumulateNV2(inputs=terms, shape=shape))


@pytest.mark.parametrize("k", [0, 1, 5, 12])
def test_top_k_agrees_with_tensorflow(k):
    x = Draw(k).array(np.int32, (3, 12))
    assert_agrees("TopK", [x], {"k": k}, lambda: tf.raw_ops.TopK(input=x, k=k))
