"""New gradients through the TensorFlow 1 control flow of an optimized `.meta` file."""

import numpy as np
import pytest
import tensorflow as tf

import regraft

v1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)


@pytest.fixture(autouse=True)
def switch_and_merge():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def loop(x, w):
    def body(i, h, idle, same):
        h = tf.identity(h @ (w * (tf.constant(2.0) - 1.5))) * 1.0 + tf.tanh(h) + tf.tanh(h) + same
        return i + 1, tf.cond(i > 0, lambda: h + 0.0, lambda: h * h), idle + 1.0, same

    return tf.while_loop(lambda i, *_: i < 3, body, [0, tf.identity(x), 0.0, x + 0.0])[1]


def nested(x, w):
    return tf.map_fn(lambda row: loop(row[None], w)[0], x)


def in_a_branch(x, w):
    return tf.cond(tf.reduce_sum(x * x) > 0, lambda: loop(x, w) * 1.0, lambda: x)


def branch(x, w):
    h = tf.cond(tf.reduce_sum(x * x) > 0, lambda: tf.identity(x @ w) * 1.0, lambda: x + 0.0)
    return tf.cond(tf.constant(True), lambda: h @ w, lambda: -h)


def write(build, prefix, trained):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        y = tf.identity(build(x, v1.Variable(X[:2] / 4, name="w", use_resource=not trained)), name="y")
        if trained:
            v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y), name="train")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(prefix))
    return prefix.with_suffix(".meta")


def gradients(path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.train.import_meta_graph(str(path)).restore(session, str(path.with_suffix("")))
        x, y = map(graph.get_tensor_by_name, ["x:0", "y:0"])
        return np.concatenate(session.run(tf.gradients(tf.sin(y), [x, *v1.trainable_variables()]), {x: X}))


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("build", [loop, nested, in_a_branch, branch])
def test_new_gradients_are_the_same(build, trained, tmp_path):
    original, out = write(build, tmp_path / "in", trained), tmp_path / "out.meta"
    config = regraft.Config(fail_on_optimizer_errors=True)
    regraft.optimize(regraft.load(original), ["y"], targets=["train"] * trained, config=config, output=out)
    want = gradients(original)
    np.testing.assert_allclose(gradients(out), want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "asked", [{"freeze": True}, {"config": regraft.Config(options={"shape": {"inference_only": True}})}]
)
def test_a_loop_for_inference_is_rewritten(asked, tmp_path):
    module = regraft.load(write(loop, tmp_path / "in", trained=False))
    assert len(regraft.optimize(module, ["y"]).module.graph.find("Tanh")) == 2
    assert len(regraft.optimize(module, ["y"], **asked).module.graph.find("Tanh")) == 1
