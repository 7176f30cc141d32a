"""The barriers behind each node: what a dependency on it means once pure computation is skipped.

A barrier is something that can kill, delay or confine whatever depends on it: an effect, a branch taken, a loop.
A control edge changes no result if its node already has all the barriers of its source.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import islice
from typing import TypeAlias

from ..ir.buffers import is_volatile
from ..ir.control_deps import gating_inputs, is_lowered, is_transparent
from ..ir.graph import Graph
from ..ir.node import ENTERS, SWITCHES, TWO_WAY, Node, Value
from ..ir.topological import topological
from ..registry.op import Effects

BarrierSet: TypeAlias = frozenset[Hashable]
NONE: BarrierSet = frozenset()
MAX_BARRIERS = 16  # past this a node stands for itself, which keeps the analysis linear


class Barriers:
    """Computes barriers on demand. The answers survive any rewrite that keeps each node's barriers."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._of: dict[Node, BarrierSet] = {}
        self._behind: dict[Hashable, tuple[Hashable, ...]] = {}  # the nearest of what a barrier itself depends on
        self._unions: dict[tuple[BarrierSet, BarrierSet], BarrierSet] = {}

    def of_node(self, node: Node) -> BarrierSet:
        """The barriers of a control edge from the node: none if it is pure, always live and outside any loop."""
        if node not in self._of:
            for step in topological([node], self._unknown_sources):
                self._of[step] = self._computed(step)
        return self._of[node]

    def of_value(self, value: Value) -> BarrierSet:
        """The barriers of a data edge from the value."""
        node = value.node
        found = self.of_node(node)
        if value.fed or _has_independent_outputs(node, found):
            # Reading the value differs from a control edge on its producer, and from reading a sibling.
            return found and frozenset([value, *self._frame(node)])
        return found | {(node.inputs[1], value.index)} if node.op in TWO_WAY else found

    def of_sources(self, inputs: Iterable[Value], controls: Iterable[Node]) -> BarrierSet:
        return NONE.union(*map(self.of_value, inputs), *map(self.of_node, controls))

    def forget(self, node: Node) -> None:
        """Recompute the node's barriers, after it has lost one that all its consumers have anyway."""
        self._of.pop(node, None)

    def implied(self, barriers: Iterable[Hashable]) -> set[Hashable]:
        """These barriers, and some that have been passed by the time that these are."""
        found = set(barriers)
        return found.union(*[self._behind[barrier] for barrier in found if barrier in self._behind])

    def _unknown_sources(self, node: Node) -> list[Node]:
        wanted = _needs_all_inputs(node) or _sees_through(node)
        return [source for source in node.sources() if source not in self._of] if wanted else []

    def _computed(self, node: Node) -> BarrierSet:
        through = _sees_through(node)
        found = frozenset(self._frame(node)) if node.op in ENTERS else NONE
        if through or _needs_all_inputs(node):
            for more in (*map(self.of_value, node.inputs), *map(self._of.__getitem__, node.controls)):
                if more is not found and not more <= found:
                    found = self._union(found, more) if found else more
            if is_lowered(node) and not found <= self.of_sources(gating_inputs(node), node.controls):
                return frozenset([node, *self._frame(node)])
            if through and len(found) <= MAX_BARRIERS:
                return found
            nearest = sorted(found, key=_place)
            earlier = (barrier for near in nearest for barrier in self._behind.get(near, ()))
            self._behind[node] = tuple(islice(dict.fromkeys([*nearest, *earlier]), MAX_BARRIERS))
        return frozenset([node, *self._frame(node)])

    def _union(self, a: BarrierSet, b: BarrierSet) -> BarrierSet:
        """The union, less the effects that precede others in it: a chain of effects is known by its last."""
        if (a, b) not in self._unions:
            passed = {item for barrier in a | b for item in self._behind.get(barrier, ()) if isinstance(item, Node)}
            self._unions[a, b] = (a | b) - passed
        return self._unions[a, b]

    def _frame(self, node: Node) -> list[Hashable]:
        frame = self._graph.frames.of_outputs(node)
        return [frame] if frame else []


def _has_independent_outputs(node: Node, own: BarrierSet) -> bool:
    if node.op in SWITCHES:
        return not _sees_through(node)
    return bool(node.callees()) and (not node.pure or (is_lowered(node) and node in own))


def _sees_through(node: Node) -> bool:
    if node.op in TWO_WAY:
        return not is_volatile(node.inputs[1])  # a variable may change between one Switch's look and the next
    if node.op in ENTERS:
        return node.attrs["is_constant"]  # any other is there in the first iteration alone
    return is_transparent(node) or node.op in ("LoopCond", "PlaceholderWithDefault")


def _needs_all_inputs(node: Node) -> bool:
    """Whether the node runs after all its inputs, and is dead if one is."""
    return node.info.effects not in (Effects.CONTROL, Effects.CALLS, Effects.UNKNOWN)


def _place(barrier: Hashable) -> tuple[int, str]:
    """An order that is the same on every run, as that of a set is not."""
    return (-barrier.serial, "") if isinstance(barrier, Node) else (1, repr(barrier))
