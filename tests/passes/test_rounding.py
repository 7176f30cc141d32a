"""A default rewrite may change rounding and the sign of a zero, but not where that becomes a different answer."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.analysis import sensitivity
from regraft.graph.analysis.learned import looks_learned
from regraft.graph.analysis.sensitivity import rounding_shows, zero_sign_shows
from regraft.graph.ir.shape_inference.rounding import last_bit_may_differ
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors.tensor import ArrayTensor
from regraft.testing import parse
from support.graphs import run_tensorflow

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
LEARNED = np.float32(RANDOM.normal(0, 0.3, (4, 8)))
POWERS = np.float32(2.0 ** np.arange(1, 31))
LOWS = [-0.3, -0.001, 0.0007, 0.9, -1.7]
quantize = tf.quantization.quantize
MASK = np.ones((1, 8, 8, 1), np.float32)


def optimized(build, x, tolerance=0.0):
    """The optimized graph, once it has given the original's answer."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(x.dtype, (None, *x.shape[1:]), name="x")), name="y")
    original = regraft.load(graph.as_graph_def())
    module = regraft.optimize(original, "y", config=regraft.Config(fail_on_optimizer_errors=True)).module
    [got], [want] = (run_tensorflow(m, ["y"], {"x": x} if "x" in m.graph else {}) for m in (module, original))
    if tolerance:
        np.testing.assert_allclose(got, want, atol=tolerance * np.abs(want).max())
    else:
        np.testing.assert_array_equal(got, want)
    return module.graph


def count(mask):
    return tf.nn.conv2d(mask, np.ones((7, 7, 1, 1), np.float32), 1, "VALID")


def kept(function):
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


def stored(value):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name="v")
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=value)]):
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def looped(share):
    state = (0, share, tf.zeros_like(share), tf.zeros_like(share))
    return tf.while_loop(lambda i, *_: i < 2, lambda i, a, b, _: (i + 1, a, a, tf.floor(b)), state)[3]


STEPS = {
    "comparison": lambda x: count(x) / 49 >= 1,
    "cast": lambda x: tf.cast(count(x) / 49, tf.int32),
    "modulo": lambda x: tf.nn.relu(count(x) / 49) % 1.0,
    "sign": lambda x: tf.sign(count(x) / 49 - 1),
    "buckets": lambda x: tf.raw_ops.Bucketize(input=count(x) / 49, boundaries=[1.0]),
    "tie": lambda x: tf.argmax(tf.concat([count(x) / 49, x[:, :2, :2], count(x) / 49], 3), 3),
    "scale first": lambda x: tf.floor(count(x * 49 / 49)),
    "in a callee": lambda x: kept(lambda a: tf.floor(a))(count(x) / 49),
    "in a caller": lambda x: tf.floor(kept(lambda a: count(a) / 49)(x)),
    "in a branch": lambda x: (lambda s: tf.cond(tf.size(x) > 1, lambda: tf.floor(s), lambda: s))(count(x) / 49),
    "in a later iteration": lambda x: looped(count(x) / 49),
    "through a variable": lambda x: tf.floor(stored(count(x) / 49)),
    "through a list": lambda x: tf.floor(tf.TensorArray(tf.float32, 1).write(0, count(x) / 49).stack()),
    "logarithm": lambda x: tf.math.ceil(tf.math.log(POWERS) / tf.math.log(2.0) * x[0, 0, 0]),
    "size": lambda _: tf.shape(tf.range(tf.cast(tf.math.ceil(tf.math.log(POWERS) / tf.math.log(2.0)), tf.int32)[25])),
    "atan2": lambda x: tf.atan2(-(x - tf.abs(x)), -x),
    "zero minus": lambda x: tf.cast(1 / (0 - tf.cast(x - 1, tf.float64)), tf.float32),
    "plus zero": lambda x: 1 / ((x - 1) * -2 + 0),
    "minus negative zero": lambda x: tf.math.rsqrt((x - 1) * -2 - (-0.0)),
    "zero bias": lambda x: tf.as_string(tf.nn.bias_add((x - 1) * -2, [0.0])),
    "zero term": lambda x: tf.bitcast(tf.add_n([(x - 1) * -2, tf.zeros_like(x)]), tf.int32),
    "negated layer": lambda x: tf.atan2(-count(x - x * x), -1.0),
    "sum of one": lambda x: 1 / tf.reduce_sum((x - 1) * -2, 3),
    "mean of one": lambda x: 1 / tf.reduce_mean((x - 1) * -2, 3, keepdims=True),
    "first power": lambda x: tf.bitcast((x * POWERS * 0.3) ** 1.0, tf.int32),
    "folded zeros": lambda x: x / tf.stack([tf.nn.relu(-0.0), tf.round(-0.3), tf.sign(-0.0), tf.maximum(-0.0, 0.0)]),
    "quantized range": lambda x: tf.bitcast(
        x[0, 0, 0] * [quantize(LEARNED, low, low + 0.003, tf.quint8, "MIN_FIRST")[1:] for low in LOWS],
        tf.int32,
    ),
    "wrapped size": lambda x: tf.size(x[:, 0, 0]) * 2**24 * 255 % 255,
}


@pytest.mark.parametrize("name", STEPS)
def test_the_answer_stays(name):
    optimized(STEPS[name], MASK)


@pytest.mark.parametrize("rest", [lambda m: m * 1000, lambda m: tf.nn.relu(m + np.float32(1e-4)) * 1000])
def test_an_offset_cancels_first(rest):
    optimized(lambda x: rest((x - 20) @ LEARNED), np.float32(20 + RANDOM.normal(0, 1e-3, (8, 4))), 1e-5)


def small_gain_norm(x):
    statistics = [np.full(4, number, np.float32) for number in (1e-3, 0, 20, 1e-6)]
    return v1.nn.fused_batch_norm(x[:, None, None], *statistics, epsilon=1e-4, is_training=False)[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x @ np.float32([[1], [-2], [1], [0]]) / 0.003,
        lambda x: (x @ np.eye(4, dtype=np.float32) - 20) * 1000,
        lambda x: ((x - 20) * LEARNED[0, :4] + np.float32(1e-4)) * 1000,
        lambda x: tf.nn.relu(small_gain_norm(x)) * 1000,
    ],
)
def test_exact_cancellation_is_kept(build):
    optimized(build, np.float32(20 + RANDOM.normal(0, 1e-3, (8, 4))), 1e-5)


@pytest.mark.parametrize("step", [lambda v: tf.argmax(tf.nn.softmax(v), 1), lambda v: tf.sigmoid(v) > 0.5])
def test_learned_weights_fold_before_a_step(step):
    def build(x):
        scale = tf.math.rsqrt(np.abs(LEARNED[0]) + 1e-3)
        hidden = tf.nn.relu((x @ LEARNED) * scale + LEARNED[1])
        return step((hidden @ LEARNED.T) * 0.3)

    assert not optimized(build, np.float32(RANDOM.normal(size=(8, 4)))).has("Mul", "Rsqrt")


def test_what_reaches_no_step_folds():
    graph = optimized(lambda x: -(count(x) / 49 - x[:, :2, :2]) + 0 + tf.math.log(3.0), MASK, 1e-5)
    assert not graph.has("RealDiv", "Log", "Neg")


def test_whole_numbers_fold_before_a_step():
    assert not optimized(lambda x: x >= tf.reduce_sum([0.0, 3.0, -2.0]) / tf.sqrt(1.0), MASK).has("Sum", "Sqrt")


@pytest.mark.parametrize(
    ("weights", "learned"),
    [
        (LEARNED, True),
        (LEARNED.astype(np.float16).astype(np.float32), True),
        (np.vstack([LEARNED, LEARNED * 1e-13, LEARNED * 1e-14]), True),
        (np.ones((7, 7)) / 49, False),
        (np.arange(256).reshape(16, 16) / 255, False),
        (np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5]]), False),
    ],
)
def test_learned_weights_are_told_from_written_ones(weights, learned):
    assert looks_learned(ArrayTensor(np.float32(weights))) == learned


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_kernels_that_are_taken_for_exact_are(dtype):
    a, b = (np.abs(RANDOM.normal(0, 9, 999)).astype(dtype.as_numpy_dtype) for _ in range(2))
    binary = ("AddV2", "Sub", "Mul", "RealDiv", "FloorDiv", "FloorMod", "DivNoNan", "MulNoNan", "Maximum")
    calls = [*((op, [a]) for op in ("Sqrt", "Square", "Round")), *((op, [a, b]) for op in binary)]
    for op, operands in [*calls, *((op, [a, b[:1].reshape(())]) for op in binary)]:
        with tf.Graph().as_default() as graph:
            getattr(tf.raw_ops, op)(**dict(zip("xy", operands, strict=False)), name="y")
        module = regraft.load(graph.as_graph_def())
        node = module.graph["y"]
        ours = builtin_registry()[op].compute(operands, node.attrs)
        if not last_bit_may_differ(node, operands, ours):
            assert ours[0].tobytes() == run_tensorflow(module, ["y"])[0].tobytes(), op


def test_the_answers_follow_edits_and_their_undoing():
    graph = parse("x = Placeholder() : f32[2]\na = Neg(x)\nb = Abs(x)\ny = Floor(a)\nz = Atan2(b, b)").graph
    a, b, x = map(graph.value, "abx")
    assert [rounding_shows(a), rounding_shows(b), zero_sign_shows(b), zero_sign_shows(x)] == [True, False, True, False]
    start = graph.journal.position
    graph.set_input(graph["y"], 0, b)
    assert rounding_shows(b)
    assert not rounding_shows(a)
    graph.journal.rollback(start)
    assert rounding_shows(a)


def test_a_pass_visits_each_node_a_few_times(monkeypatch):
    visits, visit = [], sensitivity._Walk._reached_through
    monkeypatch.setattr(sensitivity._Walk, "_reached_through", lambda *args: visits.append(0) or visit(*args))
    lines = [f"a{i} = AddV2(n{i}, 0.0)\nn{i + 1} = Exp(a{i})" for i in range(400)]
    module = parse("\n".join(["n0 = Placeholder() : f32[2]", *lines, "y = Reciprocal(n400)\nreturn y"]))
    assert not regraft.optimize(module, "y").module.graph.has("AddV2")
    assert len(visits) < 4000
