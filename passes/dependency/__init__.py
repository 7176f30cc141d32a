"""The dependency optimizer: fewer control edges, and no nodes that only pass on a value or a control edge."""

from ... import Context, Graph, Node, Pass
from .constants import delay_constants
from .grouping import group_cross_device_edges
from .reduction import Reducer
from .simplify import simplify, why_it_stays


def dependency(graph: Graph) -> None:
    """Drop needless control edges, and bypass NoOp and Identity nodes."""
    simplify(graph, graph)
    # Fewer edges make more bypasses pay, and a bypass can add an edge that a longer path implies.
    reducer = Reducer(graph)
    loosened = reducer.everywhere()
    while loosened:
        changes = graph.changes()
        simplify(graph, loosened)
        loosened = reducer.into(changes.take())
    delay_constants(graph)
    group_cross_device_edges(graph)


def obstacle(node: Node, _context: Context) -> str | None:
    return why_it_stays(node)


PASSES = [Pass(dependency, after=["pruning", "constfold", "common_subgraph_elimination"], obstacle=obstacle)]
