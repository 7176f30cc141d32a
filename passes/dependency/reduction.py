"""Transitive reduction: dropping a control edge when a longer path implies it."""

from __future__ import annotations

from ...graph import Effects, Graph, Node
from ...graph.node import FRAME_OPS, MERGES
from ...graph.order import topological

# An edge into or out of these says nothing certain about what has run, or about what is live.
_UNCOUNTED = FRAME_OPS | MERGES
_MIN_BATCH = 512


def reduce_transitively(graph: Graph) -> list[Node]:
    """Returns the nodes that lost an edge, at either end."""
    if not any(node.controls and len(node.controls) + len(node.inputs) > 1 for node in graph.nodes.values()):
        return []
    order = topological(graph)
    ancestry, loosened = _Ancestry(order), dict[Node, None]()
    for position, node in enumerate(order):
        if node.op in _UNCOUNTED:
            continue
        if node.row.known and (implied := ancestry.visit(node)):
            for source in implied:
                graph.remove_control(node, source)
            graph.journal.commit("implied_control", node)
            loosened.update(dict.fromkeys([node, *implied]))
        ancestry.finish(node, position)
    return list(loosened)


class _Ancestry:
    """For each node, a bit mask of its ancestors: only those that some later node still waits for.

    Bits are handed out again once their node's last waiter is past. So masks are as wide as the graph, not as long,
    and the work is linear in its length.
    """

    def __init__(self, order: list[Node]) -> None:
        self._position = {node: position for position, node in enumerate(order)}.__getitem__
        self._masks: dict[Node, int] = {}  # strict ancestors; absent when there are none
        self._slots: dict[Node, int] = {}
        self._last_use: dict[Node, int] = {}
        self._free: list[int] = []
        self._limit = _MIN_BATCH

    def visit(self, node: Node) -> list[Node]:
        """Note the node's ancestors. Returns its control inputs that are also ancestors of another input."""
        masks, slots = self._masks, self._slots
        distant = near = 0
        for value in node.inputs:
            source = value.node
            distant |= masks.get(source, 0)
            if source in slots and not value.fed and source.row.effects is not Effects.CALLS:
                near |= 1 << slots[source]
        for source in node.controls:
            distant |= masks.get(source, 0)
            if source in slots:
                near |= 1 << slots[source]
        if (distant or near) and _passes_waits_on(node):
            masks[node] = distant | near
        if not distant & near:
            return []
        return [source for source in node.controls if source in slots and distant >> slots[source] & 1]

    def finish(self, node: Node, position: int) -> None:
        if node.waiters:
            self._slots[node] = self._free.pop() if self._free else len(self._slots)
        elif node not in self._masks:
            return
        consumers = node.consumers() if node.outputs else node.waiters
        self._last_use[node] = max(map(self._position, consumers), default=0)
        if len(self._last_use) > self._limit:
            self._recycle(position)

    def _recycle(self, position: int) -> None:
        self._last_use = {node: last for node, last in self._last_use.items() if last > position}
        retired = [self._slots.pop(node) for node in list(self._slots) if node not in self._last_use]
        self._free = sorted([*self._free, *retired], reverse=True)
        keep = ~sum(1 << slot for slot in retired)
        self._masks = {node: mask & keep for node, mask in self._masks.items() if node in self._last_use}
        self._limit = 2 * len(self._last_use) + _MIN_BATCH


def _passes_waits_on(node: Node) -> bool:
    """A ControlTrigger is live whatever its inputs; a fed node may not run; an inlined call's results wait for less."""
    return node.op != "ControlTrigger" and node.row.effects is not Effects.CALLS and not node.fed
