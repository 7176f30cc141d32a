"""Which Enter/Exit loop each node runs in."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from .node import ENTERS, EXITS, Node
from .topological import forward_sources, topological

if TYPE_CHECKING:
    from .graph import Graph

Frame: TypeAlias = tuple[str, ...]  # the names of the enclosing loops, outermost first


class Frames:
    """Finds frames on demand, and remembers them until an edit moves a node to another."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._entered: dict[Node, Frame] = {}
        self._changes = graph.changes()

    def of_inputs(self, node: Node) -> Frame:
        sources = forward_sources(node)
        return self.of_outputs(sources[0]) if sources else ()

    def of_outputs(self, node: Node) -> Frame:
        if not any(map(self._graph.by_op.get, ENTERS)):
            return ()
        if any(map(self._has_moved, self._changes.take())):
            self._entered.clear()
        return self._known(node)

    def _has_moved(self, node: Node) -> bool:
        if not node.alive:
            self._entered.pop(node, None)
        return node in self._entered and self._entered[node] != self._computed(node)

    def _known(self, node: Node) -> Frame:
        if node not in self._entered:
            for step in topological([node], self._first_unknown_source):
                self._entered[step] = self._computed(step)
        return self._entered[node]

    def _computed(self, node: Node) -> Frame:
        sources = forward_sources(node)
        frame = self._known(sources[0]) if sources else ()
        if node.op in ENTERS:
            return (*frame, node.attrs.get("frame_name", ""))
        return frame[:-1] if node.op in EXITS else frame

    def _first_unknown_source(self, node: Node) -> list[Node]:
        return [source for source in forward_sources(node)[:1] if source not in self._entered]
