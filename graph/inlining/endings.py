"""Decides whether a call of a body with Switch and Merge has ended once its results are computed."""

from __future__ import annotations

from typing import TypeAlias

from .. import Effects, Function, Node, Value
from ..ir.buffers import is_volatile
from ..ir.node import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, SWITCHES, TWO_WAY
from ..ir.topological import reachable, topological

Turns: TypeAlias = frozenset[tuple[Value, int]]  # predicates, each with the port that its Switches take
_CARRIERS = ENTERS | SWITCHES | {"Identity"}


def ends_with_its_results(function: Function) -> bool:
    """Whether no result can be dead, and nothing outside could tell that a node still runs after the results."""
    needed = reachable([*function.arguments, *function.results])
    if not all(node in needed and _stays_inside(node) for node in function.running()):
        return False
    liveness = _Liveness(topological(needed))
    return liveness.loops_go_round() and not any(map(liveness.of_node, function.results))


def _stays_inside(node: Node) -> bool:
    if node.op == "ControlTrigger":  # it would outlive a dead call
        return False
    if not node.effects & (Effects.WRITES | Effects.UNKNOWN) or node.op in ("_Retval", "TensorArrayV3"):
        return True
    return node.op.startswith("TensorArray") and _origin(node.inputs[0]).op == "TensorArrayV3"


def _origin(value: Value) -> Value:
    while value.op in _CARRIERS:
        value = value.inputs[0]
    return value


class _Liveness:
    """For each node, the branch decisions (predicate and port) that are enough to make it live."""

    def __init__(self, order: list[Node]) -> None:
        self._turns: dict[Node, Turns] = {}
        for node in order:
            self._turns[node] = self._computed(node)

    def of_node(self, node: Node) -> Turns:
        return self._turns[node]

    def loops_go_round(self) -> bool:
        """Whether each loop variable gets its next value whenever it had one and the loop goes on."""
        for node in self._turns:
            for merge in node.consumers() if node.op in NEXT_ITERATIONS else ():
                lacking = self._turns[node] - self._turns.get(merge, frozenset())
                if len(lacking) > 1 or any(test.op != "LoopCond" or port != 1 for test, port in lacking):
                    return False
        return True

    def _computed(self, node: Node) -> Turns:
        if node.op in MERGES:
            return _either([self._of_value(value) for value in node.inputs if value.op not in NEXT_ITERATIONS])
        turns = frozenset[tuple[Value, int]]().union(
            *map(self._of_value, node.inputs), *map(self.of_node, node.controls)
        )
        if node.op in EXITS:
            return frozenset((test, port) for test, port in turns if test.op != "LoopCond" or port != 0)
        return turns

    def _of_value(self, value: Value) -> Turns:
        node = value.node
        if node.op not in SWITCHES:
            return self._turns[node]
        test = _origin(node.inputs[1])
        # A variable may change between one Switch's look and the next, so then each output is a test of its own.
        is_shared = node.op in TWO_WAY and not is_volatile(test)
        return self._turns[node] | {(test if is_shared else value, value.index)}


def _either(ways: list[Turns]) -> Turns:
    """The decisions that make a Merge live. A predicate drops out if the two inputs take its opposite sides."""
    match ways:
        case [one, other] if len(forks := [test for test, port in one if (test, 1 - port) in other]) == 1:
            return (one | other) - {(forks[0], 0), (forks[0], 1)}
        case _:
            return min(ways, key=len)
