"""Values on which the last bit, or the sign of a zero, becomes a different answer.

The arithmetic before each jump is exact but for one correctly rounded op, so every judge gives the same result.
"""

from __future__ import annotations

import math

import numpy as np

from .operands import Facts, Operand, Shape
from .scope import RUNS, Scope


def scale_before_step(scope: Scope) -> None:
    """A layer of whole numbers, then a scale that brings many of its results onto a step."""
    if scope.depth:
        return
    divisor, rows, inner = scope.one_of(3, 7, 10, 41, 49), scope.one_of(3, 4), scope.one_of(2, 3)
    is_image = scope.chance(0.3)
    lead = (1, 1) if is_image else ()
    x = _input(scope, (*lead, rows, inner), [float(divisor * n) for n in range(-2, 6)])
    weights = scope.constant(np.reshape(scope.random.choices(range(-3, 8), k=inner * 3), (*lead, inner, 3)), "f32")
    if is_image:
        y = scope.node("Conv2D", x, weights, strides=[1, 1, 1, 1], padding=b"VALID")
    else:
        y = scope.node("MatMul", x, weights)
    if scope.chance(0.4):
        y = scope.node("BiasAdd", y, scope.constant([divisor, 0, -divisor], "f32"))
    op, number = scope.one_of(("Mul", 1 / divisor), ("RealDiv", divisor))
    y = scope.node(op, y, scope.constant(number, "f32"))
    if scope.chance(0.3):
        y = scope.node(scope.one_of("Identity", "Neg", "Abs"), y)
    _step(scope, y, (*lead, rows, 3))


def _step(scope: Scope, y: str, shape: Shape) -> None:
    match scope.random.randrange(3):
        case 0:
            name, dtype = scope.node(scope.one_of("Floor", "Ceil"), y), "f32"
        case 1:
            name, dtype = scope.node("Cast", y, DstT="i32"), "i32"
        case _:
            whole = scope.constant(scope.random.choices(range(12), k=shape[-1]), "f32")
            name, dtype = scope.node(scope.one_of("Equal", "Less", "GreaterEqual"), y, whole), "bool"
    scope.draft.fetches.append(scope.add(Operand(name, dtype, shape, Facts(128, signed=False))))


def signed_zero(scope: Scope) -> None:
    """An identity that holds but for the sign of a zero, then an op that shows that sign."""
    if scope.depth:
        return
    shape = (scope.one_of(4, 6),)
    x, other = (_input(scope, shape, [0.0, -0.0, -0.0, 1.0]) for _ in range(2))
    zero = scope.constant(scope.one_of(0.0, 0.0, -0.0), "f32")
    match scope.random.randrange(5):
        case 0:
            y = scope.node(scope.one_of("AddV2", "Sub"), x, zero)
        case 1:
            y = scope.node(scope.one_of("AddV2", "Sub"), zero, x)
        case 2:
            y = scope.node("Neg", scope.node("Sub", x, other))
        case 3:
            y = scope.node("BiasAdd", scope.node("Reshape", x, scope.constant([-1, 1])), scope.constant([0], "f32"))
            shape = (*shape, 1)
        case _:
            y = scope.node(scope.one_of("AddV2", "Sub"), x, scope.node("Neg", other))
    if scope.chance(0.3):
        y = scope.node("Mul", y, scope.constant(scope.one_of(2, -0.5), "f32"))
    minus_one = scope.constant(-1, "f32")
    name = scope.node("Atan2", y, minus_one) if scope.chance(0.6) else scope.node("RealDiv", minus_one, y)
    scope.draft.fetches.append(Operand(name, "f32", shape, Facts(4, error=1e-5, finite=False)))


def _input(scope: Scope, shape: Shape, palette: list[float]) -> Operand:
    """A placeholder for this pattern alone."""
    draws = (scope.random.choices(palette, k=math.prod(shape)) for _ in range(RUNS))
    x = scope.placeholder("f32", shape, [np.array(numbers, np.float32).reshape(shape) for numbers in draws])
    scope.pool.remove(x)
    return x


PATTERNS = {scale_before_step: 1.0, signed_zero: 1.0}
