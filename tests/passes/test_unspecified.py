"""Constants whose result differs between TensorFlow's builds are left for TensorFlow to compute."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.graphs import run_tensorflow

HILBERT = np.float32(1 / (np.arange(7)[:, None] + np.arange(7) + 1))
WELL_CONDITIONED = HILBERT + np.eye(7, dtype=np.float32)


def values(*shape, dtype=tf.float32, middle=0.75):
    array = np.random.default_rng(0).uniform(0.5, 1, shape)
    array.flat[array.size // 2] = middle
    return tf.constant(array.astype(dtype.as_numpy_dtype))


UNSPECIFIED = {
    "Sum": lambda: tf.reduce_sum(values(2500, 2, dtype=tf.float16), 0),
    "AvgPool": lambda: tf.nn.avg_pool2d(values(1, 5000, 1, 1, dtype=tf.float16), [5000, 1], 1, "VALID"),
    "SegmentSum": lambda: tf.math.segment_sum(values(300, dtype=tf.bfloat16), [0] * 300),
    "Conv2D": lambda: tf.nn.conv2d(values(1, 4, 4, 1), values(2, 2, 1, 1, middle=np.inf), 1, "SAME"),
    "RGBToHSV": lambda: tf.image.rgb_to_hsv(values(4, 3, middle=np.nan)),
    "ClipByValue": lambda: tf.raw_ops.ClipByValue(
        t=values(9), clip_value_min=values(9, middle=np.nan), clip_value_max=values(9)
    ),
    "MaxPool3D": lambda: tf.nn.max_pool3d(values(1, 8, 8, 8, 1), 1, 4, "SAME"),
    "Conv3D": lambda: tf.nn.conv3d(values(1, 8, 8, 8, 1), values(1, 1, 1, 1, 1), [1, 4, 4, 4, 1], "SAME"),
    "EuclideanNorm": lambda: tf.math.reduce_euclidean_norm(np.float16([300, 1])),
    "MatMul": lambda: tf.matmul(np.float32([[3e38, 3e38, -3e38]]), values(3, 1)),
    "Unique": lambda: tf.unique(np.float16([-0.0, 0.0, 1.5])).idx,
    "LRN": lambda: tf.nn.lrn(values(1, 1, 1, 9, middle=np.inf), 1),
    "TensorScatterMin": lambda: tf.tensor_scatter_nd_min(values(3), [[1]], values(1, middle=np.nan)),
    "SigmoidGrad": lambda: tf.raw_ops.SigmoidGrad(y=np.float16([300]), dy=np.float16([0.01])),
    "MatrixInverse": lambda: tf.linalg.inv(HILBERT),
    "MatrixSolve": lambda: tf.linalg.solve(HILBERT, values(7, 1)),
    "Cholesky": lambda: tf.linalg.cholesky(np.tril(HILBERT)),
}
SPECIFIED = {
    "Sum": lambda: tf.reduce_sum(values(4, dtype=tf.float16)),
    "Conv2D": lambda: tf.nn.conv2d(values(1, 4, 4, 1), values(2, 2, 1, 1), 1, "SAME"),
    "MaxPool3D": lambda: tf.nn.max_pool3d(values(1, 8, 8, 8, 1), 2, 2, "SAME"),
    "Exp": lambda: tf.exp(values(3, middle=-np.inf)),
    "Mul": lambda: values(3, middle=-3e38) * 2,
    "MatrixInverse": lambda: tf.linalg.inv(WELL_CONDITIONED),
    "Cholesky": lambda: tf.linalg.cholesky(np.tril(WELL_CONDITIONED)),
}


def before_and_after(build):
    with tf.Graph().as_default() as graph:
        tf.identity(build(), name="y")
    original = regraft.load(graph.as_graph_def())
    return original, regraft.optimize(original, "y", config=regraft.Config(fail_on_optimizer_errors=True)).module


@pytest.mark.parametrize("op", UNSPECIFIED)
def test_it_stays(op):
    original, optimized = before_and_after(UNSPECIFIED[op])
    assert optimized.graph.has(op)
    np.testing.assert_array_equal(run_tensorflow(optimized, ["y"], {}), run_tensorflow(original, ["y"], {}))


@pytest.mark.parametrize("op", SPECIFIED)
def test_an_ordinary_call_of_the_same_op_folds(op):
    original, optimized = before_and_after(SPECIFIED[op])
    assert len(optimized.graph) == 1
    got, want = run_tensorflow(optimized, ["y"], {}), run_tensorflow(original, ["y"], {})
    np.testing.assert_allclose(got, want, rtol=1e-3)
