"""Chains of Reshape, Squeeze and ExpandDims, and the arithmetic behind their shapes."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Shape, dims, dtypes
from ..common.operands import RESHAPES, constant_shape


@rule(*RESHAPES)
def reshapes_that_cancel(node: Node, _new: Builder) -> Value | None:
    """reshape(... reshape(x)) = x, when it ends in the shape that x has"""
    shape, x = node.outputs[0].type.shape, node.inputs[0]
    while not dims.same_shape(shape, x.type.shape):
        if x.op not in RESHAPES:
            return None
        x = x.inputs[0]
    return x


@rule("Reshape")
def reshape_of_reshape(node: Node, new: Builder) -> Value | None:
    """reshape(reshape(x, a), b) = reshape(x, b)"""
    inner, shape = node.inputs
    if inner.op not in RESHAPES:
        return None
    # With a 0 in it, TensorFlow works out a -1 from the other dimensions of the input, which the inner one may change.
    sizes = shape.type.elements
    if inner.op == "Reshape" and (sizes is None or (_may_be_inferred(sizes) and not _is_plain(sizes))):
        return None
    return new.op("Reshape", inner.inputs[0], shape)


@rule("Squeeze", "ExpandDims")
def squeeze_of_reshape(node: Node, new: Builder) -> Value | None:
    """squeeze(reshape(x, a)) = reshape(x, b), when b can be a constant"""
    inner = node.inputs[0]
    if inner.op != "Reshape" or not inner.read_once:
        return None
    target = constant_shape(node.outputs[0].type.shape, inner.inputs[0])
    return None if target is None else new.op("Reshape", inner.inputs[0], new.constant(np.array(target, np.int32)))


@rule("Reshape")
def reshape_with_one_unknown(node: Node, new: Builder) -> Value | None:
    """reshape(x, pack(shape(x)[0], 768)) = reshape(x, [-1, 768])"""
    x, shape = node.inputs
    if shape.tensor or shape.type.rank != 1:
        return None
    target = constant_shape(node.outputs[0].type.shape, x)
    return None if target is None else new.op("Reshape", x, new.constant(np.array(target, shape.dtype or dtypes.INT32)))


@rule("Reshape")
def gradient_of_no_broadcast(node: Node, _new: Builder) -> Value | None:
    """reshape(sum(g, broadcast_axes(s, t)), s) = g, when g has the shape s"""
    match node.inputs:
        case [Value("Sum", [gradient, Value("BroadcastGradientArgs", [_, _] as shapes) as axes]), shape]:
            own, other = shapes[axes.index], shapes[1 - axes.index]
            sizes, others = own.type.elements, other.type.elements
            if own is shape and others is not None and dims.same_shape(sizes, gradient.type.shape):
                return gradient if len(others) <= len(sizes or ()) else None
            return None
        case _:
            return None


def _may_be_inferred(sizes: Shape) -> bool:
    return None in sizes or -1 in sizes


def _is_plain(sizes: Shape) -> bool:
    """Whether no size can be 0 beside a -1."""
    return sum(not (isinstance(size, int) and size > 0) for size in sizes) <= 1


RULES = [
    reshapes_that_cancel,
    reshape_of_reshape,
    squeeze_of_reshape,
    reshape_with_one_unknown,
    gradient_of_no_broadcast,
]
