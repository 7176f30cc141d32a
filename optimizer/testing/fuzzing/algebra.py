"""Element-wise ops and reductions, leaning toward the identities that hold and those that only seem to."""

from __future__ import annotations

import math

import numpy as np
from attrs import evolve

from .operands import FLOATS, INDICES, NUMBERS, Facts, Operand, broadcast, either
from .scope import RUNS, Scope

_COMPARISONS = ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")
_SMOOTH = ("Tanh", "Sigmoid", "Softplus", "Elu", "Sin", "Erf", "Softsign")
_RELAYS = ("Identity", "Identity", "Identity", "StopGradient", "Snapshot", "PreventGradient")


def combine(scope: Scope, op: str, x: Operand, y: Operand) -> Operand:
    if op in ("Maximum", "Minimum"):
        return scope.op(op, x, y, shape=broadcast(x, y), facts=either([x, y]).unsigned())
    if op == "SquaredDifference":
        return scope.arithmetic(op, x, y, facts=(x.facts + y.facts) * (x.facts + y.facts))
    return scope.arithmetic(op, x, y, facts=x.facts * y.facts if op == "Mul" else x.facts + y.facts)


def apply(scope: Scope, op: str, x: Operand) -> Operand:
    if op == "Square":
        return scope.arithmetic(op, x, facts=x.facts * x.facts)
    if op in _SMOOTH:
        return scope.arithmetic(op, x, facts=x.facts.inexact(2))
    return scope.op(op, x, facts=x.facts.unsigned() if op.startswith("Relu") else x.facts)


def binary(scope: Scope) -> None:
    x = scope.pick()
    op = scope.one_of("AddV2", "AddV2", "Add", "Sub", "Sub", "Mul", "Mul", "Maximum", "Minimum", "SquaredDifference")
    x, y = _in_any_order(scope, x, scope.partner(x))
    combine(scope, op, x, y)
    if scope.chance(0.15):
        combine(scope, op, y, x)


def unary(scope: Scope) -> None:
    x = scope.pick()
    ops = ["Neg", "Neg", "Abs", "Square", *(("Relu", "Relu6") if x.dtype in FLOATS else ())]
    ops += scope.random.sample(_SMOOTH, 2) if x.dtype in ("f32", "f64") else ()
    ops += ["Floor", "Ceil", "Round"] if x.dtype in FLOATS and x.facts.exact else ()
    op = scope.random.choice(ops)
    x = apply(scope, op, x)
    if x.is_modest and scope.chance(0.5):
        apply(scope, op if scope.chance(0.5) else scope.random.choice(ops[:4]), x)


def relay(scope: Scope) -> None:
    x = scope.pick((*NUMBERS, "bool"))
    if scope.chance(0.25):
        y = scope.pick()
        name = scope.node("IdentityN", x, y)
        scope.add(x.named(name))
        scope.add(y.named(f"{name}:1"))
    elif scope.chance(0.4) and scope.awaitable:
        group = scope.node("NoOp", controls=scope.random.choices(scope.awaitable, k=scope.one_of(1, 2, 3)))
        scope.awaitable.append(group)
        scope.add(x.named(scope.node("Identity", x, controls=[group])))
    else:
        scope.op(scope.one_of(*_RELAYS), x)


def neutral(scope: Scope) -> None:
    x = scope.pick()
    op = scope.one_of("AddV2", "Sub", "Mul", "Mul", "divide")
    number = scope.one_of(0, 0, 0, 1) if op in ("AddV2", "Sub") else scope.one_of(1, 1, 1, 0, 0, -1, 2)
    if op == "divide":
        _divide(scope, x, scope.one_of(1, 1, -1, 2, 4))
        return
    if number in (0, 1) and scope.chance(0.2):
        other = scope.op("OnesLike" if number else "ZerosLike", scope.partner(x), facts=Facts())
    else:
        other = scope.filled(number, x.dtype, scope.broadcastable(x.shape))
    combine(scope, op, *_in_any_order(scope, x, other))


def _divide(scope: Scope, x: Operand, number: int) -> Operand:
    """By a power of two, which is exact."""
    divisor = scope.constant(np.full(scope.broadcastable(x.shape), number), x.dtype)
    if x.dtype in INDICES:
        op = scope.one_of("Div", "FloorDiv", "FloorMod", "TruncateDiv", "Mod")
        return scope.arithmetic(op, x, divisor, facts=x.facts | divisor.facts)
    op = "FloorDiv" if x.facts.exact and x.dtype != "f16" and scope.chance(0.2) else scope.one_of("RealDiv", "Div")
    facts = evolve(x.facts, fraction=x.facts.fraction + 2, signed=x.facts.signed and op != "FloorDiv")
    return scope.arithmetic(op, x, divisor, facts=facts)


def undone(scope: Scope) -> None:
    """An op and then its inverse, which integers and rounding do not honour."""
    x = scope.pick(scope.one_of(("f32",), INDICES), exact=True)
    if x.dtype in INDICES:
        y = scope.partner(x)
        if scope.chance(0.4):
            combine(scope, "Mul", _divide(scope, x, scope.one_of(1, 2)), scope.constant(2, x.dtype))
        else:
            combine(scope, "Sub", combine(scope, "AddV2", x, y), scope.one_of(x, y))
        return
    large = scope.constant(2.0**23 * 1.5, x.dtype)
    coarse = Facts(x.facts.bound + 1, 0, 0.0, x.facts.finite, signed=False)
    raised = scope.node("AddV2", x, large)
    lowered = scope.node("Sub", raised, large)
    scope.draft.vital.add(lowered)
    scope.add(Operand(lowered, x.dtype, x.shape, coarse))


def quotient(scope: Scope) -> None:
    """The divisor is exact, so it is either zero or well away from it."""
    y = scope.find(lambda y: y.dtype in ("f32", "f64") and y.facts.exact and y.facts.signed and y.facts.fraction < 4)
    y = y or scope.fresh("f32", scope.shape())
    inverse = Facts(2.0**y.facts.fraction, finite=False).inexact()
    if scope.chance(0.3):
        result = scope.arithmetic(scope.one_of("Reciprocal", "Rsqrt"), y, facts=inverse)
        if scope.chance(0.3):
            scope.arithmetic("Reciprocal", result, facts=(y.facts | inverse).inexact(2))
        return
    x = scope.one_of(y, scope.partner(y, exact=True), scope.filled(scope.one_of(0, 1), y.dtype, ()))
    if scope.chance(0.3):
        y = scope.arithmetic("Sqrt", y, facts=evolve(y.facts.inexact(), finite=False))
    scope.arithmetic(scope.one_of("RealDiv", "RealDiv", "DivNoNan"), x, y, facts=x.facts * inverse)


def power(scope: Scope) -> None:
    x = scope.pick(("f32", "f64"), exact=True)
    exponent = scope.one_of(0, 1, 2, 2, 3, 0.5, *((-1, -0.5) if x.facts.signed and x.facts.fraction < 4 else ()))
    bound = x.facts.bound**exponent if exponent > 0 else 8
    y = scope.constant(np.full(scope.broadcastable(x.shape), exponent), x.dtype)
    scope.arithmetic("Pow", x, y, facts=Facts(bound, finite=False).inexact())


def exponential(scope: Scope) -> None:
    x = scope.find(lambda x: x.dtype == "f32" and x.facts.bound <= 3 and x.facts.exact)
    x = x or scope.fresh("f32", scope.shape())
    y = scope.arithmetic("Exp", x, facts=x.facts.inexact(8))
    if scope.chance(0.5):
        combine(scope, "Sub", y, scope.filled(1, x.dtype, scope.broadcastable(x.shape)))
    else:
        shifted = scope.node("AddV2", scope.constant(1, x.dtype), x)
        facts = Facts(2.0 + x.facts.fraction, finite=False).inexact().rounded_to(x.dtype)
        scope.add(Operand(scope.node("Log", shifted), x.dtype, x.shape, facts))


def activation(scope: Scope) -> None:
    """Spelled out, where one op would do or nearly do."""
    x = scope.pick(("f32",))

    def number(*options: float) -> Operand:
        return scope.filled(scope.one_of(*options), x.dtype, scope.broadcastable(x.shape) if scope.chance(0.2) else ())

    match scope.random.randrange(7):
        case 0:
            combine(scope, "Minimum", apply(scope, "Relu", x), number(6, 6, 2))
        case 1:
            positive = combine(scope, "Maximum", *_in_any_order(scope, x, number(0, 0, 1)))
            combine(scope, "Minimum", positive, scope.filled(6, x.dtype, ()))
        case 2:
            scaled = combine(scope, "Mul", *_in_any_order(scope, x, number(0.25, 0.5, 2, -0.5, 0)))
            combine(scope, "Maximum", *_in_any_order(scope, x, scaled))
        case 3:
            combine(scope, "Mul", x, apply(scope, "Sigmoid", x))
        case 4 if x.facts.exact:
            zero, scaled = number(0, 0, 0, 1), combine(scope, "Mul", x, number(0.25, 0.5, 2, 0))
            test = scope.op(
                scope.one_of(*_COMPARISONS[:4]), x, zero, shape=broadcast(x, zero), dtype="bool", facts=Facts()
            )
            if shape := broadcast(test, scaled):
                facts = scaled.facts.unsigned() | x.facts
                scope.op("SelectV2", test, *_in_any_order(scope, x, scaled), shape=shape, dtype=x.dtype, facts=facts)
        case 5:
            scaled = combine(scope, "Mul", x, scope.filled(scope.one_of(0.5, 0.75, 3), x.dtype, ()))
            combine(scope, "Mul", scaled, number(0.25, 2, 4, 3))
        case _:
            y = scope.partner(x)
            if scope.chance(0.5):
                apply(scope, "Square", combine(scope, "Sub", x, y))
            else:
                combine(scope, scope.one_of("AddV2", "Sub", "Mul"), *_in_any_order(scope, x, apply(scope, "Neg", y)))


def add_many(scope: Scope) -> None:
    x = scope.pick()
    terms = [x, *(scope.like(x.dtype, x.shape) for _ in range(scope.one_of(0, 1, 2)))]
    scope.arithmetic("AddN", *terms, facts=either(terms).summed(len(terms)))


def compare(scope: Scope, x: Operand | None = None) -> Operand:
    x = x or scope.pick(exact=True)
    y = scope.partner(x, exact=True)
    truth = scope.op(scope.one_of(*_COMPARISONS), x, y, shape=broadcast(x, y), dtype="bool", facts=Facts())
    return scope.op("LogicalNot", truth) if scope.chance(0.4) else truth


def logic(scope: Scope) -> None:
    x = compare(scope) if scope.chance(0.6) else scope.pick(("bool",))
    if scope.chance(0.6):
        y = scope.partner(x)
        scope.op(scope.one_of("LogicalAnd", "LogicalOr"), *_in_any_order(scope, x, y), shape=broadcast(x, y))
    elif scope.chance(0.5):
        scope.op("LogicalNot", x)


def select(scope: Scope) -> None:
    x = scope.pick()
    op = scope.one_of("Select", "SelectV2")
    y = scope.like(x.dtype, x.shape) if op == "Select" else scope.partner(x)
    both = broadcast(x, y) or ()
    shape = scope.one_of((), x.shape, x.shape[:1]) if op == "Select" else scope.broadcastable(both)
    test = scope.like("bool", shape) if scope.chance(0.5) else scope.constant(np.full(shape, scope.chance(0.5)), "bool")
    test = scope.op("LogicalNot", test) if scope.chance(0.2) else test
    shape = x.shape if op == "Select" else broadcast(test, x, y)
    scope.op(op, test, x, y, shape=shape, dtype=x.dtype, facts=either([x, y]))


def casts(scope: Scope) -> None:
    x = scope.pick((*NUMBERS, "bool"))
    if not scope.depth and scope.chance(0.4):
        # Values that the narrow types cannot hold.
        dtype, numbers = scope.one_of(("f32", [1 + 3 * 2**-12, -2.75, 0.0]), ("i32", [300, -129, 2049]))
        x = scope.placeholder(dtype, (3,), [np.array(numbers, f"{dtype[0]}4")] * RUNS)
    first = x.dtype
    for step in range(scope.one_of(1, 2, 2, 3)):
        options = [*NUMBERS, "f32", "i8", "u8", "bool", *([first] * 6 if step else [])]
        x = cast(scope, x, scope.random.choice([dtype for dtype in options if _can_cast(x, dtype)]))


def _can_cast(x: Operand, dtype: str) -> bool:
    if x.dtype not in FLOATS or dtype in FLOATS:
        return True
    # Out of range, the result is the machine's own affair.
    return x.facts.exact and (dtype == "bool" or (x.facts.finite and dtype in INDICES))


def cast(scope: Scope, x: Operand, dtype: str) -> Operand:
    facts = x.facts if dtype in FLOATS else Facts(256 if dtype == "u8" else 1 if dtype == "bool" else x.facts.bound)
    attrs = {"DstT": dtype, **({"Truncate": True} if scope.chance(0.1) else {})}
    return scope.op("Cast", x, dtype=dtype, facts=facts if facts.exact else facts.rounded_to(dtype), attrs=attrs)


def reduction(scope: Scope, x: Operand | None = None) -> None:
    x = x or scope.pick(("f32", "f64", *INDICES, "bool"))
    axes = [axis for axis in range(x.rank) if scope.chance(0.8 if x.shape[axis] == 1 else 0.45)]
    terms, keep = math.prod(x.shape[axis] for axis in axes), scope.chance(0.4)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    ops = ["Sum", "Sum", *(("Mean",) if terms else ()), *(("Max", "Min") if terms and x.facts.finite else ())]
    op = scope.one_of("All", "Any") if x.dtype == "bool" else scope.random.choice(ops)
    facts = x.facts.summed(terms) if op == "Sum" else x.facts.inexact(2) if op == "Mean" else x.facts.unsigned()
    spelled = scope.constant([axis - x.rank * scope.chance(0.3) for axis in axes], scope.one_of("i32", "i32", "i64"))
    y = scope.arithmetic(op, x, spelled, facts=facts, shape=shape, keep_dims=keep)
    if y.is_modest and scope.chance(0.25):
        reduction(scope, y)


def arg_max(scope: Scope) -> None:
    x = scope.find(lambda x: x.dtype == "f32" and x.facts.exact and x.facts.finite and x.rank and x.size)
    if x is None:
        return
    x = apply(scope, scope.one_of("Relu", "Neg", "Floor", "Relu6", "Identity"), x)
    if x.facts.finite:
        axis = scope.random.randrange(x.rank)
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        op = scope.one_of("ArgMax", "ArgMin")
        scope.op(op, x, scope.constant(axis), shape=shape, dtype="i64", facts=Facts(x.shape[axis]))


def strings(scope: Scope) -> None:
    x = scope.pick(("string",), range(3))
    y = scope.partner(x)
    for pair in ((x, y), (y, x)):
        scope.op("Add", *pair, shape=broadcast(x, y))


def _in_any_order(scope: Scope, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    return (x, y) if scope.chance(0.6) else (y, x)


PATTERNS = {
    binary: 9,
    unary: 5,
    relay: 5,
    neutral: 7,
    undone: 2,
    quotient: 2,
    power: 1,
    exponential: 1,
    activation: 5,
    add_many: 1.5,
    logic: 3,
    select: 2,
    casts: 4,
    reduction: 3,
    arg_max: 0.7,
    strings: 0.3,
}
