"""Which Enter/Exit loop each node runs in."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from .node import ENTERS, EXITS, MERGES, Node
from .topological import fill_upstream, forward_sources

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
        sources = _first_source(node)
        return self.of_outputs(sources[0]) if sources else ()

    def of_outputs(self, node: Node) -> Frame:
        if not any(map(self._graph.by_op.get, ENTERS)):
            return ()
        if (touched := self._changes.take()) and any(map(self._has_moved, touched)):
            self._entered.clear()
        return self._known(node)

    def _has_moved(self, node: Node) -> bool:
        if not node.alive:
            self._entered.pop(node, None)
        return node in self._entered and self._entered[node] != self._computed(node)

    def _known(self, node: Node) -> Frame:
        if node not in self._entered:
            fill_upstream(self._entered, node, _first_source, self._computed)
        return self._entered[node]

    def _computed(self, node: Node) -> Frame:
        sources = _first_source(node)
        frame = self._known(sources[0]) if sources else ()
        if node.op in ENTERS:
            return (*frame, node.attrs.get("frame_name", ""))
        return frame[:-1] if node.op in EXITS else frame


def _first_source(node: Node) -> list[Node]:
    return [node.inputs[0].node] if node.inputs and node.op not in MERGES else forward_sources(node)[:1]
