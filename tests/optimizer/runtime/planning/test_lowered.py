"""Which effects run around and inside an If, Case or While that TensorFlow lowers. TensorFlow is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.graphs import session, v1

FEEDS = {"n:0": np.int32(-1), "p:0": True}


def checked(n):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=n > 0, data=[n])]):
        return tf.identity(n)


def counted(v):
    def effect(n):
        with tf.control_dependencies([v.assign_add(1, read_value=False)]):
            return tf.identity(n)

    return effect


def after(op, n):
    with tf.control_dependencies([op]):
        return tf.identity(n)


def loop(body, *variables, test=lambda i: i < 3):
    return tf.while_loop(lambda i, *_: test(i), lambda i, *rest: (i + 1, *body(*rest)), [0, *variables])[1:]


def producer(value):
    """The If or While behind the Identity that TensorFlow puts after each of its outputs."""
    op = value.op
    while op.type == "Identity":
        op = op.inputs[0].op
    return op


def before_cond(effect, n, p):
    c = effect(n)
    return tf.cond(p, lambda: (n + c * 0, c + 1, n * 2), lambda: (n * 2, c, n))


def before_case(effect, n, p):
    c = effect(n)
    return tf.switch_case(tf.cast(p, tf.int32), [lambda: (n, c, n), lambda: (n + (c - c), c + 1, n * 2)])


def before_nested_cond(effect, n, p):
    c = effect(n)
    return tf.cond(p, lambda: tf.cond(n < 0, lambda: (n + c * 0, c, n * 3), lambda: (n, c, n)), lambda: (n, c, n))


def before_loop(effect, n, _p):
    return loop(lambda a, b, c: (a + 1 + (b - b), b + 1, c * 2), n, effect(n), n)


def inside_cond(effect, n, p):
    outputs = tf.cond(p, lambda: (effect(n), n * 2), lambda: (n, n))
    return *outputs, after(producer(outputs[0]), n)


def inside_loop(effect, n, _p):
    outputs = loop(lambda a, b, c: (a + b * 0, effect(b), c * 2), n, n, n)
    return *outputs, after(producer(outputs[0]), n)


def cond_inside_loop(effect, n, p):
    return loop(lambda a, b, c: (*tf.cond(p, lambda: (a + b * 0, effect(b)), lambda: (a, b)), c * 2), n, n, n)


def call_inside_loop(effect, n, _p):
    first = tf.function(lambda a, b: a + 1, autograph=False)
    return loop(lambda a, b, c: (first(a, b), effect(b), c * 2), n, n, n)


def inside_condition(effect, n, _p):
    return loop(lambda a: (a * 2,), n, test=lambda i: i < 2 - effect(n))


def by_its_own_name(effect, n, p):
    return producer(tf.cond(p, lambda: (n * 2, effect(n)), lambda: (n, n))[0]).outputs[:1]


def control_results(effect, n, p):
    """tf.function makes control results of effects, and these copies of its nodes are then in the main graph."""

    def with_effect(x):
        effect(x)
        return x * 2

    @tf.function(autograph=False)
    def both(n, p):
        first = tf.cond(p, lambda: with_effect(n), lambda: n)
        return first, after(producer(first), n)

    @tf.function(autograph=False)
    def in_loop(n):
        return loop(lambda a, b: (with_effect(a), b * 2), n, n)

    outputs = []
    for function, arguments in ((both, [n, p]), (in_loop, [n])):
        traced = function.get_concrete_function(*arguments).graph
        given = [*arguments, *traced.external_captures]
        inputs = {argument.name: value for argument, value in zip(traced.inputs, given, strict=True)}
        results = [result.op.inputs[0].name for result in traced.outputs]
        outputs += v1.import_graph_def(traced.as_graph_def(), inputs, results)
    return outputs


BUILDS = [
    *(before_cond, before_case, before_nested_cond, before_loop),
    *(inside_cond, inside_loop, cond_inside_loop, call_inside_loop, inside_condition),
    *(by_its_own_name, control_results),
]


def history(run, fetches, state):
    """Each fetch alone, and then the number of writes so far."""
    seen = []
    run("v/Assign", {})
    for fetch in fetches:
        try:
            value = int(run(fetch, FEEDS))
        except (tf.errors.InvalidArgumentError, regraft.Error) as error:
            assert "assertion failed" in str(error)
            value = "raises"
        seen.append((value, int(run(state, {}))))
    return seen


@pytest.mark.parametrize("kind", ["check", "write"])
@pytest.mark.parametrize("build", BUILDS)
def test_the_executor_and_the_passes_run_the_effects_that_tensorflow_runs(build, kind):
    with tf.Graph().as_default() as graph:
        v = v1.get_variable("v", initializer=0, use_resource=True)
        n, p = v1.placeholder(tf.int32, [], "n"), v1.placeholder(tf.bool, [], "p")
        outputs = build(checked if kind == "check" else counted(v), n, p)
        fetches = [(output if build is by_its_own_name else tf.identity(output)).name for output in outputs]
        state = v.read_value().name
    original = regraft.load(graph.as_graph_def())
    config = regraft.Config(fail_on_optimizer_errors=True)
    result = regraft.optimize(original, [*fetches, state], feeds=["n", "p"], targets=["v/Assign"], config=config).module
    with session(original) as runner:
        expected = history(runner.run, fetches, state)
    assert any(value == "raises" or writes for value, writes in expected)
    with session(result) as runner:
        assert history(runner.run, fetches, state) == expected
    for module in (original, result):
        assert history(regraft.Executor(module).run, fetches, state) == expected


def test_an_input_that_only_an_unread_output_needs_is_neither_fed_nor_counted():
    with tf.Graph().as_default() as graph:
        n, p, other = v1.placeholder(tf.int32, [], "n"), v1.placeholder(tf.bool, [], "p"), v1.placeholder(tf.int32, [])
        outputs = tf.cond(p, lambda: (n * 2, tf.fill([1000], other)), lambda: (n, tf.fill([1000], n)))
        tf.identity(outputs[0], "y")
    module = regraft.load(graph.as_graph_def())
    assert regraft.Executor(module).run(["y"], FEEDS, measure=True) == [-2]
    assert regraft.estimate_memory(module, ["y"]).peak_bytes < 4000
