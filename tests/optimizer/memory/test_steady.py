import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from regraft.optimizer.memory import steady
from regraft.optimizer.memory.exact import estimate_exact
from support.memory_graphs import built

v1 = tf.compat.v1


def product(i, x):
    return i + 1, tf.tanh(x @ x)


def loop(condition, body, start=0, *, functional):
    """Its counter's last value is the size of `y`, so that a wrong count shows."""

    def build():
        x = v1.placeholder(tf.float32, [8, 8], "x")
        shapes = [tf.TensorShape([]), tf.TensorShape([None, 8])]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", functional)
            i, x = tf.while_loop(lambda i, _: condition(i), body, [tf.constant(start), x], shapes)
        tf.fill([tf.abs(i), 100], tf.reduce_sum(x), name="y")

    return built(build)


def figures(found):
    return found.peak_bytes, found.tensorflow_peak_bytes, found.flops, found.exact


def nested(i, x):
    return i + 1, tf.while_loop(lambda j, _: j < 14, product, [0, x])[1]


STEADY = {
    "up": (lambda i: i < 50, product),
    "inclusive, by threes": (lambda i: tf.greater_equal(150, i), lambda i, x: (3 + i, -x)),
    "down": (lambda i: i > -50, lambda i, x: (i - 1, -x)),
    "two bounds": (lambda i: (i < 120) & (i < 50), product),
    "a row at a time": (lambda i: i < 50, lambda i, x: (i + 1, x + x[i % 8])),
    "nested": (lambda i: i < 32, nested),
}
UNSTEADY = {
    "growing": (lambda i: i < 30, lambda i, x: (i + 1, tf.concat([x, x[:1]], 0))),
    "sized by the counter": (lambda i: i < 30, lambda i, x: (i + 1, x + tf.reduce_sum(tf.ones([i // 20, 9999])))),
    "a late branch": (lambda i: i < 30, lambda i, x: (i + 1, tf.cond(i > 25, lambda: tf.tile(x, [2, 1]), lambda: x))),
    "a changing stride": (lambda i: i < 60, lambda i, x: (i + 1 + i // 20, -x)),
    "ending at once": (lambda i: i < steady.FIRST_BLIND_ITERATION, product),
}


@pytest.mark.parametrize("functional", [False, True], ids=["frames", "While"])
@pytest.mark.parametrize("name", [*STEADY, *UNSTEADY])
def test_skipping_gives_what_every_iteration_would(name, functional, monkeypatch):
    module = loop(*(STEADY | UNSTEADY)[name], functional=functional)
    assert module.graph.has("Enter") != functional
    quick = estimate_exact(module, "y", file_order=False)
    monkeypatch.setattr(steady, "FIRST_BLIND_ITERATION", 10**9)
    slow = estimate_exact(module, "y", file_order=False)
    assert figures(quick) == figures(slow)
    assert (len(quick.steps) < len(slow.steps) / 2) == (name in STEADY)


@pytest.mark.parametrize("functional", [False, True], ids=["frames", "While"])
def test_a_billion_iterations_are_sized_in_a_few(functional):
    found = estimate_exact(loop(lambda i: i < 10**9, product, functional=functional), "y")
    assert found.exact
    assert found.flops["MatMul"] == 10**9 * 2 * 8**3
    assert len(found.steps) < 500
