"""Identities that hold for integers, which wrap around, and for truth values, but not for floats."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Array, dtypes
from ..common.operands import (
    ADDS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    absorbable,
    addition,
    beside,
    keeps_shape,
    small_constant,
    uniform,
    with_constant,
)

OPPOSITES = {
    "Equal": "NotEqual",
    "NotEqual": "Equal",
    "Less": "GreaterEqual",
    "LessEqual": "Greater",
    "Greater": "LessEqual",
    "GreaterEqual": "Less",
}


@rule("FloorDiv", "TruncateDiv")
def divide_integer_by_one(node: Node, new: Builder) -> Value | None:
    """n // 1 = n"""
    n, divisor = node.inputs
    return n if uniform(divisor) == 1 and dtypes.is_integer(n.dtype) and keeps_shape(n, divisor) else None


@rule("Mul", "Sub", "FloorMod", "Mod")
def integer_zero(node: Node, new: Builder) -> Value | None:
    """n * 0 = n - n = n % 1 = 0"""
    n = cancelled_operand(node) if node.outputs[0].dtype in WIDE_INTEGERS else None
    return n and new.op("ZerosLike", n)


@rule("LogicalAnd", "LogicalOr")
def absorb_truth_value(node: Node, new: Builder) -> Value | None:
    """p and false = false; p or true = true"""
    for known, other in (node.inputs, node.inputs[::-1]):
        if uniform(known) == (node.op == "LogicalOr") and keeps_shape(known, other):
            return known
    return None


@rule("Sub")
def cancel_integer_term(node: Node, new: Builder) -> Value | None:
    """(n + m) - m = n"""
    total, m = node.inputs
    if total.op not in ADDS or m not in total.inputs or not dtypes.is_integer(m.dtype):
        return None
    n = total.inputs[0 if total.inputs[1] is m else 1]
    return n if keeps_shape(n, m) else None


@rule(*ADDS, "Sub", "Mul")
def merge_integer_constants(node: Node, new: Builder) -> Value | None:
    """(n + a) - b = n + (a - b); (n * a) * b = n * (a * b)"""
    constants = with_constant(node)
    return merged_constants(node, new) if constants and constants[1].dtype in WIDE_INTEGERS else None


@rule("LogicalNot")
def invert_comparison(node: Node, new: Builder) -> Value | None:
    """not (x == y) = x != y; for integers, not (n < m) = n >= m"""
    [comparison] = node.inputs
    if comparison.op not in OPPOSITES:
        return None
    exact_for = (*WIDE_FLOATS, *WIDE_INTEGERS) if comparison.op in ("Equal", "NotEqual") else WIDE_INTEGERS
    return inverted(node, new) if comparison.inputs[0].dtype in exact_for else None


def inverted(node: Node, new: Builder) -> Value | None:
    """The opposite of the comparison that the node reads."""
    [comparison] = node.inputs
    if not absorbable(comparison, node) or not comparison.node.attrs.get("incompatible_shape_error", True):
        return None
    return new.op(OPPOSITES[comparison.op], *comparison.inputs)


def cancelled_operand(node: Node) -> Value | None:
    """The `n` of `n * 0`, `n - n` or `n % 1`."""
    n, m = node.inputs
    if node.op == "Mul":
        return beside(node, 0)
    if node.op == "Sub":
        return n if n is m else None
    return n if uniform(m) == 1 and keeps_shape(n, m) else None


def merged_constants(node: Node, new: Builder) -> Value | None:
    """Two sums with a constant, or two products, as one."""
    outer = _split(node)
    if outer is None or outer[0].op not in (("Mul",) if node.op == "Mul" else (*ADDS, "Sub")):
        return None
    inner = _split(outer[0].node) if absorbable(outer[0], node) else None
    if inner is None:
        return None
    (x, first), (_, second) = inner, outer
    if first.shape != second.shape and first.size != 1 and second.size != 1:
        return None
    with np.errstate(all="ignore"):
        merged = np.asarray(first * second if node.op == "Mul" else first + second)
    if not np.isfinite(merged).all():
        return None
    return new.op("Mul" if node.op == "Mul" else addition(node), x, new.constant(merged))


def _split(node: Node) -> tuple[Value, Array] | None:
    """The other operand, and the constant that is added to it or multiplies it."""
    operands = node.inputs if node.op == "Sub" else with_constant(node)
    constant = operands and small_constant(operands[1])
    if not operands or not isinstance(constant, np.ndarray):
        return None
    return operands[0], np.asarray(np.negative(constant)) if node.op == "Sub" else constant


RULES = [
    divide_integer_by_one,
    integer_zero,
    absorb_truth_value,
    cancel_integer_term,
    merge_integer_constants,
    invert_comparison,
]
