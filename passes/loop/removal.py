"""Removing nodes together with the control flow that only they needed."""

from collections.abc import Collection, Iterable

from ... import Effects, Graph, Node


def remove_all(graph: Graph, nodes: Collection[Node]) -> None:
    """Remove these nodes, and then whatever only served them."""
    sources = [source for node in nodes for source in node.sources()]
    graph.remove(nodes)
    sweep(graph, sources)


def sweep(graph: Graph, nodes: Iterable[Node]) -> None:
    """Remove unused nodes as `Graph.remove_unused` does, and unused control flow too."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node.alive and is_inert(node) and not (node.control_users or node.is_read or node.preserved):
            graph.remove(node)
            pending += node.sources()


def is_inert(node: Node) -> bool:
    return node.pure or node.effects is Effects.CONTROL
