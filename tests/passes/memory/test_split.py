"""Splitting under a budget. TensorFlow judges the values, on other sizes too, and the peak."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.analysis import memory_profile
from regraft.passes.memory.split import split
from support import commands
from support.clients import built, run_onnx, run_tflite, sample
from support.graphs import assert_close, graph_def, parse, run_tensorflow, session
from support.judge import differentiate
from support.memory_graphs import tensorflow_peak

v1 = tf.compat.v1
STRICT = regraft.Config(fail_on_optimizer_errors=True)


def weight(*shape):
    return np.random.default_rng(shape).normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)


def conv(x, channels, stride=1, padding="SAME"):
    return tf.tanh(tf.nn.conv2d(x, weight(3, 3, x.shape[-1], channels), stride, padding))


def mlp(x, between=tf.tanh):
    return between(tf.tanh(x @ weight(4, 256)) @ weight(256, 256)) @ weight(256, 2)


def attention(x):
    place = tf.range(tf.shape(x)[1])
    penalty = tf.cast(place[:, None] < place[None, :], tf.float32) * -1e4
    for _ in range(2):
        x = tf.nn.softmax(tf.matmul(x @ weight(4, 4), x, transpose_b=True) + penalty) @ x
    return x


def strided(x):
    return conv(tf.nn.avg_pool2d(conv(conv(x, 32), 32, stride=2), 3, 1, "SAME"), 1, padding="VALID")


def hourglass(x):
    skip = conv(x, 32)
    low = conv(skip, 16, stride=2)
    up = tf.image.resize(low, tf.stack([tf.shape(low)[1] * 2, tf.shape(low)[2] * 2]))
    return conv(tf.concat([up, skip], -1), 1)


def reshaped(x):
    """It reads the shape of a tensor that is never whole again."""
    h = conv(x, 48, stride=2)
    return tf.reduce_sum(tf.reshape(tf.nn.softmax(tf.reshape(h, [-1, 48])), tf.shape(h)) * h, -1)


def fitted(module, feeds, share=0.45, fetches="y"):
    whole = regraft.optimize(module, fetches, budget="1GB", inputs=feeds).report
    budget = whole["budget"]["persistent_bytes"] + int(share * whole["peak_bytes"]["after"])
    return regraft.optimize(module, fetches, budget=budget, inputs=feeds, config=STRICT)


def split_names(source, **shapes):
    """Splits a graph in the text form as far as it goes. Returns it, and the names of the nodes that were split."""
    module = parse(source)
    graph = module.graph
    inputs = {graph.value(name): regraft.TensorType(np.dtype("float32"), shape) for name, shape in shapes.items()}
    fetches = [graph.value(name) for name in graph.preserved if name.startswith("y")]
    return module, {node.name for node in split(memory_profile(graph, inputs, fetches), 0)}


@pytest.mark.parametrize(
    ("model", "declared", "shapes"),
    [
        (mlp, [None, 4], [(1001, 4), (0, 4), (1, 4), (3, 4), (1500, 4)]),
        (attention, [None, None, 4], [(1, 301, 4), (3, 2, 4), (0, 5, 4), (2, 0, 4)]),
        (strided, [1, 131, 37, 1], [(1, 131, 37, 1)]),
        (strided, [None, None, None, 1], [(1, 131, 37, 1), (2, 5, 5, 1), (1, 30, 8, 1), (1, 4, 6, 1), (0, 9, 9, 1)]),
        (hourglass, [1, None, 24, 1], [(1, 160, 24, 1), (1, 2, 24, 1), (1, 14, 24, 1)]),
        (reshaped, [1, None, 40, 1], [(1, 201, 40, 1), (1, 1, 40, 1), (1, 6, 40, 1)]),
    ],
)
def test_fits_in_tensorflow_and_stays_right_for_other_sizes(model, declared, shapes):
    module, feeds = built(model, declared), {"x": sample(shapes[0])}
    result = fitted(module, feeds)
    again = regraft.optimize(result.module, "y", config=STRICT).module
    budget = result.report["budget"]
    assert budget["split"]
    assert tensorflow_peak(again, ["y"], feeds) <= budget["bytes"] - budget["persistent_bytes"]
    with session(module) as before, session(result.module) as after, session(again) as twice:
        assert after.graph.get_tensor_by_name("y:0").shape == before.graph.get_tensor_by_name("y:0").shape
        for fed in ({"x:0": sample(shape)} for shape in shapes):
            assert_close([after.run("y:0", fed), twice.run("y:0", fed)], [before.run("y:0", fed)] * 2, 1e-4)


def test_a_looser_budget_takes_fewer_slices():
    module, feeds = built(mlp, [None, 4]), {"x": sample((1001, 4))}
    counts = [len(fitted(module, feeds, share).report["budget"]["split"][0]["copies"]) for share in (0.6, 0.3)]
    assert counts == [3, 5]


def test_gradients_stay():
    module = built(lambda x: mlp(x, lambda h: tf.tanh(h) * tf.stop_gradient(h)), [None, 4])
    result = fitted(module, feeds := {"x": sample((1001, 4))})
    assert "StopGradient" in {entry["name"] for entry in result.report["budget"]["split"]}
    assert_close(*(run_tensorflow(*differentiate(each, "y", ["x"]), feeds) for each in (result.module, module)), 1e-4)


WIDE = """
    x = Placeholder() : f32[?,1]
    w = Const(random:f32[1,64])
    v = Const(random:f32[64,1])
    a = MatMul(x, w)
    {}
    c = Tanh(b)
    y = MatMul(c, v)
    return y
"""


@pytest.mark.parametrize(
    ("lines", "whole"),
    [
        ("b = Cumsum(a, 1)", None),
        ("b = Cumsum(a, 0)", "b"),
        ("m = Mean(a, 1, keep_dims=true)\nb = Sub(a, m)", None),
        ("m = Mean(a, [0,1], keep_dims=true)\nb = Sub(a, m)", "m"),
        ("b = RandomShuffle(a)", "b"),
        ('b = CheckNumerics(a, message="a")', "b"),
        ('b = Neg(a, _gradient_op_type="Identity")', "b"),
    ],
)
def test_what_mixes_slices_or_has_effects_stays_whole(lines, whole):
    module, names = split_names(WIDE.format(lines), x=(8, 1))
    assert (whole not in names and module.graph[whole].op != "ConcatV2") if whole else {"a", "b", "c"} <= names


def test_a_mask_may_broadcast_at_run_time_but_not_mismatch():
    source = WIDE.format("m = Placeholder() : f32[?,1]\nb = Mul(a, m)")
    module, names = split_names(source, x=(8, 1), m=(8, 1))
    assert {"a", "b"} <= names
    original = parse(source)
    with session(original) as before, session(module) as after:
        for rows in ((8, 8), (11, 1), (1, 11), (0, 1), (1, 0)):
            fed = {"x:0": sample((rows[0], 1)), "m:0": sample((rows[1], 1)) + 1}
            assert_close([after.run("y:0", fed)], [before.run("y:0", fed)])
        with pytest.raises(tf.errors.InvalidArgumentError):
            after.run("y:0", {"x:0": sample((8, 1)), "m:0": sample((5, 1))})


def test_no_fetch_comes_to_need_another_feed():
    source = WIDE.format("m = Placeholder() : f32[]\nb = Mul(a, m)\ny2 = MatMul(a, v)").replace(
        "return y", "return y, y2"
    )
    module, _ = split_names(source, x=(8, 1), m=())
    feeds = {"x": sample((8, 1))}
    assert_close(run_tensorflow(module, ["y2"], feeds), run_tensorflow(parse(source), ["y2"], feeds))


def test_a_branch_that_is_not_taken_stays_dead():
    source = """
        x = Placeholder() : f32[?,1]
        p = Placeholder() : bool[]
        s = Switch(x, p)
        a = MatMul(s:1, random:f32[1,64])
        b = Tanh(a)
        c = MatMul(b, random:f32[64,1])
        y = Merge(s, c)
        return y
    """
    module = parse(source)
    result = fitted(module, {"x": sample((4000, 1)), "p": np.array(True)})
    assert result.report["budget"]["split"]
    for feeds in ({"x": sample((5, 1)), "p": taken} for taken in (True, False)):
        assert_close(run_tensorflow(result.module, ["y"], feeds), run_tensorflow(module, ["y"], feeds))


def test_a_saved_models_function_is_split(tmp_path):
    model = tf.Module()
    model.weights = [tf.Variable(weight(*shape)) for shape in ((50, 16), (16, 128), (128, 16))]

    @tf.function(input_signature=[tf.TensorSpec([None, 24], tf.int32)] * 2, autograph=False)
    def encode(ids, mask):
        x = tf.gather(model.weights[0].value(), ids)
        scores = tf.where(mask[:, None] > 0, tf.matmul(x, x, transpose_b=True), -1e9)
        hidden = tf.nn.gelu(tf.nn.softmax(scores) @ x @ model.weights[1])
        return {"y": tf.reduce_mean(hidden @ model.weights[2], 1)}

    model.encode = encode
    tf.saved_model.save(model, str(tmp_path / "in"), encode)
    rng = np.random.default_rng(0)
    feeds = {name: rng.integers(top, size=(64, 24), dtype=np.int32) for name, top in (("ids", 50), ("mask", 2))}
    result = fitted(regraft.load(tmp_path / "in"), feeds, fetches=())
    assert all(entry["function"] for entry in result.report["budget"]["split"]) and result.report["budget"]["split"]
    regraft.save(result.module, tmp_path / "out")
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    for batch in (64, 3):
        given = {name: tf.constant(array[:batch]) for name, array in feeds.items()}
        found = [run(**given)["y"].numpy() for run in (loaded.signatures["serving_default"], loaded.encode)]
        assert_close(found, [encode(**given)["y"].numpy()] * 2, 1e-4)


@pytest.mark.parametrize("run", [run_tflite, run_onnx])
def test_other_runtimes_take_slices_of_an_open_batch(run, tmp_path):
    module = built(strided, [None, 9, 9, 1])
    regraft.save(fitted(module, {"x": sample((200, 9, 9, 1))}).module, tmp_path / "split.pb")
    feeds = {"x": sample((1, 9, 9, 1))}
    assert_close([run(tmp_path / "split.pb", feeds, "y")], run_tensorflow(module, ["y"], feeds), 1e-4)


def test_explain_says_why(tmp_path):
    (tmp_path / "m.pb").write_bytes(graph_def(built(mlp, [1001, 4])).SerializeToString())
    shown = commands.regraft("explain", tmp_path / "m.pb", "Tanh", "--fetch", "y", "--budget", "1MB")
    assert "slices along its axis 0" in shown.out
