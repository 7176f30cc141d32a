"""Checking that a graph is one that TensorFlow would load."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from ..errors import GraphError
from ..registry.op_def import OpDef
from ..tensors import dtypes
from .graph import Graph
from .module import Module
from .node import ENTERS, MERGES, Node
from .topological import topological


def verify(module: Module) -> None:
    """Raise a GraphError that names the first faulty node."""
    for graph in module.graphs():
        verify_nodes(graph)
        verify_structure(graph)


def verify_structure(graph: Graph) -> list[Node]:
    """Check what only the whole graph shows: lost names, cycles, frames. Return the nodes in topological order."""
    for name, ports in graph.preserved.items():
        if name not in graph:
            raise GraphError(f"The node {name!r} must be preserved, and is gone.")
        if ports and max(ports) >= len(graph[name].outputs):
            raise GraphError(f"Output {max(ports)} of {name!r} must be preserved, and is gone.")
    order = topological(graph.order())  # afresh, so that it finds any cycle
    if graph.has(*ENTERS):
        for node in order:
            _verify_frame(node)
    return order


def verify_nodes(nodes: Iterable[Node]) -> None:
    """Check these nodes' edges, attributes and input types; of a removed node, that nothing still needs it."""
    for node in nodes:
        try:
            if node.alive:
                _verify_edges(node)
                if node.info.op_def:
                    _verify_signature(node, node.info.op_def)
            elif node.control_users or node.is_read:
                raise GraphError(f"it was removed, but {node.consumers()[0].name!r} still needs it")
            elif node.preserved and node.name not in node.graph:
                raise GraphError("it was removed, but must be preserved")
        except GraphError as error:
            where = f" in the function {node.graph.name!r}" if node.graph.name else ""
            raise GraphError(f"{node!r}{where} is invalid: {error}.") from None


def _verify_edges(node: Node) -> None:
    graph = node.graph
    if graph.nodes.get(node.name) is not node or node.op != node.info.name:
        raise GraphError("it was changed other than through its graph")
    for value in node.inputs:
        source = value.node
        if (
            not source.alive
            or source.graph is not graph
            or value.index >= len(source.outputs)
            or node not in value.readers
        ):
            raise GraphError(f"its input {value.name!r} is not in the graph")
    for source in node.controls:
        if not source.alive or source.graph is not graph:
            raise GraphError(f"its control input {source.name!r} is not in the graph")


def _verify_signature(node: Node, op_def: OpDef) -> None:
    if not node.attrs.stored.keys() >= _required(op_def):
        missing = next(name for name in op_def.kinds if name not in node.attrs.stored and name in _required(op_def))
        raise GraphError(f"its attribute {missing!r} is missing")
    wanted = op_def.input_dtypes(node.attrs)
    if len(wanted) != len(node.inputs):
        raise GraphError(f"it has {len(node.inputs)} input(s), and its op takes {len(wanted)}")
    for position, value in enumerate(node.inputs):
        found, dtype = value.dtype if value.node.info.op_def else None, wanted[position]
        if found is not dtype and found is not None and dtype is not None and found != dtype:
            raise GraphError(f"its input {value.name!r} is {dtypes.name(found)}, not {dtypes.name(dtype)}")


@lru_cache(maxsize=1024)
def _required(op_def: OpDef) -> frozenset[str]:
    return frozenset(name for name in op_def.kinds if name not in op_def.defaults)


def _verify_frame(node: Node) -> None:
    frames = node.graph.frames
    own = frames.of_inputs(node)
    for source in node.controls if node.op in MERGES and not node.inputs else node.sources():
        if frames.of_outputs(source) != own:
            raise GraphError(
                f"{node!r} is invalid: its inputs come from different loops ({source.name!r} and the first)."
            )
