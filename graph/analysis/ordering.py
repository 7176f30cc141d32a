"""Which control edges order real work, and so must stay although they change no value."""

from __future__ import annotations

from functools import cached_property

from ..ir.control_deps import is_transparent
from ..ir.graph import Graph
from ..ir.node import Node
from ..ir.topological import fill_upstream, reachable
from ..ir.work import SHAPE_READERS, earlier_work, is_work

# The ops whose first input is the shape of the random tensor that they make.
_DRAWS = (
    *("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"),
    *(
        f"Stateless{name}{version}"
        for name in ("RandomUniform", "RandomUniformInt", "RandomNormal", "TruncatedNormal")
        for version in ("", "V2")
    ),
)


class Ordering:
    """Tells which edges order real work: the source follows some and the user precedes some, past trivial nodes only.

    Answers are computed on demand, and survive any rewrite that keeps such edges.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._follows: dict[Node, bool] = {}
        self._earlier: dict[Node, list[Node]] = {}  # for the pending nodes that are not pure work themselves

    def follows_work(self, node: Node) -> bool:
        """Whether the node is pure work, or follows some. The order after an effect is kept as a barrier."""
        if node not in self._follows:
            fill_upstream(self._follows, node, self._sources, self._computed)
        return self._follows[node]

    def _sources(self, node: Node) -> list[Node]:
        if not is_transparent(node):
            self._earlier[node] = []
        elif not is_work(node):
            self._earlier[node] = earlier_work(node)
        return self._earlier.get(node, [])

    def _computed(self, node: Node) -> bool:
        return node not in self._earlier or any(map(self._follows.__getitem__, self._earlier.pop(node)))

    def precedes_work(self, node: Node) -> bool:
        return node in self._preceding

    @cached_property
    def _preceding(self) -> dict[Node, None]:
        found: dict[Node, None] = {}

        def unseen_sources(node: Node) -> list[Node]:
            return [source for source in node.sources() if source not in found]

        for node in reversed(list(self._graph)):  # whether most nodes are work then need not be asked
            if node not in found and is_work(node):
                found.update(reachable([node], unseen_sources))
        return found


def random_shapes(graph: Graph) -> dict[Node, None]:
    """The nodes that compute the shapes of large random tensors, back to those that read another tensor's size.

    Such a read is all that delays the draw. Without it every layer's tensor would be drawn when the step starts.
    """
    draws = [node for node in graph.find(*_DRAWS) if is_work(node)]
    return reachable(
        (node.inputs[0].node for node in draws),
        lambda node: (
            [value.node for value in node.inputs]
            if node.pure and node.op not in SHAPE_READERS and not is_work(node)
            else []
        ),
    )
