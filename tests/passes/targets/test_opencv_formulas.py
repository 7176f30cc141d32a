"""OpenCV takes these only in Keras's spelling. Each is stacked twice, so that the passes are tempted to share nodes."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.clients import built, prepared, run_opencv, sample, v1
from support.graphs import assert_close, run_tensorflow

X = sample((1, 6, 8, 4))


def weights(*shape):
    return tf.identity(tf.constant(sample(shape) / 4))


def transposed_convolution(padding, extra):
    def layer(x):
        shape = tf.shape(x)
        batch, sizes = shape[0], [size * 2 for size in (shape[1], shape[2])]
        sizes = [size + extra for size in sizes] if padding == "VALID" else sizes
        return tf.nn.conv2d_transpose(x, weights(2 + extra, 2 + extra, 4, 4), tf.stack([batch, *sizes, 4]), 2, padding)

    return layer


def upsampling(resize):
    return lambda x: resize(x, tf.shape(x)[1:3] * tf.constant(np.array([2, 2], np.int32)))


def resize_by_factors(x):
    return v1.image.resize_bilinear(x, tf.stack([tf.shape(x)[1] * 2, tf.shape(x)[2] * 1]))


def normalization(x):
    mean = tf.reduce_mean(x, [1, 2], keepdims=True)
    variance = tf.reduce_mean(tf.math.squared_difference(x, tf.stop_gradient(mean)), [1, 2], keepdims=True)
    return (x - mean) / (variance + 1e-6) ** 0.5


LAYERS = {
    "same": transposed_convolution("SAME", 1),
    "valid": transposed_convolution("VALID", 1),
    "valid, plus nothing": transposed_convolution("VALID", 0),
    "nearest": upsampling(v1.image.resize_nearest_neighbor),
    "bilinear": upsampling(v1.image.resize_bilinear),
    "factors": resize_by_factors,
    "normalization": normalization,
}


def convolution(x):
    return tf.tanh(tf.nn.conv2d(x, weights(1, 1, 4, 4), 1, "SAME"))


def check(module, runtime, folder, **options):
    want = run_tensorflow(module, ["y"], {"x": X})
    regraft.save(module, folder / "original.pb")
    assert_close([run_opencv(folder / "original.pb", X)], want, 1e-3)
    path, refused = prepared(module, runtime, folder, **options)
    assert_close([run_opencv(path, X)], want, 1e-3)
    assert not refused
    return regraft.load(path)


@pytest.mark.parametrize("runtime", [None, "opencv"])
@pytest.mark.parametrize("shape", [(None, 6, 8, 4), (None, None, None, 4)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_opencv_still_takes_it(name, shape, runtime, tmp_path):
    check(built(lambda x: LAYERS[name](convolution(LAYERS[name](convolution(x)))), shape), runtime, tmp_path)


@pytest.mark.parametrize("runtime", [None, "opencv"])
def test_flattening_images_of_any_size(runtime, tmp_path):
    def flatten(x):
        x = tf.nn.max_pool2d(convolution(upsampling(v1.image.resize_bilinear)(x)), 2, 2, "VALID")
        return tf.reshape(x, tf.stack([tf.shape(x)[0], -1])) @ weights(192, 3)

    check(built(flatten, (None, None, None, 4)), runtime, tmp_path)


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "normalization"])
def test_sizes_that_are_all_known_become_constants(name, tmp_path):
    module = built(lambda x: LAYERS[name](convolution(x)), (None, 6, 8, 4))
    assert not check(module, None, tmp_path, feeds={"x": X.shape}).graph.find("Shape")


def test_a_graph_that_opencv_cannot_run_anyway_is_simplified():
    module = built(lambda x: tf.cumsum(LAYERS["same"](normalization(x))), (None, 6, 8, 4))
    graph = regraft.optimize(module).module.graph
    assert len(graph.find("StridedSlice")) == 1
