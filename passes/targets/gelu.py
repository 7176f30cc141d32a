"""GELU in the one spelling that both converters take. TFLite has no error function, and tf2onnx no Erfc."""

from __future__ import annotations

import math

from ... import Builder, Node, Value, rule
from ..common.operands import scalar
from .lowering import is_float32, number

_ROOT_TWO = math.sqrt(2)
_ROUNDING = 2e-7  # of a float32 constant


@rule("Mul")
def spell_gelu(node: Node, new: Builder) -> Value | None:
    """x * erfc(-x / sqrt(2)) = x * (1 + erf(x / sqrt(2))) = 2 * gelu(x), up to rounding"""
    if not is_float32(node):
        return None
    for gate, other in (node.inputs, reversed(node.inputs)):
        (gate, gate_scale), (x, x_scale) = _scaled(gate), _scaled(other)
        operand = _gated(gate)
        if operand is other:
            x, x_scale = other, 1.0
        if operand is not x or is_plain_gelu(node.outputs[0]):
            continue
        error = new.op("Erf", new.op("RealDiv", x, number(new, _ROOT_TWO, x)))
        gelu = new.op("Mul", new.op("Mul", number(new, 0.5, x), x), new.op("AddV2", number(new, 1, x), error))
        scale = 2 * gate_scale * x_scale
        return gelu if scale == 1 else new.op("Mul", gelu, number(new, scale, x))
    return None


def is_plain_gelu(value: Value) -> bool:
    match value:
        case Value("Mul", [Value("Mul", [half, x]), Value("AddV2", [_, Value("Erf", [Value("RealDiv")])]) as gate]):
            return scalar(half) == 0.5 and _gated(gate) is x
        case _:
            return False


def _scaled(value: Value) -> tuple[Value, float]:
    """The value as another times a number."""
    match value:
        case Value("Mul", [a, b]) if (factor := scalar(b)) is not None:
            return a, factor
        case Value("Mul", [a, b]) if (factor := scalar(a)) is not None:
            return b, factor
        case Value("RealDiv", [a, b]) if divisor := scalar(b):
            return a, 1 / divisor
        case _:
            return value, 1.0


def _gated(gate: Value) -> Value | None:
    """The x for which this is 1 + erf(x / sqrt(2))."""
    match gate:
        case Value("Erfc", [argument]):
            wanted = -1 / _ROOT_TWO
        case Value("Add" | "AddV2", [one, Value("Erf", [argument])] | [Value("Erf", [argument]), one]):
            if scalar(one) != 1:
                return None
            wanted = 1 / _ROOT_TWO
        case _:
            return None
    x, scale = _scaled(argument)
    if x.op == "Neg" and scale * wanted < 0:
        x, scale = x.inputs[0], -scale
    return x if math.isclose(scale, wanted, rel_tol=_ROUNDING) else None
