"""Each runtime's restraints hold for any rule, and `--for` keeps only one runtime's."""

import numpy as np
import pytest

import regraft
from regraft import Config, Effects, Op, Pass, Restraints, Target, rule
from regraft.testing import parse, render
from support.graphs import assert_close, run_tensorflow

NEGATED = "e = Exp(x); y = Mul(e, -1.0)"
GELU = "n = Neg(x); s = Mul(n, 0.7); y = Erfc(s)"


def model(body, dtype="f32"):
    return parse("\n".join([f"x = Placeholder() : {dtype}[2,4]", *body.split(";"), "return y"]))


def optimized(module, **request):
    result = regraft.optimize(module, "y", **request)
    assert not result.warnings
    return result.module.graph


@rule("Exp")
def negate_twice(node, new):
    [x] = node.inputs
    return None if x.op == "Neg" else new.op("Exp", new.op("Neg", new.op("Neg", x)))


@pytest.mark.parametrize(
    ("body", "dtype", "op", "restrained"),
    [
        (NEGATED, "f32", "Neg", {None, "opencv"}),
        (NEGATED.replace("1.0", "1.0:f64"), "f64", "Neg", {None, "tflite"}),
        ("e = Exp(x); d = Sub(x, e); y = Square(d)", "f32", "SquaredDifference", {None, "opencv"}),
    ],
)
@pytest.mark.parametrize("runtime", [None, "tensorflow", "opencv", "tflite", "onnx"])
def test_for_keeps_only_that_runtimes_restraints(body, dtype, op, restrained, runtime):
    assert optimized(model(body, dtype), runtime=runtime).has(op) == (runtime not in restrained)


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        (GELU, "f32"),
        (NEGATED, "f32"),
        (NEGATED.replace("1.0", "1.0:f64"), "f64"),
        ("u = Unpack(x, num=2); y = Pack(u, u:1, axis=1)", "f64"),
        ("e = Equal(x, 1.0:f64); y = LogicalNot(e)", "f64"),
    ],
)
def test_for_tensorflow_rewrites_more_and_computes_the_same(body, dtype):
    module, x = model(body, dtype), np.arange(8, dtype=f"float{dtype[1:]}").reshape(2, 4)
    lifted = optimized(module, runtime="tensorflow")
    assert render(lifted) != render(optimized(module))
    assert_close(run_tensorflow(lifted.module, ["y"], {"x": x}), run_tensorflow(module, ["y"], {"x": x}))


def test_same_padding_past_the_window_is_right_in_tensorflow():
    convolution = 'y = DepthwiseConv2dNative(p, w, padding="VALID", strides=[1,4,4,1])'
    module = parse(
        "x = Placeholder() : f32[1,9,9,2]\nw = Const(random:f32[3,3,2,1])\n"
        f"p = Pad(x, [[0,0],[1,1],[1,1],[0,0]])\n{convolution}\nreturn y"
    )
    lifted, feeds = optimized(module, runtime="tensorflow"), {"x": np.arange(162, dtype="f4").reshape(1, 9, 9, 2)}
    assert (lifted["y"].attrs["padding"], optimized(module)["y"].attrs["padding"]) == ("SAME", "VALID")
    assert_close(run_tensorflow(lifted.module, ["y"], feeds), run_tensorflow(module, ["y"], feeds))


def test_for_tensorflow_keeps_gradients_and_the_producers_limits():
    module = model("s = StopGradient(x); m = Mul(0.1, s); y = Maximum(m, s)")
    module.producer = 24
    graph = optimized(module, runtime="tensorflow")
    assert graph.has("StopGradient")
    assert not graph.has("LeakyRelu")
    graph = optimized(module, runtime="tflite")
    assert graph.has("LeakyRelu")
    assert not graph.has("StopGradient")


def test_a_plugins_rule_is_held_back_and_the_user_is_told():
    request = {"plugins": [Pass.from_rules("mine", [negate_twice])], "config": Config(only="mine")}
    held = regraft.optimize(model("y = Exp(x)"), "y", **request)
    assert not held.module.graph.has("Neg")
    assert any("negate_twice" in note and "OpenCV" in note for note in held.notes)
    free = regraft.optimize(model("y = Exp(x)"), "y", runtime="tensorflow", **request)
    assert free.module.graph.has("Neg")
    assert not any("held back" in note for note in free.notes)


@pytest.mark.parametrize(("last", "rewritten"), [("y = Exp(m)", False), ("y = AddN(m, t)", True)])
def test_only_a_needed_node_shows_that_opencv_refuses_the_graph(last, rewritten):
    module = model(f"t = Tile(x, [1,1]); m = Mul(x, -1.0); {last}")
    assert optimized(module, config=Config(only="arithmetic")).has("Neg") == rewritten


def test_only_a_needed_node_shows_the_producers_version():
    module = model("p = Less(x, 1.0); unused = SelectV2(p, x, x); m = Mul(0.1, x); y = Maximum(m, x)")
    module.producer = 0
    assert not optimized(module, config=Config(only="arithmetic")).has("LeakyRelu")


def test_a_plugins_target_restrains_rules_and_merging():
    class Picky(Restraints):
        def objection(self, replacement):
            return "it lacks Square" if replacement.brought_in(["Square"]) else None

        def may_merge(self, node, other):
            return node.op != "Exp"

    module, picky = model("a = Exp(x); b = Exp(x); s = Mul(a, a); y = Sub(s, b)"), Target("picky", restraints=Picky)
    for runtime, expected in ((None, (0, 2)), ("picky", (0, 2)), ("tensorflow", (1, 1))):
        graph = optimized(module, plugins=[picky], runtime=runtime)
        assert (len(graph.find("Square")), len(graph.find("Exp"))) == expected


def test_a_target_that_declares_no_restraints_gets_everyones():
    plain = Target("plain", [], lambda node: None, "1")
    assert not optimized(model(NEGATED), plugins=[plain], runtime="plain").has("Neg")


@pytest.mark.parametrize("elementwise", [True, False])
def test_transposes_cancel_across_a_plugins_elementwise_op(elementwise):
    op = Op("Twice", Effects.NONE, lambda x: x, lambda x: x * 2, elementwise=elementwise)
    body = "x = Placeholder() : f32[2,4]\nt = Transpose(x, [1,0])\nd = Twice(t)\ny = Transpose(d, [1,0])\nreturn y"
    assert optimized(parse(body, [op]), plugins=[op]).has("Transpose") != elementwise
