"""Reading an unknown size where it first appears, so that every use of it can share one read."""

from __future__ import annotations

import numpy as np

from ...graph import Builder, Graph, Node, Value
from ...graph.analysis.barriers import Barriers
from ...graph.dims import Symbol
from ...graph.order import topological


def take_sizes_from_their_origin(graph: Graph) -> None:
    """shape(f(x))[0] = shape(x)[0], when f keeps that dimension and another tensor is asked for it too"""
    if len(graph.find("Shape")) < 2:
        return
    reads: dict[Symbol, list[Node]] = {}
    for node in topological(graph):
        if node.op == "StridedSlice" and node.inputs[0].op == "Shape" and not node.fed:
            match node.outputs[0].type:
                case found if found.shape == () and found.partial and isinstance(size := found.partial[0], Symbol):
                    reads.setdefault(size, []).append(node)
                case _:
                    pass
    by_serial, barriers = {node.serial: node for node in graph}, Barriers(graph)
    for size, nodes in reads.items():
        origin = _origin(size, by_serial)
        if origin and len({node.inputs[0] for node in nodes}) > 1:
            value, axis = origin
            for node in nodes:
                elsewhere = node.alive and node.inputs[0].inputs[0] is not value
                # Under other barriers the new read would wait for them, and could be shared with no other.
                if elsewhere and value.node.alive and barriers.of_node(node) == barriers.of_value(value):
                    graph.journal.rule = "size_from_its_origin"
                    _read_from(node, value, axis)
    graph.journal.rule = ""


def _origin(size: Symbol, by_serial: dict[int, Node]) -> tuple[Value, int] | None:
    """A Symbol travels along data edges, so its origin is an ancestor of whatever has it."""
    serial, port, axis = size.unknowns[0]
    if len(size.unknowns) > 1 or size.factor != 1 or serial not in by_serial:
        return None
    value = by_serial[serial].outputs[port]
    return (value, axis) if (value.type.shape or ())[axis : axis + 1] == (size,) else None


def _read_from(node: Node, value: Value, axis: int) -> None:
    graph, new, start = node.graph, Builder(node), node.graph.journal.position
    shape = new.op("Shape", value, out_type=node.outputs[0].dtype)
    bounds = (new.constant(np.array([number], np.int32)) for number in (axis, axis + 1, 1))
    if not graph.replace(node, new.op("StridedSlice", shape, *bounds, shrink_axis_mask=1)):
        graph.journal.rollback(start)
