"""Graphs whose gradients are compared: exact arithmetic, ops that cut a gradient, and activations at their corners."""

from __future__ import annotations

from . import algebra, layout
from .algebra import combine
from .scope import Scope


def cut_gradient(scope: Scope) -> None:
    x = scope.pick(("f32",))
    if scope.chance(0.3):
        x = combine(scope, "Mul", x, scope.filled(scope.one_of(1, 2, -1), x.dtype, ()))
    cut = scope.op(scope.one_of("StopGradient", "StopGradient", "StopGradient", "PreventGradient"), x)
    combine(scope, scope.one_of("Mul", "AddV2", "Sub"), x, cut)


def overridden_gradient(scope: Scope) -> None:
    """As under `gradient_override_map`: the value of one op, with the gradient of another."""
    x = scope.pick(("f32",))
    op, gradient = scope.one_of(("Identity", b"Neg"), ("Identity", b"Relu"), ("Neg", b"Identity"))
    y = scope.op(op, x, attrs={"_gradient_op_type": gradient})
    combine(scope, "AddV2", scope.op(op, y if scope.chance(0.5) else x), y)


PATTERNS = {
    cut_gradient: 5,
    overridden_gradient: 2,
    algebra.activation: 5,
    algebra.binary: 5,
    algebra.neutral: 3,
    algebra.relay: 2,
    algebra.undone: 1,
    layout.reshapes: 1,
    layout.transposes: 1,
}
