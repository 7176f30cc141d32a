"""Liveness: which nodes die with a branch, and which effects a node's place in the graph keeps running."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from itertools import filterfalse

from ..ir.control_deps import Dependency
from ..ir.function import has_lasting_effects
from ..ir.graph import Graph
from ..ir.node import FRAME_OPS, MERGES, NEXT_ITERATIONS, SWITCHES, Node, Value
from ..ir.topological import reachable, topological


class Dead:
    """The nodes that are never live, given that some values never are. The walk goes no further than `last`."""

    def __init__(self, values: Iterable[Value], last: Collection[Node] = ()) -> None:
        self._values = dict.fromkeys(values)
        readers = [reader for value in self._values for reader in value.readers]
        # All start dead and are revived on evidence, so that a loop cannot keep itself alive.
        self.nodes = reachable(readers, lambda node: () if node in last else node.consumers())
        pending = list(reversed(self.nodes))
        while pending:
            node = pending.pop()
            if node in self.nodes and self._may_run(node):
                del self.nodes[node]
                pending += node.consumers()

    def has(self, value: Value) -> bool:
        return not value.fed and (value in self._values or value.node in self.nodes)

    def _may_run(self, node: Node) -> bool:
        if node.op in MERGES:
            return not all(map(self.has, node.inputs))
        if node.op == "ControlTrigger":
            return True
        return not any(map(self.has, node.inputs)) and not any(source in self.nodes for source in node.controls)


class EffectsBehind:
    """The effects that run because a value is asked for, as a set of bits.

    Asking for a value runs all that leads to it, even by way of a dead branch. So cutting a branch off can lose one.
    """

    def __init__(self, graph: Graph, dead: Collection[Node], cut: Callable[[Value], bool] | None = None) -> None:
        """`cut` tells which values to treat as unread. The bits mean the same either way."""
        self._cut = cut
        impure = [node for op, nodes in graph.by_op.items() if not graph.module.op_info(op).pure for node in nodes]
        lasting = [node for node in impure if has_lasting_effects(node) and node not in dead]
        # A fed value stands for itself: what is behind it runs only when it is not fed after all.
        fed = [value for name in graph.preserved for value in graph[name].outputs if value.fed]
        self._items: list[Dependency] = [*lasting, *fed]
        self._places = {item: place for place, item in enumerate(self._items)}
        self._behind: dict[Node, int] = {}
        order = topological(graph) if lasting else []
        while self._spread(order) and graph.has(*NEXT_ITERATIONS):
            pass

    def of_node(self, node: Node) -> int:
        return self._behind.get(node, 0)

    def of_values(self, values: Iterable[Value]) -> int:
        bits = 0
        for value in values:
            behind = self.of_node(value.node)
            bits |= 1 << self._places[value] if behind and value in self._places else behind
        return bits

    def listed(self, bits: int) -> list[Dependency]:
        return [item for place, item in enumerate(self._items[: bits.bit_length()]) if bits >> place & 1]

    def _spread(self, order: list[Node]) -> bool:
        changed = False
        for node in order:
            inputs = filterfalse(self._cut, node.inputs) if self._cut else node.inputs
            bits = self.of_values(inputs) | (1 << self._places[node] if node in self._places else 0)
            for source in node.controls:
                bits |= self.of_node(source)
            if bits != self.of_node(node):
                self._behind[node] = bits
                changed = True
        return changed


def live_together(value: Value, nodes: Collection[Node]) -> bool:
    """Whether the nodes are sure to be live whenever the value is."""

    def needs(node: Node) -> list[Node]:
        if node.op in MERGES or node.op in FRAME_OPS or node.op == "ControlTrigger":
            return []
        return [*(source.node for source in node.inputs if not source.fed), *node.controls]

    if not nodes:
        return True
    sure = reachable([] if value.fed else [value.node], needs)
    ports = {value, *(source for node in sure if needs(node) for source in node.inputs)}
    doubtful = [
        node for node in reachable(nodes, lambda node: () if node in sure else node.sources()) if node not in sure
    ]
    return all(source in ports or source.node.op not in SWITCHES for node in doubtful for source in node.inputs)
