"""OpenCV, TFLite and ONNX Runtime, each run on a model file as the docs' recipes say."""

import contextlib

import numpy as np
import tensorflow as tf

import regraft

v1 = tf.compat.v1


def run_opencv(path, images):
    import cv2

    net = cv2.dnn.readNetFromTensorflow(str(path))
    net.setInput(np.ascontiguousarray(images.transpose(0, 3, 1, 2)))
    result = net.forward()
    return result.transpose(0, 2, 3, 1) if result.ndim == 4 else result


def run_tflite(path, feeds, fetch):
    converter = v1.lite.TFLiteConverter.from_frozen_graph(str(path), [*feeds], [fetch])
    lite = tf.lite.Interpreter(model_content=converter.convert())
    lite.allocate_tensors()
    for detail in lite.get_input_details():
        lite.set_tensor(detail["index"], feeds[detail["name"]])
    lite.invoke()
    return lite.get_tensor(lite.get_output_details()[0]["index"])


def run_onnx(path, feeds, fetch):
    import onnxruntime
    import tf2onnx

    graph_def = v1.GraphDef.FromString(path.read_bytes())
    feeds = {f"{name}:0": array for name, array in feeds.items()}
    model, _ = tf2onnx.convert.from_graph_def(graph_def, input_names=[*feeds], output_names=[f"{fetch}:0"], opset=17)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def prepared(module, runtime, folder, **options):
    """The file of a model optimized for its output `y`, and the reasons for which the runtime will refuse it."""
    config = regraft.Config(fail_on_optimizer_errors=True)
    result = regraft.optimize(module, "y", runtime=runtime, config=config, **options)
    regraft.save(result.module, folder / f"{runtime}.pb")
    return folder / f"{runtime}.pb", result.details["refused"]["nodes"] if runtime else {}


def sample(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@contextlib.contextmanager
def old_control_flow():
    had_v2 = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        if had_v2:
            v1.enable_control_flow_v2()


def built(function, shape):
    with tf.Graph().as_default() as graph:
        tf.identity(function(v1.placeholder(tf.float32, shape, "x")), "y")
    return regraft.load(graph.as_graph_def())
