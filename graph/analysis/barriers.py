"""The barriers behind each node: what a dependency on it means once pure computation is skipped.

A barrier is something that can kill, delay or confine whatever depends on it: an effect, a branch taken, a loop.
A control edge changes no result if its node already has all the barriers of its source.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import chain
from typing import TypeAlias

from ..ir.buffers import REFERENCE_VARIABLES, is_volatile
from ..ir.control_deps import gating_inputs, is_lowered, is_transparent
from ..ir.graph import Graph
from ..ir.node import ENTERS, SWITCHES, TWO_WAY, Node, Value
from ..ir.topological import fill_upstream
from ..registry.op import Effects

BarrierSet: TypeAlias = frozenset[Hashable]
NONE: BarrierSet = frozenset()
MAX_BARRIERS = 16  # past this a node stands for itself, which keeps the analysis linear
_MAX_STEPWISE = 4 * MAX_BARRIERS  # a wider union is made at once, and not remembered
# Any other node runs after all its inputs, and is dead if one is.
_OWN_RULES = (Effects.CONTROL, Effects.CALLS, Effects.UNKNOWN)


class Barriers:
    """Computes barriers on demand. The answers survive any rewrite that keeps each node's barriers."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._of: dict[Node, BarrierSet] = {}
        self._behind: dict[Hashable, tuple[Hashable, ...]] = {}  # the nearest of what a barrier itself depends on
        self._passed: dict[Hashable, list[Node]] = {}  # the nodes among those
        self._nearest: dict[BarrierSet, tuple[tuple[Hashable, ...], list[Node]]] = {}  # both, by the set behind
        self._has_variables = graph.module.has(*REFERENCE_VARIABLES)
        self._volatile: dict[Value, bool] = {}
        self._implied: dict[BarrierSet, BarrierSet] = {}
        self._unions: dict[tuple[BarrierSet, BarrierSet], BarrierSet] = {}

    def of_node(self, node: Node) -> BarrierSet:
        """The barriers of a control edge from the node: none if it is pure, always live and outside any loop."""
        found = self._of.get(node)
        if found is None:
            fill_upstream(self._of, node, self._sources, self._computed)
            return self._of[node]
        return found

    def of_value(self, value: Value) -> BarrierSet:
        """The barriers of a data edge from the value."""
        node = value.node
        found = self.of_node(node)
        if not (value.fed or node.info.may_call or node.op in SWITCHES):
            return found
        if value.fed or self._has_independent_outputs(node, found):
            # Reading the value differs from a control edge on its producer, and from reading a sibling.
            return found and frozenset([value, *self._frame(node)])
        return found | {(node.inputs[1], value.index)} if node.op in TWO_WAY else found

    def of_sources(self, inputs: Iterable[Value], controls: Iterable[Node]) -> BarrierSet:
        return NONE.union(*map(self.of_value, inputs), *map(self.of_node, controls))

    def forget(self, node: Node) -> None:
        """Recompute the node's barriers, after it has lost one that all its consumers have anyway."""
        self._of.pop(node, None)

    def implied(self, barriers: Iterable[Hashable]) -> BarrierSet:
        """These barriers, and some earlier ones that a node must have passed if it has passed these."""
        given = frozenset(barriers)
        found = self._implied.get(given)
        if found is None:
            found = self._implied[given] = given.union(*filter(None, map(self._behind.get, given)))
        return found

    def _sources(self, node: Node) -> list[Node]:
        return node.sources() if node.info.effects not in _OWN_RULES or self._sees_through(node) else []

    def _computed(self, node: Node) -> BarrierSet:
        through = self._sees_through(node)
        if through or node.info.effects not in _OWN_RULES:
            found = self._of_all_sources(node)
            if node.info.may_call and self._outruns_a_source(node, found):
                return frozenset([node, *self._frame(node)])
            if through and len(found) <= MAX_BARRIERS:
                return found
            self._behind[node], self._passed[node] = self._nearest.get(found) or self._find_nearest(found)
        return frozenset([node, *self._frame(node)])

    def _outruns_a_source(self, node: Node, found: BarrierSet) -> bool:
        return is_lowered(node) and not found <= self.of_sources(gating_inputs(node), node.controls)

    def _of_all_sources(self, node: Node) -> BarrierSet:
        found = frozenset(self._frame(node)) if node.op in ENTERS else NONE
        sets = map(self.of_value, node.inputs)
        if node.controls:
            sets = chain(sets, map(self._of.__getitem__, node.controls))
        for more in sets:
            if not found:
                found = more
            elif more is not found and not more <= found:
                if len(found) > _MAX_STEPWISE:
                    return self._latest(found.union(more, *sets))
                pair = found, more
                found = self._unions.get(pair) or self._unions.setdefault(pair, self._latest(found | more))
        return found

    def _latest(self, barriers: BarrierSet) -> BarrierSet:
        """The barriers less the effects that precede others among them: the last of a chain stands for it all."""
        return barriers.difference(*filter(None, map(self._passed.get, barriers)))

    def _find_nearest(self, found: BarrierSet) -> tuple[tuple[Hashable, ...], list[Node]]:
        nearest = sorted(found, key=_place)[:MAX_BARRIERS]
        known = dict.fromkeys(nearest)
        for near in nearest:
            if len(known) < MAX_BARRIERS:
                known.update(dict.fromkeys(self._behind.get(near, ())))
        behind = tuple(known)[:MAX_BARRIERS]
        self._nearest[found] = behind, [barrier for barrier in behind if isinstance(barrier, Node)]
        return self._nearest[found]

    def _frame(self, node: Node) -> list[Hashable]:
        frame = self._graph.frames.of_outputs(node)
        return [frame] if frame else []

    def _has_independent_outputs(self, node: Node, own: BarrierSet) -> bool:
        if node.op in SWITCHES:
            return not self._sees_through(node)
        return bool(node.callees()) and (not node.pure or (is_lowered(node) and node in own))

    def _sees_through(self, node: Node) -> bool:
        if node.info.pure and not (self._has_variables and any(map(self._is_volatile, node.inputs))):
            return True
        if node.op in TWO_WAY:
            return not is_volatile(node.inputs[1])  # a variable may change between one Switch's look and the next
        if node.op in ENTERS:
            return node.attrs["is_constant"]  # any other is there in the first iteration alone
        return (not node.info.pure and is_transparent(node)) or node.op in ("LoopCond", "PlaceholderWithDefault")

    def _is_volatile(self, value: Value) -> bool:
        """A pure node that reads a volatile value is a barrier itself, so the result of any other needs no search."""
        source = value.node
        if source.info.pure and source.op != "_Arg" and source not in self._of.get(source, (source,)):
            return False
        if value not in self._volatile:
            self._volatile[value] = is_volatile(value)
        return self._volatile[value]


def _place(barrier: Hashable) -> tuple[int, str]:
    """A sort key for barriers, since the order of a set differs from run to run."""
    return (-barrier.serial, "") if isinstance(barrier, Node) else (1, repr(barrier))
