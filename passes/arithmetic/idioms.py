"""Formulas that are one public op, to the last bit."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Array
from ..common.activations import ACTIVATIONS, leaky_relu, selected_leaky_relu
from ..common.operands import (
    ADDS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    absorbable,
    is_positive_zero,
    small_constant,
    with_constant,
)

_BOUNDED = ("Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Relu6", "Softmax")


@rule("Mul")
def square_for_product(node: Node, new: Builder) -> Value | None:
    """x * x = square(x)"""
    x, y = node.inputs
    return new.op("Square", x) if x is y and x.dtype in WIDE_FLOATS else None


@rule("Square")
def squared_difference(node: Node, new: Builder) -> Value | None:
    """square(x - y) = squared_difference(x, y)"""
    match node.inputs:
        case [Value("Sub", [x, y]) as difference] if absorbable(difference, node) and x.dtype in WIDE_FLOATS:
            return new.op("SquaredDifference", x, y)
        case _:
            return None


@rule("Relu6")
def relu_in_relu6(node: Node, new: Builder) -> Value | None:
    """relu6(relu(x)) = relu6(x)"""
    match node.inputs:
        case [Value("Relu", [x])] if x.dtype in WIDE_FLOATS:
            return new.op("Relu6", x)
        case _:
            return None


@rule("Maximum")
def leaky_relu_for_maximum(node: Node, new: Builder) -> Value | None:
    """maximum(a * x, x) = leaky_relu(x, a), for 0 < a < 1"""
    product, x = node.inputs
    return leaky_relu(node, new, x, product)


@rule("Select", "SelectV2")
def leaky_relu_for_select(node: Node, new: Builder) -> Value | None:
    """select(x > 0, x, a * x) = leaky_relu(x, a), for 0 < a < 1"""
    return selected_leaky_relu(node, new, "Greater")


@rule("Mul")
def merge_power_of_two(node: Node, new: Builder) -> Value | None:
    """(x * a) * 2**k = x * (a * 2**k), where both factors shrink or both grow, so that no overflow comes or goes"""
    outer = with_constant(node)
    if outer is None or outer[0].op != "Mul" or outer[0].dtype not in WIDE_FLOATS:
        return None
    inner = with_constant(outer[0].node)
    if inner is None or not absorbable(outer[0], node):
        return None
    first, second = small_constant(inner[1]), small_constant(outer[1])
    if first is None or second is None or not (_is_power_of_two(first) or _is_power_of_two(second)):
        return None
    if any(value.tensor and value.tensor.size > 1 and not value.read_once for value in (inner[1], outer[1])):
        return None
    sizes = np.abs(np.append(first, second))
    with np.errstate(all="ignore"):
        product = np.asarray(first * second)
    normal = np.isfinite(product) & (np.abs(product) >= np.finfo(product.dtype).tiny)
    if not normal.all() or not ((sizes <= 1).all() or (sizes >= 1).all()):
        return None
    return new.op("Mul", inner[0], new.constant(product))


@rule("Mul")
def merge_doubling(node: Node, new: Builder) -> Value | None:
    """(x + x) * c = x * (2 * c), where c grows or x is bounded, so that no overflow goes"""
    operands = with_constant(node)
    if operands is None or operands[0].op not in ADDS:
        return None
    total, factor = operands
    x, addend = total.inputs
    if x is not addend or x.dtype not in WIDE_FLOATS or not absorbable(total, node):
        return None
    constant = small_constant(factor)
    if constant is None or (constant.size > 1 and not factor.read_once):
        return None
    sizes, limits = np.abs(constant), np.finfo(constant.dtype)
    least = limits.tiny if x.op in _BOUNDED else 1
    if not ((least <= sizes) & (sizes <= limits.max / 2)).all():
        return None
    return new.op("Mul", x, new.constant(np.asarray(constant + constant)))


@rule("Fill")
def zeros_like_for_fill(node: Node, new: Builder) -> Value | None:
    """fill(shape(x), 0) = zeros_like(x)"""
    shape, filler = node.inputs
    if shape.op != "Shape" or not absorbable(shape, node):
        return None
    [x] = shape.inputs
    if not is_positive_zero(filler) or x.dtype != filler.dtype or x.dtype not in (*WIDE_FLOATS, *WIDE_INTEGERS):
        return None
    # A value that is computed only for its shape may yet go.
    return new.op("ZerosLike", x) if len(x.readers) > 1 else None


def _is_power_of_two(array: Array) -> bool:
    return array.size == 1 and abs(float(np.frexp(array.item())[0])) == 0.5


RULES = [
    square_for_product,
    squared_difference,
    *ACTIVATIONS,
    relu_in_relu6,
    leaky_relu_for_maximum,
    leaky_relu_for_select,
    merge_power_of_two,
    merge_doubling,
    zeros_like_for_fill,
]
