"""Joining freshly read nodes into a graph."""

from collections.abc import Callable, Iterable

from ...errors import GraphError, suggestion
from ...ir import edits
from ...ir.graph import MAX_UNKNOWN_OUTPUTS, Graph, split_name
from ...ir.node import Node, Value


def link(graph: Graph, nodes: Iterable[tuple[Node, list[str]]], resolve: Callable[[str], Value]) -> None:
    """`resolve` finds a data input by its name. Loading is no change, so the journal does not hear of it."""
    by_name, waiting = graph.nodes, list[tuple[Node, list[str]]]()
    for node, names in nodes:
        name = node.name
        if by_name.setdefault(name, node) is not node:
            raise GraphError(f"Two nodes are named {name!r}.")
        if name[:1] == "^" or (":" in name and split_name(name)[1] is not None):
            raise GraphError(f"{node!r} has a name that reads as an input of another node. Rename it.")
        # Most inputs come before their readers, and so their names need not be held.
        if names and _connect(node, names, by_name, resolve) is not None:
            waiting.append((node, names))
    for node, names in waiting:
        if (fault := _connect(node, names, by_name, resolve)) is not None:
            raise _bad_input(node, *fault)
    for node in by_name.values():
        edits.presence(node, None, True)


def _connect(
    node: Node, names: list[str], by_name: dict[str, Node], resolve: Callable[[str], Value]
) -> tuple[str, bool] | None:
    """Give a node its inputs. Or else return the first that is not there, and whether its node is."""
    inputs: list[Value] = []
    controls: dict[Node, int] = {}
    for name in names:
        try:
            if name[:1] == "^":
                source = by_name[name[1:]]
                controls[source] = controls.get(source, 0) + 1
            else:
                inputs.append(resolve(name))
        except LookupError as error:
            return name, isinstance(error, IndexError)
    node.inputs = tuple(inputs)
    node.controls = controls or node.controls
    return None


def _bad_input(node: Node, name: str, has_node: bool) -> GraphError:
    if not has_node:
        hint = suggestion(name.lstrip("^").partition(":")[0], node.graph.nodes)
        return GraphError(f"{node!r} has the input {name!r}, but there is no such node.{hint}")
    beyond = (split_name(name)[1] or 0) >= MAX_UNKNOWN_OUTPUTS
    hint = f" regraft's limit for an unknown op is {MAX_UNKNOWN_OUTPUTS:,} outputs." if beyond else ""
    return GraphError(f"{node!r} has the input {name!r}, but that node has no such output.{hint}")
