"""The editing API, as a plugin uses it."""

import numpy as np
import pytest

import regraft
from regraft import Builder, Pass
from regraft.testing import assert_rewrites, parse, render

CHAIN = """
    x = Placeholder() : f32[2,2]
    a = Neg(x)
    b = Exp(a)
    c = Sin(a)
    y = AddV2(b, c)
    return y
"""
BRANCHES = """
    x = Placeholder() : f32[]
    p = Placeholder() : bool[]
    s = Switch(x, p)
    left = Neg(s)
    right = Exp(s:1)
    m = Merge(left, right)
    return m
"""
LOOP = """
    x = Placeholder() : f32[]
    enter = Enter(x, frame_name="f")
    m = Merge(enter, next)
    limit = Const(100.0, ^m)
    less = Less(m, limit)
    go = LoopCond(less)
    s = Switch(m, go)
    body = Exp(s:1)
    next = NextIteration(body)
    y = Exit(s)
    return y
"""


def optimized(source, edit, **settings):
    config = regraft.Config(only=["edit"], fail_on_optimizer_errors=True)
    module = parse(source)
    plugin = Pass(edit, name="edit", final=True, **settings)
    return regraft.optimize(module, list(module.graph.preserved), plugins=[plugin], config=config)


def test_add_fills_in_types_and_finds_a_free_name():
    graph = parse(CHAIN).graph
    node = graph.add("AddN", [graph.value("b"), graph.value("c")], name="y", device="/cpu:0")
    assert (node.name, node.device, dict(node.attrs)) == ("y_1", "/cpu:0", {"N": 2, "T": np.float32})
    assert graph.add("NoOp", controls=[node]).outputs == ()


def test_replace_uses_inserts_after_a_value_and_leaves_its_fetch():
    def edit(graph):
        a = graph.value("a")
        graph.replace_uses(a, graph.add("Abs", [a]).outputs[0], where=lambda node, _: node.op != "Sin")

    graph = optimized(CHAIN + "return a", edit).module.graph
    assert (graph["a"].op, graph["b"].inputs[0].op, graph["c"].inputs[0].op) == ("Neg", "Abs", "Neg")


def test_update_merges_attributes_and_a_new_op_keeps_those_that_it_has():
    graph = parse("""
        x = Placeholder() : f32[1,4,4,1]
        y = MaxPool(x, ksize=[1,2,2,1], strides=[1,2,2,1], padding="VALID", explicit_paddings=[], _note="kept")
    """).graph
    y = graph["y"]
    graph.update(y, attrs={"strides": [1, 1, 1, 1]})
    assert (y.attrs["_note"], y.outputs[0].shape) == ("kept", (1, 3, 3, 1))
    graph.update(y, op="AvgPool", name="z", device="/cpu:0")
    assert (graph["z"], y.device, y.attrs["ksize"]) == (y, "/cpu:0", [1, 2, 2, 1])
    assert "explicit_paddings" not in y.attrs


def test_new_inputs_bring_their_types():
    graph = parse(CHAIN).graph
    one = graph.constant([1, 2])
    graph.update(graph["y"], op="AddN", inputs=[one, one, one])
    assert dict(graph["y"].attrs) == {"N": 3, "T": np.int32}
    assert graph.copy(graph["a"], [one]).outputs[0].dtype == np.int32


def test_a_copy_keeps_what_is_not_given():
    graph = parse('x = Placeholder() : f32[2]\nn = NoOp()\ny = LeakyRelu(x, ^n, alpha=0.5) on "/cpu:0"').graph
    copy = graph.copy(graph["y"])
    assert (copy.name, copy.device, copy.attrs["alpha"], [*copy.controls]) == ("y_1", "/cpu:0", 0.5, [graph["n"]])
    bare = graph.copy(graph["y"], device="", controls=())
    assert (bare.device, [*bare.controls]) == ("", [])


def test_a_control_on_a_value_belongs_to_one_side_of_a_switch():
    def edit(graph):
        graph.set_input(graph["right"], 0, graph.constant(0.0, controls=[graph.value("s:1")]))

    executor = regraft.Executor(optimized(BRANCHES, edit).module)
    assert [executor.run("m", {"x": 3, "p": p}) for p in (False, True)] == [-3, 1]


def test_controls_are_added_moved_and_removed():
    graph = parse(BRANCHES).graph
    first, second = graph.add("NoOp"), graph.add("NoOp")
    graph.add_control(graph["left"], first)
    graph.add_control(second, first)
    graph.move_controls(first, second)
    assert ([*graph["left"].controls], [*second.controls]) == ([second], [first])
    graph.add_control(first, graph.value("s:1"))
    graph.remove_control(first, graph.value("s:0"))
    assert [source.inputs for source in first.controls] == [(graph.value("s:1"),)]
    graph.remove_control(first, graph.value("s:1"))
    assert not first.controls


def test_a_new_constant_joins_the_loop_of_its_reader():
    def edit(graph):
        graph.update(graph["body"], op="Mul", inputs=[graph.value("s:1"), graph.constant(3.0)])

    assert regraft.Executor(optimized(LOOP, edit).module).run("y", {"x": 2}) == 162


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        (lambda g: g.remove(g["a"]), "'b' still needs it"),
        (lambda g: g.remove(g["y"]), "it is preserved"),
        (lambda g: g.add("Matmul", g["y"].inputs), "Did you mean 'MatMul'"),
        (lambda g: g.add("MatMul", g["y"].inputs, attrs={"transposeb": True}), "Did you mean 'transpose_b'"),
        (lambda g: g.update(g["y"], op="MatMul", attrs={"adj_y": True}), "MatMul has no attribute 'adj_y'"),
        (lambda g: Builder(g["y"]).op("Neg", g.value("x"), device="/cpu:0"), "device is no attribute"),
        (lambda g: Builder(g["y"]).like(g["a"], g.value("x"), alpha=1.0), "Neg has no attribute 'alpha'"),
        (lambda g: g.add("Neg", [g["a"]]), "must be values of the same graph"),
        (lambda g: g.add("Neg", g["y"].inputs), r"takes the inputs \(x\), not 2"),
        (lambda g: g.set_input(g["a"], 1, g.value("x")), "none at position 1"),
        (lambda g: g.add_control(g["a"], parse(CHAIN).graph["x"]), "not a node of this graph"),
        (lambda g: g.update(g["a"], name="b", inputs=[g.value("x")]), "Two nodes are named 'b'"),
    ],
)
def test_a_slip_is_an_error_at_that_call_and_changes_nothing(slip, complaint):
    module = parse(CHAIN)
    with pytest.raises(regraft.Error, match=complaint):
        slip(module.graph)
    assert render(module) == render(parse(CHAIN))


def test_nodes_that_need_each_other_go_together():
    graph = parse(LOOP.replace("return y", "return x")).graph
    graph.remove(node for node in graph if node.name != "x")
    assert len(graph) == 1


def test_a_step_is_undone_on_request_and_by_an_exception():
    module = parse(CHAIN)
    graph = module.graph
    with graph.rewrite("outer"):
        graph.update(graph["b"], op="Cos")
        with graph.rewrite("inner") as step:
            graph.update(graph["c"], op="Tan")
            assert step.changed
            step.undo()
    with pytest.raises(ZeroDivisionError), graph.rewrite("failing"):
        graph.update(graph["a"], op="Abs", attrs={"_ratio": graph.constant(1.0).index / 0})
    assert render(module) == render(parse(CHAIN.replace("Exp", "Cos")))


def test_explain_tells_named_steps_and_lone_edits():
    def edit(graph):
        with graph.rewrite("to_cosine"):
            graph.update(graph["b"], op="Tan")
            graph.update(graph["b"], op="Cos")
        graph.update(graph["b"], device="/cpu:0")
        graph.update(graph["b"], op="Abs")

    steps = regraft.explain(optimized(CHAIN, edit), "b").steps
    assert [(step.rule, step.action) for step in steps] == [
        ("to_cosine", "turned it from Exp into Cos"),
        ("edit", "changed its device"),
        ("edit", "turned it from Cos into Abs"),
    ]


def test_a_builder_takes_a_device_and_controls():
    def edit(graph):
        for node in graph.find("Exp"):
            new = Builder(node, device="/cpu:0", controls=[graph["c"]])
            graph.replace(node, new.op("Cos", *node.inputs))

    after = CHAIN.replace("b = Exp(a)", "").replace("y = ", 'b = Cos(a, ^c) on "/cpu:0"\ny = ')
    assert_rewrites(edit, CHAIN, after, run=False)


def test_a_module_pass_is_called_once_and_reaches_every_body():
    seen = []
    source = (
        "def f(a: f32) {\nb = Neg(a)\nreturn b\n}\nx = Placeholder() : f32[]\ny = PartitionedCall(x, f=@f)\nreturn y"
    )
    optimized(source, lambda module: seen.append([len(f.body) for f in module.functions.values()]), scope="module")
    assert seen == [[3]]


def test_a_note_replaces_the_last_one_with_its_key():
    def edit(graph, context):
        context.note("First.", key="a")
        context.note("Second.", key="a")
        context.note("Taken back.", key="b")
        context.note(None, key="b")

    assert optimized(CHAIN, edit).notes == ["Second."]


def test_a_cursor_gives_each_edited_node_once():
    graph = parse(CHAIN).graph
    changes = graph.changes()
    graph.replace_uses(graph.value("a"), graph.value("x"))
    graph.update(graph["b"], op="Cos")
    assert (changes.take(), changes.take()) == ([graph["b"], graph["c"]], [])
