"""Reading an unknown size where it first appears, so that every use of it can share one read."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from ... import Builder, Graph, Node, Value
from ...analysis import Barriers
from ...tensors import Dim, Shape, Symbol

Origin = tuple[Value, int]  # a tensor and one of its axes
PAYS_FOR_PACKING = 8  # so many reads of one shape outweigh the nodes that put it together from several tensors


def take_sizes_from_their_origin(graph: Graph, spared: Container[Node]) -> None:
    """shape(f(x))[0] = shape(x)[0], when f keeps that dimension and another tensor is asked for it too"""
    if len(graph.find("Shape")) < 2:
        return
    reads: dict[tuple[bool, Shape], list[Node]] = {}
    for node in graph.order():
        is_one_size = node.op == "StridedSlice" and node.inputs[0].op == "Shape" and node.outputs[0].type.shape == ()
        sizes = node.outputs[0].type.partial if is_one_size or node.op == "Shape" else None
        if sizes and None not in sizes and not node.fed and node not in spared:
            reads.setdefault((is_one_size, sizes), []).append(node)
    by_serial, barriers = {node.serial: node for node in graph}, Barriers(graph)
    for (is_one_size, sizes), nodes in sorted(reads.items(), key=lambda item: not item[0][0]):
        origins = {size: found for size in sizes if isinstance(size, Symbol) and (found := _origin(size, by_serial))}
        if len(nodes) > 1 and origins and all(isinstance(size, int) or size in origins for size in sizes):
            # Under other barriers the new read would depend on them, and could be shared with no other.
            wanted = {barriers.of_value(value) for value, _ in origins.values()}
            _share(
                [node for node in nodes if node.alive and {barriers.of_node(node)} == wanted],
                sizes,
                origins,
                is_one_size,
            )


def _origin(size: Symbol, by_serial: dict[int, Node]) -> Origin | None:
    """A Symbol travels along data edges, so its origin is an ancestor of whatever has it."""
    serial, port, axis = size.unknowns[0]
    if len(size.unknowns) > 1 or size.factor != 1 or serial not in by_serial or not by_serial[serial].alive:
        return None
    value = by_serial[serial].outputs[port]
    return (value, axis) if (value.type.shape or ())[axis : axis + 1] == (size,) else None


def _share(nodes: list[Node], sizes: Shape, origins: dict[Symbol, Origin], is_one_size: bool) -> None:
    """Make each node read the origins. Merging the equal reads is left to common subgraph elimination."""
    asked = {node: (node.inputs[0] if is_one_size else node.outputs[0]).inputs[0] for node in nodes}
    first, _ = next(iter(origins.values()))
    whole = not is_one_size and first.type.shape == sizes
    if len(set(asked.values())) < (2 if is_one_size or whole else PAYS_FOR_PACKING):
        return
    for node in nodes:
        if node.alive and asked[node] is not first and all(value.node.alive for value, _ in origins.values()):
            with node.graph.rewrite("size_from_its_origin", node) as step:
                new = Builder(node)
                if whole:
                    value = new.op("Shape", first, out_type=node.outputs[0].dtype)
                else:
                    parts = [_size(new, node, size, origins) for size in sizes]
                    value = parts[0] if is_one_size else new.op("Pack", *parts)
                step.replacement = value
                if not node.graph.replace(node, value):
                    step.undo()


def _size(new: Builder, node: Node, size: Dim, origins: dict[Symbol, Origin]) -> Value:
    dtype = node.outputs[0].dtype
    if not isinstance(size, Symbol):
        return new.constant(np.array(size, dtype))
    value, axis = origins[size]
    bounds = (new.constant(np.array([number], np.int32)) for number in (axis, axis + 1, 1))
    return new.op("StridedSlice", new.op("Shape", value, out_type=dtype), *bounds, shrink_axis_mask=1)
