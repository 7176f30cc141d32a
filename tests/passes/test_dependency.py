import json
import random
from pathlib import Path

import networkx as nx
import pytest

import regraft
from regraft.testing import assert_rewrites
from support.graphs import graph_def, parse

CASES = Path(__file__).parents[2] / "fixtures" / "dependency"
ALONE = regraft.Config(only="dependency", fail_on_optimizer_errors=True)
HEAD = "x = Placeholder() : f32[2]\nc = Assert(true, x)\n"


@pytest.mark.parametrize(("name", "want"), json.loads((CASES / "expected.json").read_text()).items())
def test_reference_case(name, want):
    module = regraft.load(CASES / want["graph"])
    result = regraft.optimize(module, want["fetches"], keep_all=want["fetches"] is None, config=ALONE)
    nodes = {node.name: node for node in graph_def(result.module).node}

    def spelled(inputs):
        return [name for name in inputs if name[0] != "^"], sorted(name for name in inputs if name[0] == "^")

    assert {name: nodes[name].op for name in want["ops"]} == want["ops"]
    assert {name: spelled(nodes[name].input) for name in want["inputs"]} == {
        n: spelled(i) for n, i in want["inputs"].items()
    }
    assert not nodes.keys() & set(want["absent"])
    assert len(nodes) <= want["max_nodes"]
    assert sum(len(spelled(node.input)[1]) for node in nodes.values()) <= want["max_control_edges"]


def test_a_merge_keeps_a_control_input_on_its_own_source():
    branch = "x = Placeholder() : f32[2]\np = Placeholder() : bool[]\ns = Switch(x, p)\n"
    assert_rewrites("dependency", branch + "a = Neg(s)\nb = Abs(s:1)\ny = Merge(a, b, ^a)\nreturn y")


def test_a_control_input_on_a_fed_node_stays():
    assert_rewrites("dependency", HEAD + "a = Neg(x, ^c)\ny = Abs(a, ^a)\nfeed a\nreturn y")


def test_no_path_leads_through_a_fed_node_or_a_control_trigger():
    assert_rewrites("dependency", HEAD + "a = Neg(x, ^c)\ny = Abs(a, ^c)\nfeed a\nreturn y")
    assert_rewrites("dependency", HEAD + "t = ControlTrigger(^c)\ny = Abs(x, ^t, ^c)\nreturn y")


def test_waiting_for_a_fed_value_does_not_run_its_producer():
    head = HEAD + "a = Neg(x, ^c)\n"
    assert_rewrites(
        "dependency",
        head + "unread = Abs(a)\ny = Exp(x, ^unread)\nfeed a\nreturn y",
        head + "anchor = Identity(a)\ny = Exp(x, ^anchor)\nfeed a\nreturn y",
    )


def test_an_identity_n_is_bypassed_only_if_its_other_inputs_make_no_difference():
    tail = "both = IdentityN(x, z)\ny = Neg(both)\nreturn y, z"
    assert_rewrites("dependency", HEAD + "z = Abs(x)\n" + tail, HEAD + "z = Abs(x)\ny = Neg(x)\nreturn y, z")
    assert_rewrites("dependency", HEAD + "z = Abs(x, ^c)\n" + tail)


def test_an_unread_variable_read_goes():
    head = 'x = Placeholder() : f32[2]\nv = VarHandleOp(shared_name="v") : f32[2]\nw = AssignVariableOp(v, x)\n'
    assert_rewrites(
        "dependency",
        head + "r = ReadVariableOp(v, ^w, dtype=f32)\ny = Neg(x, ^r)\nreturn y",
        head + "y = Neg(x, ^w)\nreturn y",
    )


def test_edges_from_another_host_are_grouped():
    head = 'a = Placeholder() : f32[] on "/job:ps/cpu:0"\nb = Placeholder() : f32[] on "/job:ps/cpu:1"\n'
    assert_rewrites(
        "dependency",
        head + 'y = NoOp(^a, ^b) on "/job:worker/cpu:0"\nreturn ^y',
        head + 'group = NoOp(^a, ^b) on "/job:ps"\ny = NoOp(^group) on "/job:worker/cpu:0"\nreturn ^y',
    )


@pytest.mark.parametrize("reach", [5, 60, 2000])
def test_reduction_is_exact_on_graphs_long_enough_to_reuse_its_bits(reach):
    rng, expected = random.Random(reach), nx.DiGraph()
    lines = ["n0 = ControlTrigger()", "ok = Const(true)"]
    for index in range(1, 1500):
        sources = {f"n{rng.randrange(max(0, index - reach), index)}" for _ in range(3)}
        expected.add_edges_from((source, f"n{index}") for source in sources)
        lines.append(f"n{index} = Assert(ok, ok, {', '.join(f'^{source}' for source in sorted(sources))})")
    graph = regraft.optimize(parse("\n".join(lines)), config=ALONE).module.graph
    edges = {(source.name, node.name) for node in graph for source in node.controls}
    assert edges == set(nx.transitive_reduction(expected).edges)
