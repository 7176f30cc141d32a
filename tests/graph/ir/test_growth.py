"""What keeps large graphs cheap gives the answers that the plain way would."""

import numpy as np
import pytest

from regraft import Error
from regraft.graph.analysis.barriers import Barriers
from regraft.graph.ir.node import WIDE, Node
from regraft.graph.ir.verify import verify
from regraft.graph.metadata.resources import Resources
from support.graphs import parse


def wide_sum():
    graph = parse("x = Placeholder() : f32[2]").graph
    parts = [graph.add("Neg", [graph.value("x")]).outputs[0] for _ in range(WIDE)]
    return graph, parts, graph.add("AddN", [*parts, *parts])


def test_the_inputs_of_a_wide_node_follow_edits_and_their_undoing():
    graph, parts, total = wide_sum()
    random, expected = np.random.default_rng(0), list(total.inputs)
    with graph.rewrite() as step:
        for turn in range(300):
            old, new = (parts[index] for index in random.integers(WIDE, size=2))
            graph.replace_uses(old, new)
            expected = [new if value is old else value for value in expected]
            assert [use.position for use in new.uses] == [at for at, value in enumerate(expected) if value is new]
            if turn % 50 == 0:
                assert total.inputs == tuple(expected)
            if turn == 120:
                expected.reverse()
                graph.update(total, inputs=expected)
        verify(graph.module)
        step.undo()
    assert total.inputs == (*parts, *parts)
    assert [use.position for use in parts[1].uses] == [1, WIDE + 1]


def test_a_wide_node_is_not_copied_for_each_input():
    graph, parts, total = wide_sum()
    stale = total.inputs
    for part in parts:
        graph.replace_uses(part, graph.value("x"))
        assert Node.inputs.__get__(total) is stale
    assert set(total.inputs) == {graph.value("x")}


def test_a_wide_group_keeps_no_partial_unions():
    graph = parse("p = Placeholder() : bool[]").graph
    checks = [graph.add("Assert", [graph.value("p")] * 2) for _ in range(1000)]
    group, barriers = graph.add("NoOp", controls=checks), Barriers(graph)
    assert barriers.of_node(group) == {group}
    assert checks[-1] in barriers.implied([group])
    assert len(barriers._unions) < 100


@pytest.mark.parametrize("ask", [lambda node: Barriers(node.graph).of_node(node), lambda node: node.outputs[0].type])
def test_an_analysis_names_a_cycle(ask):
    graph = parse("x = Placeholder() : f32[2]\na = Neg(x)\nb = Neg(a)\nc = Neg(b)").graph
    graph.set_input(graph["a"], 0, graph.value("b"))
    with pytest.raises(Error, match="cycle"):
        ask(graph["c"])


def test_what_is_known_of_resources_follows_edits():
    module = parse("v = VarHandleOp(dtype=f32, shape=shape[])\nc = Const(1.0)\nr = ReadVariableOp(v, dtype=f32)")
    graph = module.graph
    write = graph.add("AssignVariableOp", [graph.value("v"), graph.value("c")])
    before = Resources(module).usage([graph["r"]])
    assert [resource.name for resource in before.needed] == ["v"]
    module.set("outputs", ("r",))
    assert Resources(module).usage([graph["r"]]) is before
    graph.add_control(graph["r"], write)
    assert not Resources(module).usage([graph["r"]]).needed
