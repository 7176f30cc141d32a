import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.testing import assert_rewrites, parse, render
from support.graphs import v1

PASS = "common_subgraph_elimination"
HEAD = "x = Placeholder() : f32[2,2]\nz = Placeholder() : f32[2,2]\ns = Placeholder() : string[]\nc = Assert(true, x)\n"


def count_after(a, b):
    module = parse(f"{HEAD}a = {a}\nb = {b}\ny = IdentityN(a, b)")
    result = regraft.optimize(module, "y", config=regraft.Config(only=PASS, fail_on_optimizer_errors=True))
    return len(set(result.module.graph["y"].inputs))


def test_whole_subgraphs_merge_in_one_sweep():
    assert_rewrites(
        PASS,
        HEAD + "a = Mul(x, 2.0)\nb = Mul(x, 2.0)\nd = Neg(a)\ne = Neg(b)\ny = Sub(d, e, ^e)\nreturn y",
        HEAD + "a = Mul(x, 2.0)\nd = Neg(a)\ny = Sub(d, d)\nreturn y",
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("AddV2(x, z)", "AddV2(z, x)"),
        ("MatMul(x, z)", "MatMul(x, z, transpose_a=false)"),
        ("Neg(x, ^c)", "Neg(x, ^c, _output_shapes=[shape[2,2]])"),
        ("Const(nan)", "Const(nan)"),
        ("Switch(x, true)", "Switch(x, true)"),
        ('Neg(x, _class=["loc:@x"])', 'Neg(x, _class=["loc:@gone"])'),
    ],
)
def test_twins(a, b):
    assert count_after(a, b) == 1


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Sub(x, z)", "Sub(z, x)"),
        ("Maximum(x, z)", "Maximum(z, x)"),
        ('Add(s, "a")', 'Add("a", s)'),
        ("MatMul(x, z)", "MatMul(x, z, transpose_a=true)"),
        ("Neg(x)", "Neg(x, ^c)"),
        ("Neg(x)", 'Neg(x) on "/cpu:1"'),
        ("Const(0.0)", "Const(-0.0)"),
        ("Const(0.0)", "Const(0)"),
        ("Const([1,2])", "Const([[1,2]])"),
        ("Const([1,1])", "Const(1:i32[2])"),
        ('Const(["ab","c"])', 'Const(["a","bc"])'),
        ("RandomUniform([2], dtype=f32, seed=1)", "RandomUniform([2], dtype=f32, seed=1)"),
        ("Placeholder() : f32[]", "Placeholder() : f32[]"),
    ],
)
def test_lookalikes(a, b):
    assert count_after(a, b) == 2


def test_twins_colocated_with_different_devices_stay_apart():
    source = HEAD + 'far = Abs(x) on "/cpu:1"\na = Neg(x, _class=["loc:@far"])\nb = Neg(x)\ny = AddN(far, a, b)\n'
    assert_rewrites(PASS, source + "return y")


def test_a_switch_is_shared_with_a_side_effect_but_not_with_another_conditional():
    head = HEAD + "p = Placeholder() : bool[]\na = Switch(x, p)\nm = Merge(a, a:1)\n"
    check = "check = Assert(true, {}:1)\nreturn m, ^check"
    assert_rewrites(PASS, head + "b = Switch(x, p)\n" + check.format("b"), head + check.format("a"))
    assert_rewrites(PASS, head + "b = Switch(x, p)\nother/m = Merge(b, b:1)\nreturn m, other/m")


def test_the_results_of_one_conditional_share_their_nodes():
    def result(name):
        return f"c/s{name} = Switch(x, p)\nc/n{name} = Neg(c/s{name})\nc/m{name} = Merge(c/n{name}, c/s{name}:1)\n"

    head = HEAD + "p = Placeholder() : bool[]\n" + result("a")
    assert_rewrites(PASS, head + result("b") + "y = Add(c/ma, c/mb)\nreturn y", head + "y = Add(c/ma, c/ma)\nreturn y")


def test_a_loops_limit_is_shared_with_nothing():
    functions = "def go(i: i32, n: i32, k: i32) {\nreturn false\n}\n"
    functions += "def step(i: i32, n: i32, k: i32) {\nreturn i, n, k\n}\n"
    module = parse(functions + "y = StatelessWhile(0, 5, 5, cond=@go, body=@step)")
    assert len(set(regraft.optimize(module, config=regraft.Config(only=PASS)).module.graph["y"].inputs)) == 3


def test_unknown_ops_are_never_twins():
    assert_rewrites(PASS, HEAD + "a = Mystery(x)\nb = Mystery(x)\ny = NoOp(^a, ^b)\nreturn ^y")


def test_a_preserved_twin_is_the_one_that_stays():
    module = assert_rewrites(
        PASS, HEAD + "a = Neg(x)\nb = Neg(x)\ny = Abs(a)\nreturn y, b", HEAD + "b = Neg(x)\ny = Abs(b)\nreturn y, b"
    )
    assert "y = Abs(b)" in render(module)
    assert_rewrites(PASS, HEAD + "a = Neg(x)\nb = Neg(x)\nreturn a, b")
    assert_rewrites(PASS, "a = Const(1.0)\nb = Const(1.0)\ny = Sub(a, b)\nfeed b\nreturn y")


def test_weights_that_differ_only_at_the_end_stay_apart():
    weights = np.arange(400_000, dtype=np.float32)
    with tf.Graph().as_default() as graph:
        tf.identity_n([tf.constant(w) for w in (weights, np.append(weights[:-1], np.float32(0)), weights)], name="y")
    module = regraft.optimize(
        regraft.load(v1.GraphDef.SerializeToString(graph.as_graph_def())), config=regraft.Config(only=PASS)
    ).module
    first, second, third = module.graph["y"].inputs
    assert first is third
    assert first is not second


def test_two_loops_keep_their_own_new_lists_for_tf2onnx():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [3, 2], "x")
        tf.add(tf.map_fn(tf.sin, x), tf.map_fn(tf.cos, x), name="y")
    result = regraft.optimize(regraft.load(graph.as_graph_def()), "y")
    assert len(result.module.graph.find("TensorListReserve")) == 2
