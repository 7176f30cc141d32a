"""Reductions that reduce nothing, and reshapes that `keep_dims` can do."""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...tensors import dims
from ..common.operands import REDUCTIONS, RESHAPES, absorbable, axes_of, integers


@rule(*REDUCTIONS)
def drop_trivial_reduction(node: Node, new: Builder) -> Value | None:
    """sum(x, []) = x; over axes of size 1, sum(x) = x or squeeze(x)"""
    x, given = node.inputs
    listed = integers(given)
    if not listed:
        return None if listed is None else x
    shape = x.shape
    axes = None if shape is None else axes_of(given, len(shape))
    if shape is None or axes is None or len(set(axes)) < len(axes) or any(shape[axis] != 1 for axis in axes):
        return None
    if node.attrs["keep_dims"]:
        return x
    return new.op("Squeeze", x, squeeze_dims=sorted(axes))


@rule(*RESHAPES)
def reshape_by_keep_dims(node: Node, new: Builder) -> Value | None:
    """squeeze(sum(x, a, keep_dims=true), a) = sum(x, a); reshape(sum(x, a)) = sum(x, a, keep_dims=true)"""
    reduced = node.inputs[0]
    if reduced.op not in REDUCTIONS or not absorbable(reduced, node):
        return None
    x, given = reduced.inputs
    shape = x.type.shape
    axes = None if shape is None else axes_of(given, len(shape))
    if shape is None or not axes:
        return None
    keeps = not reduced.node.attrs["keep_dims"]
    other = tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keeps or axis not in axes)
    if not dims.same_shape(other, node.outputs[0].type.shape):
        return None
    return new.like(reduced.node, x, given, keep_dims=keeps)


@rule(*REDUCTIONS)
def reduce_without_flattening(node: Node, new: Builder) -> Value | None:
    """max(reshape(x, [-1]), 0) = max(x, every axis)"""
    flat, given = node.inputs
    if flat.op != "Reshape" or node.attrs["keep_dims"] or integers(flat.inputs[1]) != [-1]:
        return None
    x = flat.inputs[0]
    if not x.type.rank or axes_of(given, 1) != [0] or any(reader.op not in REDUCTIONS for reader in flat.readers):
        return None
    return new.like(node, x, new.constant(list(range(x.type.rank))))


RULES = [drop_trivial_reduction, reshape_by_keep_dims, reduce_without_flattening]
