"""Negation, and ops that undo or repeat each other."""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...analysis import zero_sign_shows
from ...tensors import dtypes
from ..common.operands import (
    ADDS,
    RESHAPES,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    absorbable,
    addition,
    beside,
    integers,
    is_real,
    keeps_shape,
    small_constant,
    uniform,
)

_MOVES = (*RESHAPES, "Transpose", "ReverseV2", "DepthToSpace", "SpaceToDepth")
_WHOLE = ("Floor", "Ceil", "Round", "Rint")
# Each op, with those whose results it leaves as they are.
_FIXES = {
    "Relu": ("Relu", "Relu6", "Abs", "Sigmoid", "Exp"),
    "Relu6": ("Relu6", "Sigmoid"),
    "Abs": ("Abs", "Sigmoid", "Exp"),
    "Sign": ("Sign",),
    "Floor": _WHOLE,
    "Ceil": _WHOLE,
    "Round": _WHOLE,
    "Rint": _WHOLE,
}


@rule("Neg", "LogicalNot", "Invert", "Conj")
def cancel_involution(node: Node, new: Builder) -> Value | None:
    """-(-x) = not not x = x"""
    [inner] = node.inputs
    return inner.inputs[0] if inner.op == node.op else None


@rule("Neg", "LogicalNot", "Invert")
def cancel_involution_around_moves(node: Node, new: Builder) -> Value | None:
    """-move(-x) = move(x). Where the result is fetched, Grappler would wrongly drop only the inner op."""
    moves: list[Node] = []
    [value] = node.inputs
    while value.op in _MOVES and absorbable(value, node):
        moves.append(value.node)
        value = value.inputs[0]
    if not moves or value.op != node.op:
        return None
    [value] = value.inputs
    for move in reversed(moves):
        value = new.like(move, value, *move.inputs[1:])
    return value


@rule("ReverseV2")
def cancel_reversal(node: Node, new: Builder) -> Value | None:
    """reverse(reverse(x, axes), axes) = reverse(x, []) = x"""
    inner, axes = node.inputs[0], integers(node.inputs[1])
    if axes == []:
        return inner
    return inner.inputs[0] if axes and inner.op == "ReverseV2" and integers(inner.inputs[1]) == axes else None


@rule(*_FIXES)
def drop_idempotent(node: Node, new: Builder) -> Value | None:
    """relu(relu(x)) = relu(x); floor(round(x)) = round(x)"""
    [inner] = node.inputs
    if inner.op not in _FIXES[node.op]:
        return None
    # The absolute value of the least integer is negative.
    return inner if dtypes.is_float(inner.dtype) or (inner.op == node.op and is_real(inner.dtype)) else None


@rule("Abs", "Square")
def drop_sign_under_even(node: Node, new: Builder) -> Value | None:
    """abs(-x) = abs(x); square(-x) = square(abs(x)) = square(x)"""
    [inner] = node.inputs
    if inner.op not in ("Neg", "Abs") or not is_real(inner.dtype):
        return None
    return new.like(node, inner.inputs[0])


@rule(*ADDS)
def subtract_for_negation(node: Node, new: Builder) -> Value | None:
    """x + (-y) = (-y) + x = x - y"""
    x, y = node.inputs
    if y.op == "Neg":
        return new.op("Sub", x, y.inputs[0])
    return new.op("Sub", y, x.inputs[0]) if x.op == "Neg" else None


@rule("Sub")
def add_for_negation(node: Node, new: Builder) -> Value | None:
    """x - (-y) = x + y"""
    x, y = node.inputs
    return new.op(addition(node), x, y.inputs[0]) if y.op == "Neg" else None


@rule("Neg")
def swap_for_negation(node: Node, new: Builder) -> Value | None:
    """-(x - y) = y - x"""
    match node.inputs:
        case [Value("Sub", [x, y]) as difference] if absorbable(difference, node):
            return None if zero_sign_shows(node.outputs[0]) else new.op("Sub", y, x)
        case _:
            return None


@rule("Mul", "RealDiv")
def cancel_signs(node: Node, new: Builder) -> Value | None:
    """(-x) * (-y) = x * y; (-x) * c = x * (-c); likewise for division"""
    x, y = node.inputs
    if (x.op != "Neg" and y.op != "Neg") or not dtypes.is_float(x.dtype):
        return None
    if x.op == y.op:
        return new.like(node, x.inputs[0], y.inputs[0])
    negated, other = (x, y) if x.op == "Neg" else (y, x)
    constant = small_constant(other)
    if constant is None or not absorbable(negated, node) or (constant.size > 1 and not other.read_once):
        return None
    operands = [negated.inputs[0], new.constant(-constant)]
    return new.like(node, *(operands if negated is x else reversed(operands)))


@rule("Mul", "Sub")
def negate(node: Node, new: Builder) -> Value | None:
    """x * -1 = 0 - x = -x"""
    first, second = node.inputs
    x = beside(node, -1) if node.op == "Mul" else None
    if node.op == "Sub" and uniform(first) == 0 and keeps_shape(second, first):
        x = second
    if x is None or x.dtype not in (*WIDE_FLOATS, *WIDE_INTEGERS):
        return None
    return None if node.op == "Sub" and zero_sign_shows(node.outputs[0]) else new.op("Neg", x)


RULES = [
    cancel_involution,
    cancel_involution_around_moves,
    cancel_reversal,
    drop_idempotent,
    drop_sign_under_even,
    subtract_for_negation,
    add_for_negation,
    swap_for_negation,
    cancel_signs,
    negate,
]
