from pathlib import Path

import pytest

import regraft
from regraft.optimizer.api.explain import explain
from regraft.testing import parse

DEMO = Path(__file__).parents[3] / "fixtures" / "demo" / "shapes.pb"
X = "x = Placeholder() : f32[2,3]\n"


def explained(text, node, **options):
    result = regraft.optimize(parse(X + text), "y", **options)
    return explain(result, node)


def only(*rules):
    return {"plugins": [regraft.Pass.from_rules("own", rules)], "config": regraft.Config(only=["own"])}


@regraft.rule("Snapshot")
def skip(node, new):
    return node.inputs[0]


@regraft.rule("Square")
def multiply(node, new):
    return new.op("Mul", node.inputs[0], node.inputs[0])


@regraft.rule("Abs")
def drop_sign(node, new):
    return new.op("Abs", node.inputs[0].inputs[0]) if node.inputs[0].op == "Neg" else None


def test_a_removed_node_names_its_pass_rule_and_replacement():
    found = explained("s = Snapshot(x)\ny = Relu(s)", "s:0", **only(skip))
    assert str(found).splitlines() == [
        "Before:",
        "  s = Snapshot(x)",
        "What happened:",
        "  own (skip) replaced it with 'x'.",
        "In its place:",
        "  x = Placeholder() : f32[2,3]",
    ]


def test_a_replacement_is_followed_through_later_rewrites():
    def backwards(graph):
        for node in reversed(graph.find("Snapshot")):
            graph.replace(node, node.inputs[0])

    options = {"plugins": [regraft.Pass(backwards)], "config": regraft.Config(only=["backwards"])}
    found = explained("a = Snapshot(x)\nb = Snapshot(a)\ny = Relu(b)", "b", **options)
    assert ([step.action for step in found.steps], found.replacement.name) == (["replaced it with 'a'"], "x")


def test_a_replacement_that_takes_the_name_continues_its_story():
    text = "s = Square(x)\ny = Relu(s)"
    found = explained(text, "s", **only(multiply))
    assert [(step.rule, step.action) for step in found.steps] == [("multiply", "turned it from Square into Mul")]
    assert (found.before.op, found.after.op) == ("Square", "Mul")
    assert explained(text, "y", **only(multiply)).steps == []


def test_a_node_that_goes_with_another_points_to_the_outcome():
    found = explained("n = Neg(x)\ny = Abs(n)", "n", **only(drop_sign))
    assert (found.steps[0].action, found.replacement) == ("removed it in rewriting 'y'", None)
    assert str(found).endswith("Its value went into:\n  y = Abs(x)")


def test_a_batch_norms_constants_went_into_its_own_layer():
    result = regraft.optimize(regraft.load(DEMO))
    for suffix in ("", "_1", "_2"):
        layer, norm = f"shapes/conv2d{suffix}/convolution", f"shapes/batch_normalization{suffix}"
        weights = result.module.graph[layer].inputs[1].node.name
        assert f"Its value went into:\n  {weights} = " in str(explain(result, f"{norm}/batchnorm/mul"))
        assert f"= BiasAdd({layer}, " in str(explain(result, f"{norm}/Cast/ReadVariableOp/resource"))


def test_a_control_edge_carries_no_value():
    text = "c = Const(2.0)\nd = Neg(c)\nm = Mul(x, d)\nr = Relu(m)\ny = Exp(r, ^c)"
    assert "Its value went into:\n  d = Const(-2.0)" in str(explained(text, "c"))
    assert str(explained("c = Const(2.0)\ny = Exp(x, ^c)", "c")).endswith("Nothing stands in its place.")


def test_a_node_that_moves_to_a_name_of_the_original_is_not_called_renamed():
    found = explained("r = Relu(x)\ny = Identity(r)", "r")
    assert ([step.action for step in found.steps], found.replacement.name) == (["moved its computation to 'y'"], "y")


def test_a_story_goes_on_in_the_copy_that_inlining_made():
    body = "def f(a: f32) {\n c = Const(2.0)\n d = Neg(c)\n r = Mul(a, d)\n return r\n}\n"
    found = explained(body + "call = PartitionedCall(x, Tout=[f32], f=@f)\ny = Exp(call)", "c@f")
    assert [step.action for step in found.steps] == ["copied it into its caller", "folded it into 'call/d'"]


def test_a_node_that_was_split_leads_to_its_own_slices():
    text = "x = Placeholder() : f32[64,256]\nt = Tile(x, [1,64])\ns = Sin(t)\ny = Sum(s, 1)"
    result = regraft.optimize(parse(text), "y", budget="2MiB")
    assert str(explain(result, "s")).partition("Its value went into")[2].split()[1].startswith("s/")
    assert explain(result, "s").steps[0].action.startswith("divided its work among copies")


def test_a_pruned_node_has_nothing_in_its_place():
    found = explained("dead = Neg(x)\ny = Relu(x)", "dead")
    assert found.steps[0].pass_name == "pruning"
    assert str(found).endswith("Nothing stands in its place.")


def test_a_renamed_output_is_followed():
    assert explained("y = Relu(x)", "y", rename={"y": "scores"}).replacement.name == "scores"


@pytest.mark.parametrize(
    ("text", "node", "reason"),
    [
        ("y = Relu(x)", "y", "preserved as a fetch"),
        ("n = Neg(x)\ny = Relu(n)", "n", "depends on the feed 'x'"),
        ("n = Neg(x)\ny = Relu(n)", "n", "needed for 'y'"),
        ("r = RandomUniform([2,3], dtype=f32)\ny = Mul(x, r)", "r", "draws random numbers"),
        ("r = RandomUniform([2,3], dtype=f32)\nn = Exp(r)\ny = Mul(x, n)", "n", "the RandomUniform 'r'"),
        ("y = Range(0, 1000000, 1)", "y", "over the size cap"),
        ("y = MatrixSquareRoot([[1.0]])", "y", "no kernel"),
        ("n = Identity(x, _grappler_do_not_remove=true)\ny = Relu(n)", "n", "preserved by its attribute"),
    ],
)
def test_why_a_node_stays(text, node, reason):
    assert reason in " ".join(explained(text, node).reasons)


def test_a_plugin_is_asked_and_its_fault_stays_small():
    plugins = [
        regraft.Pass(lambda graph: None, name="shy", obstacle=lambda node, context: f"{node.op} is too hard"),
        regraft.Pass(lambda graph: None, name="broken", obstacle=lambda node, context: 1 / 0),
    ]
    reasons = " ".join(explained("y = Relu(x)", "y", plugins=plugins).reasons)
    assert "shy leaves it: Relu is too hard." in reasons
    assert "broken leaves it: it failed when asked why" in reasons


def test_a_node_of_an_inlined_function_is_followed_into_its_caller():
    module = parse(
        f"def f(a: f32) {{\n r = Exp(a)\n return r\n}}\n{X}c = PartitionedCall(x, Tout=[f32], f=@f)\ny = Neg(c)"
    )
    result = regraft.optimize(module, "y")
    for name in ("r", "r@f"):
        found = explain(result, name)
        assert (found.before.graph.name, found.replacement.op, found.replacement.graph) == (
            "f",
            "Exp",
            result.module.graph,
        )


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(regraft.Error, match=r"no node 'logit'\. Did you mean 'logits'"):
        explained("logits = Neg(x)\ny = Relu(logits)", "logit")
