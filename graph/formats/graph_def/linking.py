"""Joining freshly read nodes into a graph."""

from collections.abc import Callable, Iterable

from ...errors import GraphError, suggestion
from ...ir import edits
from ...ir.graph import MAX_UNKNOWN_OUTPUTS, Graph, split_name
from ...ir.node import Node, Value


def link(graph: Graph, nodes: Iterable[tuple[Node, list[str]]], resolve: Callable[[str], Value]) -> None:
    """`resolve` finds a data input by its name. Loading is no change, so the journal does not hear of it."""
    nodes, by_name = list(nodes), graph.nodes
    for node, _ in nodes:
        name = node.name
        if by_name.setdefault(name, node) is not node:
            raise GraphError(f"Two nodes are named {name!r}.")
        if name[:1] == "^" or (":" in name and split_name(name)[1] is not None):
            raise GraphError(f"{node!r} has a name that reads as an input of another node. Rename it.")
    for node, names in nodes:
        inputs: list[Value] = []
        controls: dict[Node, int] = {}
        for name in names:
            try:
                if name[:1] == "^":
                    source = by_name[name[1:]]
                    controls[source] = controls.get(source, 0) + 1
                else:
                    inputs.append(resolve(name))
            except KeyError:
                hint = suggestion(name.lstrip("^").partition(":")[0], by_name)
                raise GraphError(f"{node!r} has the input {name!r}, but there is no such node.{hint}") from None
            except IndexError:
                beyond = (split_name(name)[1] or 0) >= MAX_UNKNOWN_OUTPUTS
                hint = f" regraft's limit for an unknown op is {MAX_UNKNOWN_OUTPUTS:,} outputs." if beyond else ""
                raise GraphError(f"{node!r} has the input {name!r}, but that node has no such output.{hint}") from None
        node.inputs = tuple(inputs)
        node.controls = controls or node.controls
        edits.presence(node, None, True)
