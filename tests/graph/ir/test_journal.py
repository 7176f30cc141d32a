import pytest

from regraft import Builder
from regraft.graph import text
from regraft.graph.errors import GraphError
from regraft.graph.ir.verify import verify
from support.graphs import parse

GRAPH = """
    x = Placeholder() : f32[2]
    c = Assert(true, x)
    a = Neg(x, ^c)
    b = Mul(a, a)
    y = Abs(b)
    return y
"""


def edit(graph):
    graph.replace(graph["b"], Builder(graph["b"]).op("Square", graph.value("a")))
    graph.update(graph["a"], op="Exp", inputs=graph["a"].inputs)
    graph.update(graph["x"], name="input", device="/cpu:0")
    graph.remove_control(graph["a"], graph["c"])
    graph.discard(graph["c"])
    graph.module.set("producer", 7)
    graph.journal.commit()


def canonical(module):
    return text.render(module, canonical=True), module.producer


def test_rollback_undoes_every_kind_of_edit():
    module = parse(GRAPH)
    before = canonical(module)
    edit(module.graph)
    assert canonical(module) != before
    module.journal.rollback(0)
    verify(module)
    assert canonical(module) == before
    assert module.journal.rewrites == []
    assert module.graph.find("Square", "Exp") == []


def test_seek_goes_back_and_forth():
    module = parse(GRAPH)
    before = canonical(module)
    edit(module.graph)
    end, after = module.journal.position, canonical(module)
    for _ in range(2):
        module.journal.seek(0)
        assert canonical(module) == before
        module.journal.seek(end)
        assert canonical(module) == after


def test_a_rewrite_is_credited_to_its_pass_rule_and_node():
    graph = parse(GRAPH).graph
    graph.journal.pass_name, graph.journal.rule = "mine", "square"
    graph.replace(graph["b"], graph.value("a"))
    [rewrite] = graph.journal.rewrites
    assert rewrite[:5] == ("mine", "square", "", "b", "a")


def test_a_graph_converts_to_networkx():
    copy = parse(GRAPH).graph.to_networkx()
    assert copy.nodes["b"]["op"] == "Mul"
    assert [edge["position"] for edge in copy["a"]["b"].values()] == [0, 1]
    assert copy["c"]["a"][0]["port"] == -1


def test_a_copy_is_independent():
    module = parse(GRAPH)
    before, twin = canonical(module), module.copy()
    edit(twin.graph)
    assert canonical(module) == before


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda g: g.discard(g["a"]), "input 'a' is not in the graph"),
        (lambda g: g.discard(g["c"]), "control input 'c' is not in the graph"),
        (lambda g: g.discard(g["y"]), "'y' must be preserved"),
        (lambda g: g.set_input(g["a"], 0, g.value("b")), "cycle"),
        (lambda g: g.set_input(g["b"], 0, g["c"].inputs[0]), "is bool, not float32"),
        (lambda g: g.set_inputs(g["b"], [g.value("a")]), "has 1 input"),
        (lambda g: g.redefine(g["b"], attrs=g["b"].attrs.without("T")), "'T' is missing"),
    ],
)
def test_the_verifier_names_the_fault(damage, complaint):
    module = parse(GRAPH)
    damage(module.graph)
    with pytest.raises(GraphError, match=complaint):
        verify(module)


def test_the_verifier_refuses_inputs_from_two_frames():
    module = parse('x = Placeholder() : f32[]\ne = Enter(x, frame_name="loop")\ny = Mul(e, 2.0)')
    with pytest.raises(GraphError, match="'y' is invalid: its inputs come from different loops"):
        verify(module)
