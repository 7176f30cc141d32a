"""What waiting for a node comes down to, once pure computation is looked through.

A barrier is something that can kill, delay or confine whatever depends on it: an effect, a branch taken, a loop.
Waiting for a node adds nothing to a wait that already has all its barriers.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeAlias

from ..graph import Graph
from ..node import ENTERS, Node, Value
from ..order import topological
from ..waits import is_transparent

BarrierSet: TypeAlias = frozenset[Hashable]
NONE: BarrierSet = frozenset()
MAX_BARRIERS = 16  # past this a node stands for itself, which keeps the analysis linear
_SWITCHES = ("Switch", "RefSwitch")


class Barriers:
    """Worked out on demand. The answers survive any rewrite that keeps what nodes wait for."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._of: dict[Node, BarrierSet] = {}

    def of_node(self, node: Node) -> BarrierSet:
        """Of a control edge from it. Empty if it is pure, always live and outside any loop."""
        if node not in self._of:
            for step in topological([node], self._unknown_sources):
                self._of[step] = self._computed(step)
        return self._of[node]

    def of_value(self, value: Value) -> BarrierSet:
        """Of a data edge from it."""
        node = value.node
        found = self.of_node(node)
        if value.fed or (node.callees() and not node.pure) or node.op == "_SwitchN":
            # Reading it is not the same as waiting for its producer, nor as reading a sibling.
            return found and frozenset([value, *self._frame(node)])
        return found | {(node.inputs[1], value.index)} if node.op in _SWITCHES else found

    def forget(self, node: Node) -> None:
        """After it has stopped waiting for something that all its consumers wait for anyway."""
        self._of.pop(node, None)

    def _unknown_sources(self, node: Node) -> list[Node]:
        return [source for source in node.sources() if source not in self._of] if _sees_through(node) else []

    def _computed(self, node: Node) -> BarrierSet:
        if not _sees_through(node):
            return frozenset([node, *self._frame(node)])
        found = frozenset(self._frame(node)) if node.op in ENTERS else NONE
        for more in (*map(self.of_value, node.inputs), *map(self._of.__getitem__, node.controls)):
            if not more <= found:
                found = found | more if found else more
        return found if len(found) <= MAX_BARRIERS else frozenset([node, *self._frame(node)])

    def _frame(self, node: Node) -> list[Hashable]:
        frame = self._graph.frames.of_outputs(node)
        return [frame] if frame else []


def _sees_through(node: Node) -> bool:
    if node.op in ENTERS:
        return node.attrs["is_constant"]  # any other is there in the first iteration alone
    return is_transparent(node) or node.op in (*_SWITCHES, "LoopCond", "PlaceholderWithDefault")
