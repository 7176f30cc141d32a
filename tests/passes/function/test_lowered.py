"""If and While nodes that TensorFlow lowers to Switch and Merge. TensorFlow is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.graphs import assert_close, session, v1

CONFIG = regraft.Config(fail_on_optimizer_errors=True)


def traced(function):
    return tf.function(function, autograph=False)


def slow_one(x):
    """Late enough that a read which does not wait for it comes first."""
    square = tf.fill([300, 300], x)
    return tf.sign((square @ square @ square)[0, 0])


def same_after_optimizing(build):
    """`build` gives the outputs. Each is run alone, twice, and the variable is read after every run."""
    with tf.Graph().as_default() as graph:
        v = v1.get_variable("v", initializer=0.0, use_resource=True)
        x, p = v1.placeholder(tf.float32, [], "x"), v1.placeholder(tf.bool, [], "p")
        fetches = [tf.identity(output).name for output in tf.nest.flatten(build(v, x, p))]
        state = v.read_value().name
    original = graph.as_graph_def(add_shapes=True)
    result = regraft.optimize(
        regraft.load(original), [*fetches, state], feeds=["x", "p"], targets=["v/Assign"], config=CONFIG
    ).module

    def history(model):
        with session(model) as runner:
            runner.run("v/Assign")
            names = [name for fetch in fetches * 2 for name in (fetch, state)]
            return [np.asarray(runner.run(name, {"x:0": 3, "p:0": True})) for name in names]

    assert_close(history(result), history(original))
    return result


def read_in_branch(v, late, p):
    return tf.cond(p, lambda: v * 2, lambda: late)


def read_in_loop(v, late, _p):
    _, total, other = tf.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, a + v, b * 2), [0, 0.0, late])
    return total + other


@pytest.mark.parametrize("read", [read_in_branch, read_in_loop])
def test_a_read_inside_waits_for_a_write_that_also_leads_to_an_input(read):
    same_after_optimizing(lambda v, x, p: traced(lambda: read(v, v.assign_add(slow_one(x)) + 1, p))())


@pytest.mark.parametrize("read", [read_in_branch, read_in_loop])
def test_a_read_inside_waits_for_the_start_of_an_inlined_call(read):
    same_after_optimizing(lambda v, x, p: traced(lambda late: read(v, late, p))(v.assign_add(slow_one(x)) + 1))


def test_a_write_after_a_pure_cond_waits_for_the_write_before_it():
    def twice(v, x, p):
        late = v.assign_add(slow_one(x)) + 1
        return v.assign(tf.cond(p, lambda: -x, lambda: late)) + 0

    same_after_optimizing(lambda v, x, p: traced(lambda: twice(v, x, p))())


@pytest.mark.parametrize("both", [False, True])
def test_a_taken_branch_writes_only_for_the_output_that_needs_it(both):
    def build(v, x, _p):
        outputs = tf.cond(tf.constant(True), lambda: (-x, v.assign_add(1.0) + 1), lambda: (x, x))
        return outputs if both else outputs[0]

    assert not same_after_optimizing(build).graph.has("If")


def test_a_write_that_only_the_untaken_branch_needs_still_runs():
    def build(v, x, _p):
        written = v.assign_add(1.0) + 1
        return tf.cond(tf.constant(True), lambda: -x, lambda: written * 2)

    same_after_optimizing(build)


def test_a_chain_of_branches_that_would_write_goes_at_once():
    def build(v, x, _p):
        for _ in range(30):
            x = tf.cond(tf.constant(False), lambda x=x: v.assign_add(x) + 1, lambda x=x: tf.sin(x))
        return x

    assert not same_after_optimizing(build).functions


@pytest.mark.parametrize(("constant", "outputs"), [(False, 1), (True, 2)])
def test_a_write_before_an_input_runs_only_for_the_output_that_needs_it(constant, outputs):
    def build(v, x, p):
        written = v.assign_add(1.0) + 1
        return tf.cond(tf.constant(True) if constant else p, lambda: (-x, written * 2), lambda: (x, x))[:outputs]

    same_after_optimizing(build)


def test_a_write_for_an_unread_loop_variable_does_not_run():
    def build(v, x, _p):
        return tf.while_loop(lambda i, _: i < x, lambda i, a: (i + 1, a + v.assign_add(1.0)), [0.0, 0.0])[0]

    same_after_optimizing(build)


def test_waiting_for_an_output_runs_the_write_behind_it():
    def build(v, x, p):
        with tf.control_dependencies([tf.cond(p, lambda: v.assign_add(1.0) + 1, lambda: x)]):
            return -x

    same_after_optimizing(build)


@pytest.mark.parametrize("returned", [False, True])
def test_a_write_that_no_result_needs_runs_inside_a_function(returned):
    def build(v, x, p):
        def branch():
            written = v.assign_add(1.0) + 1
            return -x, written if returned else x

        return v1.wrap_function(lambda: tf.cond(p, branch, lambda: (x, x))[0], [])()

    same_after_optimizing(build)


def test_a_shape_recorded_for_the_untaken_branch_goes():
    def build(_v, x, _p):
        y = tf.abs(tf.cond(tf.constant(True), lambda: tf.fill([3], x), lambda: tf.fill([5], x)))
        y.set_shape([5])
        return y

    same_after_optimizing(build)


def test_a_write_still_runs_when_a_branch_uses_only_the_size_of_its_result():
    def build(v, x, p):
        written = v.assign_add(1.0) + 1
        return tf.cond(p, lambda: (tf.raw_ops.Size(input=written), written), lambda: (0, x))

    same_after_optimizing(build)
