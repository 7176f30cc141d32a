"""Randomness that cannot show, such as dropout at a rate of 0, however it is spelled."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Array
from ..common.operands import ADDS, keeps_shape, uniform

_UNIFORM = ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")
_NORMAL = ("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2")
DRAWS = (*_UNIFORM, *_NORMAL)
_MAX_DEVIATIONS = 64  # Box-Muller on a float of limited precision gives less than 9
_LONGEST = 8  # steps from a draw to its mask

# With one operand constant, each of these is monotonic in the other, rounding included.
_MONOTONIC: dict[str, Callable[..., Array]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Floor": np.floor,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
}


@rule(*_MONOTONIC)
def drop_idle_draw(node: Node, new: Builder) -> Value | None:
    """f(random(shape)) = fill(shape, c), where f is monotonic and gives c for both the least and the greatest draw"""
    steps: list[tuple[Node, Value]] = []
    value = node.outputs[0]
    while value.op in _MONOTONIC and len(steps) < _LONGEST and (x := _varying_operand(value.node)):
        steps.append((value.node, x))
        value = x
    ends = _extremes(value)
    if ends is None or not steps:
        return None
    for step, x in reversed(steps):
        operands = [ends if item is x else np.array(uniform(item), ends.dtype) for item in step.inputs]
        with np.errstate(all="ignore"):
            ends = _MONOTONIC[step.op](*operands)
        if not np.isfinite(ends).all():
            return None
    if not ends.any() and all(reader.op in ADDS for reader in node.outputs[0].readers) and not node.preserved:
        ends = np.abs(ends) if np.signbit(ends[0]) != np.signbit(ends[1]) else ends  # noise whose sign is random
    if ends[:1].tobytes() != ends[1:].tobytes():  # -0.0 is not 0.0
        return None
    return new.op("Fill", value.inputs[0], new.constant(np.asarray(ends[0])))


@rule(*DRAWS)
def drop_unread_draw(node: Node, new: Builder) -> Value | None:
    """random(shape) = fill(shape, 0), where only control edges lead from it"""
    [draw] = node.outputs
    if draw.readers or node.preserved or not node.control_users or draw.dtype is None:
        return None
    return new.op("Fill", node.inputs[0], new.constant(np.zeros((), draw.dtype)))


@rule("Cast")
def cast_in_mask(node: Node, new: Builder) -> Value | None:
    """cast(fill(shape, true)) = fill(shape, 1), and so for false"""
    target = node.outputs[0].dtype
    match node.inputs:
        case [Value("Fill", [shape, filler])] if target is not None and target.kind in "fiu":
            truth = filler.constant
            if truth is None or truth.dtype != np.bool_:
                return None
            return new.op("Fill", shape, new.constant(truth.astype(target)))
        case _:
            return None


def _varying_operand(node: Node) -> Value | None:
    """The one operand that is not a single number throughout, if the others leave its shape as it is."""
    varying = [value for value in node.inputs if uniform(value) is None]
    if len(varying) != 1:
        return None
    [x] = varying
    return x if all(keeps_shape(x, value) for value in node.inputs) else None


def _extremes(draw: Value) -> Array | None:
    dtype = draw.dtype
    if draw.op not in DRAWS or dtype is None or dtype.kind != "f":
        return None
    # TensorFlow fills the mantissa of a number in [1, 2) with random bits, and subtracts 1.
    ends = (0, 1 - np.finfo(dtype).eps) if draw.op in _UNIFORM else (-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    return np.array(ends, dtype)


RULES = [drop_idle_draw, drop_unread_draw, cast_in_mask]
