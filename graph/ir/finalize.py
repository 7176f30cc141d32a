"""The last step of a rewrite: what makes the result load, and the same on every run."""

from __future__ import annotations

from operator import attrgetter

from .graph import Graph
from .module import Module
from .node import COLOCATION, Node
from .verify import verify_nodes, verify_structure


def finalize(module: Module) -> None:
    """Drop colocations with nodes that are gone, verify the module, and sort its nodes topologically."""
    with module.graph.rewrite("finalize"):
        for graph in module.graphs():
            for node in graph:
                if "_class" in node.attrs.stored:
                    _repair_colocation(graph, node)
                if len(node.controls) > 1:
                    node.controls = {
                        source: node.controls[source] for source in sorted(node.controls, key=attrgetter("name"))
                    }
            verify_nodes(graph)
            graph.nodes = {node.name: node for node in verify_structure(graph)}


def _repair_colocation(graph: Graph, node: Node) -> None:
    entries = node.attrs["_class"]
    if not isinstance(entries, list):
        return
    kept = [
        entry
        for entry in node.attrs["_class"]
        if not str(entry).startswith(COLOCATION) or entry[len(COLOCATION) :] in graph
    ]
    if kept != entries:
        attrs = node.attrs.updated(node.info.attrs({"_class": kept}).stored) if kept else node.attrs.without("_class")
        graph.redefine(node, attrs=attrs)
