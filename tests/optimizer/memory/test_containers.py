"""Loops and their gradients, as TensorFlow builds them, are estimated to the byte."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import regraft
from regraft.optimizer.memory.exact import estimate_exact
from support.graphs import parse

v1 = tf.compat.v1


def scan(x):
    return tf.scan(lambda total, row: tf.tanh(total * row), x)


def nested(x):
    return tf.map_fn(lambda rows: tf.map_fn(tf.sin, rows), x[:3, :4])


def read_twice(x):
    array = tf.TensorArray(tf.float32, 70, clear_after_read=False).unstack(x)
    return array.read(0) * array.read(1) + array.read(0) + tf.reduce_sum(array.gather([1, 2]), 0)


def pieces(x):
    array = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [30, 40])
    return tf.exp(array.concat())


def growing(x):
    def step(i, array):
        return i + 1, array.write(i, tf.cond(i < 2, lambda: tf.exp(x[i]), lambda: x[i] * x[0]))

    start = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, _: i < 4, step, [0, start])[1].stack()


@pytest.fixture(params=[False, True], ids=["frames", "functional"])
def control_flow(request, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", request.param)


@pytest.mark.usefixtures("control_flow")
@pytest.mark.parametrize("build", [scan, nested, read_twice, pieces, growing])
def test_the_estimate_is_what_a_run_measures(build):
    feeds = {"x": np.ones((70, 5, 3), np.float32)}
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, feeds["x"].shape, name="x")
        y = tf.identity(build(x), name="y")
        tf.identity(tf.convert_to_tensor(tf.gradients(y, x)[0]), name="dx")
    module = regraft.load(graph.as_graph_def())
    for fetch, device in (("y", "/CPU:0"), ("dx", "/CPU:0"), ("dx", "/GPU:0")):
        measured = regraft.Executor(module, devices=device).run([fetch], feeds, measure=True).measurement
        estimate = regraft.estimate_memory(module, fetch, shapes={"x": feeds["x"].shape}, devices=device)
        assert estimate.report["assumptions"] == []
        assert estimate.peak_bytes == measured.devices[device].peak_bytes


def test_gathered_elements_are_alive_beside_their_stack():
    module = parse("""
        x = Placeholder() : f32[2,100]
        array = TensorArrayV3(2, dtype=f32)
        filled = TensorArrayScatterV3(array, [0,1], x, array:1)
        y = TensorArrayGatherV3(array, [0,1], filled, dtype=f32)
    """)
    measured = regraft.Executor(module).run(["y"], {"x": np.ones((2, 100))}, measure=True).measurement
    assert [usage.peak_bytes for usage in measured.devices.values()] == [3 * 800 + 4]


def test_a_variables_shape_settles_a_size():
    source = 'v = VarHandleOp(dtype=f32, shape=[8,50], shared_name="v")\ns = VariableShape(v)\ny = Fill(s, 0.0)'
    estimate = regraft.estimate_memory(parse(source), "y")
    assert (estimate.exact, estimate.peak_bytes) == (True, 1600 + 8)


LIST = """
    x = Placeholder() : f32[?,10]
    i = Placeholder() : i32[]
    rows = TensorListFromTensor(x, [10])
    row = TensorListGetItem(rows, i, [10], element_dtype=f32)
    all = TensorListStack(rows, [10], element_dtype=f32)
"""


def test_an_index_that_depends_on_data_is_blamed():
    estimate = regraft.estimate_memory(parse(LIST), "row", shapes={"x": (5, 10)})
    assert [assumption["nodes"] for assumption in estimate.report["assumptions"]] == [["row"]]


def test_a_billion_rows_are_not_followed_one_by_one():
    assert regraft.estimate_memory(parse(LIST), "all", shapes={"x": (10**9, 10)}).peak_bytes == 3 * 40 * 10**9


def test_segments_are_taken_for_the_examples_of_the_batch():
    module = parse("""
        x = Placeholder() : bool[3,1000]
        at = Where(x)
        ids = GatherV2(at, 0, 1)
        embedded = GatherV2(1.0:f32[10,2], ids, 0)
        pooled = SegmentSum(embedded, ids)
        y = MatMul(pooled, 1.0:f32[2,500])
    """)
    [device] = estimate_exact(module, "y").devices.values()
    assert device.timeline[-1].type.shape == (3, 500)
