"""Small integer tensors whose elements shape inference has followed."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import MAX_ELEMENTS, dims, dtypes

SEARCH_LIMIT = 24
MAX_FILLED = 64 << 20  # bytes; a Const takes its full size in memory even where it never runs
_MOVING = ("StridedSlice", "Slice", "Gather", "GatherV2", "Pack", "ConcatV2", "Reshape", "Squeeze", "ExpandDims")
_COMPUTING = ("Prod", "Cast", "Mul", "Add", "AddV2", "Sub", "FloorDiv", "FloorMod", "Maximum", "Minimum")
SIZE_OPS = (*_MOVING, *_COMPUTING, "ReverseV2", "Range", "Fill", "Size")


def _is_integer(node: Node) -> bool:
    return node.outputs[0].dtype in (dtypes.INT32, dtypes.INT64)


@rule(*SIZE_OPS)
def known_sizes(node: Node, new: Builder) -> Value | None:
    """shape(x)[1] = 768, when x is [?, 768]"""
    if not _is_integer(node) or all(value.tensor for value in node.inputs):
        return None
    found = node.outputs[0].type
    size = dims.known(found.size)
    if size is None or size > MAX_ELEMENTS or (constant := found.constant) is None:
        return None
    return new.constant(constant)


@rule("Unpack")
def known_unpacked_sizes(node: Node, new: Builder) -> list[Value | None] | None:
    """unpack(shape(x))[1] = 768, when those that are read are known"""
    if not node.outputs or not _is_integer(node) or not node.is_read or node.inputs[0].tensor:
        return None
    constants = [value.type.constant if value.readers else None for value in node.outputs]
    if any(value.readers and constant is None for value, constant in zip(node.outputs, constants, strict=True)):
        return None
    return [None if constant is None else new.constant(constant) for constant in constants]


@rule(*SIZE_OPS)
def sizes_put_back_together(node: Node, _new: Builder) -> Value | None:
    """pack(shape(x)[0], shape(x)[1], 768) = shape(x)"""
    if not _is_integer(node):
        return None
    wanted = node.outputs[0].type
    if wanted.partial is None or None in wanted.partial:
        return None
    pending = list(node.inputs)
    for value in pending:
        if value.type == wanted:
            return value
        if value.op in (*SIZE_OPS, "Unpack") and len(pending) < SEARCH_LIMIT:
            pending += value.inputs
    return None


@rule("ZerosLike", "OnesLike")
def filled_like_a_known_shape(node: Node, new: Builder) -> Value | None:
    """zeros_like(x) = zeros(shape(x)), when that shape is known"""
    [x] = node.inputs
    dtype = x.dtype
    if x.tensor or dtype is None or dtype.kind not in "fiub":
        return None
    shape, size = x.type.static_shape, x.type.nbytes
    if shape is None or size is None or size >= MAX_FILLED:
        return None
    return new.constant(np.broadcast_to(np.array(node.op == "OnesLike", dtype), shape))


RULES = [known_sizes, known_unpacked_sizes, sizes_put_back_together, filled_like_a_known_shape]
