"""Removing the nodes and functions that nothing needs."""

from ... import Graph
from ...analysis import reachable
from ...metadata import needed_functions, remove_functions


def remove_dead_code(graph: Graph) -> None:
    """Remove a graph's unneeded nodes and, for the main graph, the module's unneeded functions."""
    module = graph.module
    remove_dead_nodes(graph)
    if not graph.name and module.functions:
        kept = needed_functions(module)
        if unneeded := [function for function in module.functions.values() if function not in kept]:
            with graph.rewrite("uncalled_functions"):
                remove_functions(module, unneeded)


def remove_dead_nodes(graph: Graph) -> None:
    needed = graph.module.functions[graph.name].running() if graph.name else reachable(n for n in graph if n.preserved)
    if len(needed) < len(graph):
        with graph.rewrite("unneeded"):
            graph.remove(node for node in graph if node not in needed)
