"""Which Enter/Exit loop each node runs in."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from .node import ENTERS, EXITS, Node
from .topological import forward_sources, topological

if TYPE_CHECKING:
    from .graph import Graph

Frame: TypeAlias = tuple[str, ...]  # the names of the enclosing loops, outermost first


class Frames:
    """Worked out on demand and remembered. Whoever moves a node to another frame calls `clear`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._entered: dict[Node, Frame] = {}

    def clear(self) -> None:
        self._entered.clear()

    def of_inputs(self, node: Node) -> Frame:
        sources = forward_sources(node)
        return self.of_outputs(sources[0]) if sources else ()

    def of_outputs(self, node: Node) -> Frame:
        if node not in self._entered:
            if not self._graph.has(*ENTERS):
                return ()
            for step in topological([node], self._first_unknown_source):
                frame = self.of_inputs(step)
                if step.op in ENTERS:
                    frame = (*frame, step.attrs.get("frame_name", ""))
                self._entered[step] = frame[:-1] if step.op in EXITS else frame
        return self._entered[node]

    def _first_unknown_source(self, node: Node) -> list[Node]:
        return [source for source in forward_sources(node)[:1] if source not in self._entered]
