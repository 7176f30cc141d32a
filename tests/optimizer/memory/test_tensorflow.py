"""The estimate of TensorFlow's peak, against its traced allocations."""

import numpy as np
import pytest
import tensorflow as tf

from regraft import estimate_memory
from support.graphs import parse
from support.memory_graphs import built, tensorflow_peak, wide

IMAGE = (4, 32, 32, 16)
ops = tf.raw_ops


def ones(*shape):
    return tf.constant(np.ones(shape, np.float32))


def gradient(y, x):
    return tf.gradients(tf.reduce_sum(y * y), x)[0]


def filter_gradient(x, size, stride):
    filters = ones(size, size, 16, 16)
    return gradient(tf.nn.conv2d(x, filters, stride, "SAME"), filters)


def batch_norm(x, data_format):
    channels = ones(x.shape[data_format.index("C")])
    return tf.compat.v1.nn.fused_batch_norm(x, channels, channels, data_format=data_format)[0]


def late_shape(x):
    small = tf.reduce_sum(tf.exp(large := tf.tile(x, [8, 1, 1, 1])))
    return tf.fill(ops.Shape(input=large), small)


# Each takes a tensor that nothing else holds. The near misses are there too: ops that do copy.
KERNELS = {
    "filter gradient": lambda x: filter_gradient(x, 3, 1),
    "strided 1x1 filter gradient": lambda x: filter_gradient(x, 1, 2),
    "input gradient": lambda x: gradient(tf.nn.conv2d(x, ones(3, 3, 16, 16), 2, "SAME"), x),
    "input gradient of one image": lambda x: tf.nn.conv2d_transpose(x[:1], ones(3, 3, 8, 16), [1, 64, 64, 8], 2),
    "grouped convolution": lambda x: tf.nn.conv2d(x, ones(3, 3, 4, 32), 1, "SAME"),
    "batch norm": lambda x: batch_norm(x, "NHWC"),
    "batch norm, channels first": lambda x: gradient(batch_norm(x, "NCHW"), x),
    "pool gradient": lambda x: gradient(tf.nn.max_pool2d(x, 2, 2, "VALID"), x),
    "cross entropy": lambda x: ops.SoftmaxCrossEntropyWithLogits(
        features=tf.reshape(x, [-1, 256]), labels=ones(256, 256)
    )[1],
    "element-wise": lambda x: tf.nn.softmax(tf.nn.relu(x + 1.0)),
    "an input that is read twice": lambda x: x * x,
    "zeros": lambda x: ops.ZerosLike(x=x),
    "cast": lambda x: tf.cast(x, tf.int32),
    "cast to the same type": lambda x: ops.Cast(x=x, DstT=tf.float32),
    "sum of nothing": lambda x: ops.Sum(input=x, axis=tf.constant([], tf.int32)),
    "sum of alternate axes": lambda x: tf.reduce_sum(x, [0, 2]),
    "transpose": lambda x: tf.transpose(x, [1, 0, 2, 3]),
    "transpose of an axis of 1": lambda x: tf.transpose(x[None], [1, 0, 2, 3, 4]),
    "rows": lambda x: x[1:3],
    "every other row": lambda x: x[::2],
    "columns": lambda x: x[:, :16],
    "split of rows": lambda x: tf.split(x, 2)[0],
    "split of columns": lambda x: tf.split(x, 2, 1)[0],
    "unstack": lambda x: tf.unstack(x)[0],
    "no padding": lambda x: tf.pad(x, [[0, 0]] * 4),
    "einsum in order": lambda x: tf.einsum("abcd,de->abce", x, ones(16, 16)),
    "einsum that transposes": lambda x: tf.einsum("abcd,aecd->acbe", x, x),
    "half product": lambda x: tf.matmul(tf.cast(tf.reshape(x, [-1, 256]), tf.half), tf.ones([256, 256], tf.half)),
    "late shape": late_shape,
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_takes_what_tensorflows_does(name):
    module = built(lambda: tf.identity(KERNELS[name](-tf.compat.v1.placeholder(tf.float32, IMAGE, "x")), "y"))
    feeds = {"x": np.ones(IMAGE, np.float32)}
    found = estimate_memory(module, "y", inputs=feeds)
    assert found.exact
    assert found.tensorflow_peak_bytes == pytest.approx(tensorflow_peak(module, ["y"], feeds), rel=0.02)


def test_branches_run_side_by_side_as_in_tensorflow():
    module, feeds = parse(wide(6)), {"x": np.ones((256, 64), np.float32)}
    found = estimate_memory(module, "y", inputs=feeds)
    assert found.tensorflow_peak_bytes == pytest.approx(tensorflow_peak(module, ["y"], feeds), rel=0.02)
    assert found.tensorflow_peak_bytes > 3 * found.peak_bytes


def test_a_budget_is_held_to_tensorflows_peak():
    module, shapes = parse(wide(6)), {"x": (256, 64)}
    found = estimate_memory(module, "y", shapes=shapes)
    needed = found.persistent_bytes + found.tensorflow_peak_bytes
    verdicts = [estimate_memory(module, "y", shapes=shapes, budget=size) for size in (needed - 1, needed)]
    assert [(item.fits, item.largest_batch) for item in verdicts] == [(False, 255), (True, 256)]
    [device] = found.report["devices"].values()
    assert sum(item["bytes"] for item in device["tensorflow_live"]) == found.report["tensorflow_peak_bytes"]
