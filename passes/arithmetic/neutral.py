"""Operands and ops that change nothing."""

from __future__ import annotations

import math

import numpy as np

from ... import Builder, Node, Value, rule
from ...analysis import rounding_shows, zero_sign_shows
from ...tensors import Array, dtypes
from ..common.operands import (
    ADDS,
    UNIFORM_OPS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    absorbable,
    beside,
    is_positive_zero,
    keeps_shape,
    small_constant,
    uniform,
)

_NEUTRAL_ON_EITHER_SIDE = {
    "Add": 0,
    "AddV2": 0,
    "Mul": 1,
    "LogicalAnd": True,
    "LogicalOr": False,
    "BitwiseOr": 0,
    "BitwiseXor": 0,
    "Maximum": -math.inf,
    "Minimum": math.inf,
}
_NEUTRAL_ON_THE_RIGHT = {"Sub": 0, "RealDiv": 1, "Div": 1, "Pow": 1, "LeftShift": 0, "RightShift": 0}
MAX_TERM = 2.0**8  # of a sum, and of the ratio between two terms
_SELECTS = ("Select", "SelectV2")


@rule(*_NEUTRAL_ON_EITHER_SIDE)
def drop_neutral_operand(node: Node, new: Builder) -> Value | None:
    """x + 0 = 1 * x = x and true = maximum(x, -inf) = x"""
    x, y = node.inputs
    if x.node.op not in UNIFORM_OPS and y.node.op not in UNIFORM_OPS:
        return None
    kept = beside(node, _NEUTRAL_ON_EITHER_SIDE[node.op])
    if kept is None or (node.op in ADDS and zero_sign_shows(node.outputs[0])):  # -0.0 + 0.0 is 0.0
        return None
    return kept


@rule(*_NEUTRAL_ON_THE_RIGHT)
def drop_neutral_right_operand(node: Node, new: Builder) -> Value | None:
    """x - 0 = x / 1 = x ** 1 = x << 0 = x"""
    x, y = node.inputs
    if uniform(y) != _NEUTRAL_ON_THE_RIGHT[node.op] or not keeps_shape(x, y):
        return None
    return None if node.op == "Sub" and not is_positive_zero(y) and zero_sign_shows(node.outputs[0]) else x


@rule("BiasAdd")
def drop_zero_bias(node: Node, new: Builder) -> Value | None:
    """bias_add(x, 0) = x"""
    x, bias = node.inputs
    return x if uniform(bias) == 0 and not zero_sign_shows(node.outputs[0]) else None


@rule("AddN")
def shorten_sum(node: Node, new: Builder) -> Value | None:
    """add_n(x) = x; add_n(x, 0, y) = add_n(x, y)"""
    if dtypes.is_handle(node.outputs[0].dtype):
        return None
    terms = [term for term in node.inputs if uniform(term) != 0] or [node.inputs[0]]
    if len(terms) < len(node.inputs):
        # TensorFlow adds in groups, which fewer terms would form otherwise.
        total = node.outputs[0]
        if zero_sign_shows(total) or (len(terms) > 2 and rounding_shows(total)):
            return None
    if len(terms) == 1:
        return terms[0]
    return new.op("AddN", *terms) if len(terms) < len(node.inputs) else None


@rule("AddN")
def sum_constant_terms(node: Node, new: Builder) -> Value | None:
    """add_n(a, x, b) = add_n(x, a + b), for constants a and b"""
    total = node.outputs[0]
    constants = [array for term in node.inputs if (array := small_constant(term)) is not None]
    others = [term for term in node.inputs if small_constant(term) is None]
    if len(constants) < 2 or not others or len({array.shape for array in constants}) > 1:
        return None
    if total.dtype not in (*WIDE_FLOATS, *WIDE_INTEGERS):
        return None
    if not any(term.read_once for term in node.inputs if term not in others):  # the sum takes the place of one
        return None
    with np.errstate(all="ignore"):
        merged: Array = np.sum(constants, axis=0, dtype=total.dtype)
    if total.dtype in WIDE_FLOATS and (not _add_safely(constants) or rounding_shows(total) or zero_sign_shows(total)):
        return None
    return new.op("AddN", *others, new.constant(merged))


def _add_safely(constants: list[Array]) -> bool:
    """Whether they are of modest and like size. Otherwise one may be there to cancel, to round or as an epsilon."""
    sizes = np.abs(constants)
    largest, smallest = sizes.max(axis=0), np.where(sizes == 0, np.inf, sizes).min(axis=0)
    return bool(((largest <= MAX_TERM) & (largest / MAX_TERM <= smallest) & (smallest >= 1 / MAX_TERM**2)).all())


@rule("Maximum", "Minimum", "LogicalAnd", "LogicalOr", "BitwiseAnd", "BitwiseOr")
def drop_repeated_operand(node: Node, new: Builder) -> Value | None:
    """maximum(x, x) = x and x = x"""
    x, y = node.inputs
    return x if x is y else None


@rule(*_SELECTS)
def select_known_branch(node: Node, new: Builder) -> Value | None:
    """select(true, x, y) = select(false, y, x) = select(c, x, x) = x"""
    condition, if_true, if_false = node.inputs
    truth = True if if_true is if_false else uniform(condition)
    if truth is None:
        return None
    taken, other = (if_true, if_false) if truth else (if_false, if_true)
    # Select's branches have the result's shape; SelectV2 broadcasts all three operands.
    return taken if node.op == "Select" or (keeps_shape(taken, other) and keeps_shape(taken, condition)) else None


@rule(*_SELECTS)
def select_without_not(node: Node, new: Builder) -> Value | None:
    """select(not c, x, y) = select(c, y, x)"""
    match node.inputs:
        case [Value("LogicalNot", [condition]) as negated, x, y] if absorbable(negated, node):
            return new.like(node, condition, y, x)
        case _:
            return None


RULES = [
    drop_neutral_operand,
    drop_neutral_right_operand,
    drop_zero_bias,
    shorten_sum,
    sum_constant_terms,
    drop_repeated_operand,
    select_known_branch,
    select_without_not,
]
