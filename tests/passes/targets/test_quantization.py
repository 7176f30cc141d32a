"""A converter takes the range of quantized weights from the node that fakes their quantization."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.clients import built, prepared, run_onnx, sample, v1

X = sample((1, 6, 6, 3))


def fake(x, limit):
    return tf.quantization.fake_quant_with_min_max_vars(x, -limit, limit)


def round_trip(x, limit):
    return tf.quantization.quantize_and_dequantize_v2(x, -limit, limit, range_given=True, narrow_range=True)


def layer(x, quantize):
    weights = quantize(tf.identity(sample((3, 3, 3, 4)) / 5) * 0.9, 1.5)
    scale, offset = np.float32([0.1, 0.5, 1, 2]), sample(4)
    x = tf.nn.conv2d(x, weights, 1, "SAME")
    return v1.nn.fused_batch_norm(x, scale, offset, offset, scale, is_training=False)[0]


def before_and_after(quantize, runtime, folder):
    module = built(lambda x: quantize(layer(quantize(x, 4.0), quantize), 4.0), X.shape)
    regraft.save(module, folder / "original.pb")
    return folder / "original.pb", prepared(module, runtime, folder)[0]


def run_with_integers(path, dtype):
    converter = v1.lite.TFLiteConverter.from_frozen_graph(str(path), ["x"], ["y"])
    converter.inference_type, converter.quantized_input_stats = dtype, {"x": (0.0, 32.0)}
    lite = tf.lite.Interpreter(model_content=converter.convert())
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], np.abs(X * 32).astype(dtype.as_numpy_dtype))
    lite.invoke()
    return lite.get_tensor(lite.get_output_details()[0]["index"])


@pytest.mark.parametrize("runtime", [None, "tflite"])
@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8], ids=["int8", "uint8"])
def test_tflite_computes_the_same_integers(dtype, runtime, tmp_path):
    want, got = (run_with_integers(path, dtype) for path in before_and_after(fake, runtime, tmp_path))
    np.testing.assert_array_equal(got, want)


def test_onnx_computes_the_same_values(tmp_path):
    want, got = (run_onnx(path, {"x": X}, "y") for path in before_and_after(round_trip, None, tmp_path))
    np.testing.assert_array_equal(got, want)


def test_weights_are_folded_where_no_activation_is_quantized():
    graph = regraft.optimize(built(lambda x: layer(x, fake), X.shape)).module.graph
    assert {node.op for node in graph} == {"Placeholder", "Const", "Conv2D", "BiasAdd"}
