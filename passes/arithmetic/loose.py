"""The algebra of real numbers, which floats follow only roughly. It applies under AGGRESSIVE alone."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import dtypes
from ..common.operands import (
    ADDS,
    REDUCTIONS,
    WIDE_FLOATS,
    absorbable,
    axes_of,
    beside,
    keeps_shape,
    small_constant,
    uniform,
)
from .integral import OPPOSITES, cancelled_operand, inverted, merged_constants
from .transposes import permutation_of

_POWERS = {2.0: "Square", 0.5: "Sqrt", -0.5: "Rsqrt", -1.0: "Reciprocal"}
_INVERSES = {"Log": "Exp", "Exp": "Log", "Square": "Sqrt", "Reciprocal": "Reciprocal"}
_INCREASING = ("Sigmoid", "Tanh", "Exp", "Log", "Sqrt", "Softplus")


@rule(*ADDS, "Sub", "Mul", aggressive=True)
def regroup_constants(node: Node, new: Builder) -> Value | None:
    """(x + a) + b = x + (a + b); (x * a) * b = x * (a * b)"""
    return merged_constants(node, new) if node.outputs[0].dtype in WIDE_FLOATS else None


@rule("RealDiv", "Div", aggressive=True)
def multiply_by_reciprocal(node: Node, new: Builder) -> Value | None:
    """x / c = x * (1 / c)"""
    x, divisor = node.inputs
    constant = small_constant(divisor)
    if constant is None or constant.dtype not in WIDE_FLOATS:
        return None
    with np.errstate(all="ignore"):
        reciprocal = np.asarray(np.reciprocal(constant))
    return new.op("Mul", x, new.constant(reciprocal)) if np.isfinite(reciprocal).all() else None


@rule("Mul", "Sub", aggressive=True)
def float_zero(node: Node, new: Builder) -> Value | None:
    """x * 0 = x - x = 0"""
    x = cancelled_operand(node)
    if x is None or x.dtype not in WIDE_FLOATS:
        return None
    return new.op("ZerosLike", x)


@rule(*ADDS, "Sub", aggressive=True)
def hoist_common_factor(node: Node, new: Builder) -> Value | None:
    """x * y + x * z = x * (y + z)"""
    if not all(term.op == "Mul" and absorbable(term, node) for term in node.inputs):
        return None
    first, second = (list(term.inputs) for term in node.inputs)
    factor = next((value for value in first if value in second), None)
    if factor is None or factor.dtype not in WIDE_FLOATS:
        return None
    first.remove(factor)
    second.remove(factor)
    return new.op("Mul", factor, new.like(node, *first, *second))


@rule("Pow", aggressive=True)
def named_power(node: Node, new: Builder) -> Value | None:
    """x ** 2 = square(x); x ** 0.5 = sqrt(x); x ** -0.5 = rsqrt(x); x ** -1 = reciprocal(x)"""
    x, exponent = node.inputs
    op = _POWERS.get(uniform(exponent) or 0)
    return new.op(op, x) if op and x.dtype in WIDE_FLOATS and keeps_shape(x, exponent) else None


@rule("RealDiv", "Reciprocal", aggressive=True)
def multiply_by_rsqrt(node: Node, new: Builder) -> Value | None:
    """1 / sqrt(y) = rsqrt(y); x / sqrt(y) = x * rsqrt(y)"""
    root = node.inputs[-1]
    if root.op != "Sqrt" or root.dtype not in WIDE_FLOATS or not absorbable(root, node):
        return None
    inverse = new.op("Rsqrt", root.inputs[0])
    return inverse if node.op == "Reciprocal" else new.op("Mul", node.inputs[0], inverse)


@rule("Log", aggressive=True)
def log1p(node: Node, new: Builder) -> Value | None:
    """log(1 + x) = log1p(x)"""
    [total] = node.inputs
    x = beside(total.node, 1) if total.op in ADDS and absorbable(total, node) else None
    return new.op("Log1p", x) if x is not None and x.dtype in WIDE_FLOATS else None


@rule(*_INVERSES, aggressive=True)
def cancel_inverse_function(node: Node, new: Builder) -> Value | None:
    """log(exp(x)) = exp(log(x)) = square(sqrt(x)) = 1 / (1 / x) = x"""
    [inner] = node.inputs
    return inner.inputs[0] if inner.op == _INVERSES[node.op] and dtypes.is_float(inner.dtype) else None


@rule("LogicalNot", aggressive=True)
def invert_float_comparison(node: Node, new: Builder) -> Value | None:
    """not (x < y) = x >= y"""
    [comparison] = node.inputs
    return inverted(node, new) if comparison.op in OPPOSITES and comparison.inputs[0].dtype in WIDE_FLOATS else None


@rule("ArgMax", "ArgMin", aggressive=True)
def skip_increasing_function(node: Node, new: Builder) -> Value | None:
    """argmax(sigmoid(x)) = argmax(x), and so for softmax along the same axis"""
    inner, axis = node.inputs
    if inner.op in ("Softmax", "LogSoftmax"):
        rank = inner.type.rank
        if rank is None or axes_of(axis, rank) != [rank - 1]:
            return None
    elif inner.op not in _INCREASING:
        return None
    return new.like(node, inner.inputs[0], axis)


@rule(*REDUCTIONS, aggressive=True)
def reduce_without_transpose(node: Node, new: Builder) -> Value | None:
    """sum(transpose(x, p), a) = sum(x, p[a]), where the other axes keep their order"""
    transposed, given = node.inputs
    order = permutation_of(transposed)
    axes = order and axes_of(given, len(order))
    if not order or not axes or node.attrs["keep_dims"] or not absorbable(transposed, node):
        return None
    others = [source for axis, source in enumerate(order) if axis not in axes]
    if others != sorted(others):
        return None
    return new.like(node, transposed.inputs[0], new.constant(sorted(order[axis] for axis in axes)))


RULES = [
    regroup_constants,
    multiply_by_reciprocal,
    float_zero,
    hoist_common_factor,
    named_power,
    multiply_by_rsqrt,
    log1p,
    cancel_inverse_function,
    invert_float_comparison,
    skip_increasing_function,
    reduce_without_transpose,
]
