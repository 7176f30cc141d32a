"""Edits that let a node follow the size of its input, where it spelled that size out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....graph import Node, Value
from ....graph.ir.shape_inference.infer import Types
from ....graph.tensors import dims


def set_sizes(node: Node, position: int, sizes: Sequence[int]) -> None:
    old = node.inputs[position]
    with node.graph.rewrite("free_batch", node):
        node.graph.set_input(node, position, _constant(node, old, np.array(sizes, old.dtype)))


def take_size(node: Node, position: int, axis: int, source: Value, source_axis: int) -> None:
    """Replace one element of the shape that the node is given with the length of an axis of `source`."""
    graph, old = node.graph, node.inputs[position]

    def add(op: str, *inputs: Value, **attrs: Any) -> Value:
        return graph.add(op, inputs, name=f"{node.name}/{op}", attrs=attrs, device=node.device).outputs[0]

    def part(vector: Value, start: int, count: int) -> Value:
        return add("Slice", vector, *(_constant(node, old, np.array([n], np.int32)) for n in (start, count)))

    with graph.rewrite("free_batch", node):
        length = part(add("Shape", source, out_type=old.dtype), source_axis, 1)
        parts = [*([part(old, 0, axis)] if axis else []), length, part(old, axis + 1, -1)]
        graph.set_input(node, position, add("ConcatV2", *parts, _constant(node, old, np.array(0, np.int32))))


def whole_slice(node: Node, types: Types, axis: int, length: int) -> int:
    """The bit that stands for this axis in a StridedSlice's masks, if its bounds take all `length` of it. Else 0."""
    begin, end, strides = (types.of(value).elements or () for value in node.inputs[1:])
    attrs, rank = node.attrs, types.of(node.inputs[0]).rank or 0
    ellipsis = attrs["ellipsis_mask"]
    indexing = [at for at in range(len(begin)) if not (attrs["new_axis_mask"] | ellipsis) >> at & 1]
    skipped = rank - len(indexing)
    axes = {n + (skipped if 0 < ellipsis < 1 << at else 0): at for n, at in enumerate(indexing)}
    at = axes.get(axis)
    if at is None or not len(begin) == len(end) == len(strides) or attrs["shrink_axis_mask"] >> at & 1:
        return 0
    start = 0 if attrs["begin_mask"] >> at & 1 else dims.known(begin[at])
    stop = length if attrs["end_mask"] >> at & 1 else dims.known(end[at])
    is_known = start is not None and stop is not None and strides[at] == 1
    return 1 << at if is_known and length and len(range(length)[start:stop]) == length else 0


def open_slice(node: Node, bit: int) -> None:
    masks = {name: node.attrs[name] | bit for name in ("begin_mask", "end_mask")}
    with node.graph.rewrite("free_batch", node):
        node.graph.update(node, attrs=masks)


def _constant(node: Node, like: Value, array: Any) -> Value:
    """A constant that is in the same frame and branch as `like`."""
    controls = like.node.controls if like.op == "Const" else [like]
    return node.graph.constant(array, name=f"{node.name}/shape", controls=controls)
