"""Which way a Switch goes, where that can be told."""

from __future__ import annotations

from typing import TypeAlias

from ... import Graph, Node, Value
from ...analysis import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, TWO_WAY, is_volatile, topological

MAX_FACTS = 32  # per node, which keeps the analysis linear
Fact: TypeAlias = tuple[Value, bool]  # a predicate, and what it is
Facts: TypeAlias = frozenset[Fact]
_NONE: Facts = frozenset()
_FORGETFUL = EXITS | NEXT_ITERATIONS | {"ControlTrigger"}  # past these an iteration's facts, or all, cease to be true
_PASSING = frozenset({"Identity", "LogicalNot", *TWO_WAY, *ENTERS})


def decided_switches(graph: Graph) -> dict[Node, int]:
    """The port taken by each Switch whose predicate is constant, or is decided by a branch that it is in."""
    switches = [node for node in graph.find(*TWO_WAY) if node.inputs[1].op != "LoopCond"]
    if not switches:
        return {}
    branches = _Branches(switches)
    taken: dict[Node, int] = {}
    for node in switches:
        truth = _constant(node.inputs[1])
        truth = branches.decided(node) if truth is None else truth
        if truth is not None:
            taken[node] = int(truth)
    return taken


def _constant(predicate: Value) -> bool | None:
    array = predicate.type.constant
    return None if array is None or array.shape else bool(array)


def _origin(predicate: Value) -> Fact | None:
    """The fact that a true predicate implies about the value that it comes from."""
    truth = True
    while predicate.op in _PASSING:
        truth ^= predicate.op == "LogicalNot"
        predicate = predicate.inputs[0]
    # A variable may change between one Switch's look and the next.
    return None if is_volatile(predicate) else (predicate, truth)


class _Branches:
    """The facts that must be true for each node to be live."""

    def __init__(self, switches: list[Node]) -> None:
        origins = {predicate: _origin(predicate) for predicate in {node.inputs[1] for node in switches}}
        self._tests = {node: origins[node.inputs[1]] for node in switches}
        self._facts: dict[Node, Facts] = {}
        for node in topological(switches):
            self._facts[node] = self._needed_by(node)

    def decided(self, switch: Node) -> bool | None:
        if test := self._tests[switch]:
            for port in (True, False):
                if _on_port(test, port) in self._facts[switch]:
                    return port
        return None

    def _needed_by(self, node: Node) -> Facts:
        if node.op in _FORGETFUL:
            return _NONE
        if node.op in MERGES:
            return frozenset[Fact].intersection(*map(self._of_value, node.inputs))
        found = _NONE
        for more in (*map(self._of_value, node.inputs), *map(self._facts.__getitem__, node.controls)):
            if not more <= found and len(found) + len(more) <= MAX_FACTS:
                found = found | more if found else more
        return found

    def _of_value(self, value: Value) -> Facts:
        if value.fed:
            return _NONE
        facts, test = self._facts.get(value.node, _NONE), self._tests.get(value.node)
        return facts | {_on_port(test, bool(value.index))} if test else facts


def _on_port(test: Fact, port: bool) -> Fact:
    predicate, truth = test
    return predicate, truth == port
