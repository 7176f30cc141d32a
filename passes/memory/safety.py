"""Which control edges change nothing but the order in which nodes run."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ... import Effects, Graph, Node, Value
from ...analysis import SWITCHES, topological

MAX_CONDITIONS = 16  # past this a node stands for itself, which keeps the analysis linear
# A node with no other effects is live exactly when its inputs are, never blocks, and changes nothing that is shared.
_PLAIN = Effects.INPUT | Effects.HANDLE | Effects.READS | Effects.RANDOM


class _Branch(NamedTuple):
    predicate: Value
    port: int


class Safety:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        order = topological(graph)
        self._conditions: dict[Node, frozenset[Hashable]] = {}
        for node in order:
            self._conditions[node] = self._conditions_of(node)
        # As bits, the preserved nodes that need each node: whatever is fed, and when nothing optional is.
        roots = [node for node in order if node.preserved and node.sources()]
        self._surely = {node: 1 << bit for bit, node in enumerate(roots)}
        self._possibly = dict(self._surely)
        for node in reversed(order):
            for source in node.sources():
                if not node.fed and not source.fed:
                    self._surely[source] = self._surely.get(source, 0) | self._surely.get(node, 0)
        self._spread_possible_needs(order)

    def may_wait(self, node: Node, source: Node) -> bool:
        """Whether `source` runs, and is live, whenever `node` does and is. It must not depend on `node`."""
        if node.preserved or node.device != source.device or not (_is_plain(node) and _is_plain(source)):
            return False
        if self._possibly.get(node, 0) & ~self._surely.get(source, 0):
            return False
        own, theirs = self._conditions[node], self._conditions[source]
        if not theirs <= own or any(isinstance(condition, _Branch) for condition in own - theirs):
            return False
        return not self._graph.frames.of_outputs(node) and not self._graph.frames.of_outputs(source)

    def _spread_possible_needs(self, order: list[Node]) -> None:
        """A loop's back edge leads against the order, so a node may be visited again."""
        needs, pending = self._possibly, dict.fromkeys(order)
        while pending:
            node, _ = pending.popitem()
            for source in node.sources():
                if needs.get(node, 0) & ~needs.get(source, 0):
                    needs[source] = needs.get(source, 0) | needs[node]
                    pending[source] = None

    def _conditions_of(self, node: Node) -> frozenset[Hashable]:
        """The branches taken, and the nodes that may be dead or block, that it cannot run without."""
        if not _is_plain(node) and node.op not in SWITCHES:
            return frozenset([node])
        found = frozenset[Hashable]().union(
            *map(self._conditions_of_value, node.inputs), *(self._conditions[source] for source in node.controls)
        )
        return found if len(found) <= MAX_CONDITIONS else frozenset([node])

    def _conditions_of_value(self, value: Value) -> frozenset[Hashable]:
        node = value.node
        found = self._conditions[node]
        if node.op in SWITCHES and not value.fed:
            return found | {_Branch(node.inputs[1], value.index)}
        # A fed value is there without its producer, and an unknown op may kill one output and not another.
        return found if _is_plain(node) else frozenset([value])


def _is_plain(node: Node) -> bool:
    return not node.info.effects & ~_PLAIN and not (node.fed and node.sources())
