"""Transitive reduction: dropping a control edge when a longer path implies it."""

from __future__ import annotations

from collections.abc import Iterable

from ... import Effects, Graph, Node, Value
from ...analysis import FRAME_OPS, MERGES, gating_inputs

# An edge into or out of these says nothing certain about what has run, or about what is live.
_UNCOUNTED = FRAME_OPS | MERGES
_MIN_BATCH = 512


class Reducer:
    """Drops implied control edges. Both methods return the nodes that lost an edge, at either end."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._position: dict[Node, int] = {}  # bypassing a node leaves the others in order

    def everywhere(self) -> list[Node]:
        if not any(map(_may_have_implied_edge, self._graph)):
            return []
        self._position = {node: position for position, node in enumerate(self._graph.order())}
        ancestry, loosened = _Ancestry(self._position), dict[Node, None]()
        for node, position in self._position.items():
            if node.op not in _UNCOUNTED:
                if node.info.known and (implied := ancestry.visit(node)):
                    _drop(node, implied, loosened)
                ancestry.finish(node, position)
        return list(loosened)

    def into(self, nodes: Iterable[Node]) -> list[Node]:
        """Search back from just these nodes, unless that proves to be more work than a sweep of the whole graph."""
        position, loosened, budget = self._position, dict[Node, None](), 2 * len(self._graph)
        for node in nodes:
            if not node.alive or not _may_have_implied_edge(node) or node.op in _UNCOUNTED or not node.info.known:
                continue
            floor = min(position.get(source, 0) for source in node.controls)
            sources = [*(value.node for value in gating_inputs(node)), *node.controls]
            pending, distant = [source for source in sources if _is_transitive(source)], set[Node]()
            while pending:
                for source in _counted_sources(pending.pop()):
                    if source not in distant and position.get(source, floor) >= floor:
                        distant.add(source)
                        pending += [source] if _is_transitive(source) else []
            budget -= len(distant)
            if implied := [source for source in node.controls if source in distant]:
                _drop(node, implied, loosened)
            if budget < 0:
                return [*loosened, *self.everywhere()]
        return list(loosened)


def _may_have_implied_edge(node: Node) -> bool:
    return bool(node.controls) and len(node.controls) + len(node.inputs) > 1


def _drop(node: Node, implied: list[Node], loosened: dict[Node, None]) -> None:
    with node.graph.rewrite("implied_control", node):
        for source in implied:
            node.graph.remove_control(node, source)
    loosened.update(dict.fromkeys([node, *implied]))


def _counted_sources(node: Node) -> list[Node]:
    sources = [*(value.node for value in node.inputs if _follows_producer(value)), *node.controls]
    return [source for source in sources if source.op not in _UNCOUNTED]


def _follows_producer(value: Value) -> bool:
    return not value.fed and value.node.info.effects is not Effects.CALLS


class _Ancestry:
    """For each node, a bit mask of its ancestors: only those that are a control input of some later node.

    Bits are reused once their node's last control user is past. So masks are as wide as the graph, not as long,
    and the work is linear in its length.
    """

    def __init__(self, position: dict[Node, int]) -> None:
        self._position = position.__getitem__
        self._masks: dict[Node, int] = {}  # strict ancestors; absent when there are none
        self._slots: dict[Node, int] = {}
        self._last_use: dict[Node, int] = {}
        self._free: list[int] = []
        self._limit = _MIN_BATCH

    def visit(self, node: Node) -> list[Node]:
        """Note the node's ancestors. Returns its control inputs that are also ancestors of another input."""
        masks, slots = self._masks, self._slots
        distant = near = 0
        for value in gating_inputs(node):
            source = value.node
            distant |= masks.get(source, 0)
            if source in slots and _follows_producer(value):
                near |= 1 << slots[source]
        for source in node.controls:
            distant |= masks.get(source, 0)
            if source in slots:
                near |= 1 << slots[source]
        if (distant or near) and _is_transitive(node):
            masks[node] = distant | near
        if not distant & near:
            return []
        return [source for source in node.controls if source in slots and distant >> slots[source] & 1]

    def finish(self, node: Node, position: int) -> None:
        if node.control_users:
            self._slots[node] = self._free.pop() if self._free else len(self._slots)
        elif node not in self._masks:
            return
        consumers = node.consumers() if node.outputs else node.control_users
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


def _is_transitive(node: Node) -> bool:
    """Whether depending on the node implies depending on its sources.

    A ControlTrigger is live whatever its inputs, a fed node may not run, and an inlined call's results may need less.
    """
    opaque = node.op in _UNCOUNTED or node.op == "ControlTrigger" or node.info.effects is Effects.CALLS
    return not opaque and node.info.known and not (node.outputs and node.fed)
