"""Learned layers that are wide enough for a cost model to care, between the ops that they commute with."""

from __future__ import annotations

import math

import numpy as np

from .operands import Facts, Operand, Shape
from .scope import RUNS, Scope

WIDE = 128
_LEARNED = Facts(1.5, fraction=24)


def _learned(scope: Scope, shape: Shape) -> Operand:
    """Weights between 0.5 and 1.5. They are the same in every run, but no arithmetic on them is exact."""
    name = scope.node("Const", f"random:f32[{','.join(map(str, shape))}]")
    return Operand(name, "f32", shape, _LEARNED)


def _start(scope: Scope, *shape: int) -> Operand:
    """Finite, since the order of sums decides between NaN and infinity."""
    return scope.placeholder("f32", shape, [scope.array("f32", shape, special=0) for _ in range(RUNS)])


def _step(
    scope: Scope, op: str, *inputs: Operand, shape: Shape, facts: Facts | None = None, **attrs: object
) -> Operand:
    """A node that stays out of the pool, where its size would be a burden. Now and then it waits, or is also read."""
    controls = [scope.random.choice(scope.awaitable)] if scope.awaitable and scope.chance(0.03) else []
    name = scope.node(op, *inputs, controls=controls, **attrs)
    value = Operand(name, "f32", shape, (facts or inputs[0].facts).inexact().rounded_to("f32"))
    if scope.chance(0.04):
        scope.draft.fetches.append(value)
    return value


def _product(scope: Scope, x: Operand, width: int, weights: Operand | None = None) -> Operand:
    depth, flipped = x.shape[-1], weights is not None or scope.chance(0.4)
    weights = weights or _learned(scope, (width, depth) if flipped else (depth, width))
    op, flag = ("MatMul", "transpose_b") if x.rank == 2 else ("BatchMatMulV2", "adj_y")
    facts = (x.facts * weights.facts).summed(depth)
    return _step(scope, op, x, weights, shape=(*x.shape[:-1], width), facts=facts, **{flag: flipped})


def _layer(scope: Scope, x: Operand, width: int) -> Operand:
    shape, depth = (*x.shape[:-1], width), x.shape[-1]
    if x.rank == 4 and scope.chance(0.8):
        window = scope.one_of(1, 1, 1, 1, 2)
        kernel = _learned(scope, (window, window, depth, width))
        facts = (x.facts * kernel.facts).summed(window * window * depth)
        y = _step(scope, "Conv2D", x, kernel, shape=shape, facts=facts, strides=[1] * 4, padding=b"SAME")
    elif x.rank > 2 and scope.chance(0.4):
        y = _reshaped(scope, _product(scope, _reshaped(scope, x, (x.size // depth, depth)), width), shape)
    else:
        y = _product(scope, x, width)
    if scope.chance(0.4):
        return y
    bias = _learned(scope, (width,))
    return _step(scope, "BiasAdd", y, bias, shape=shape, facts=y.facts + bias.facts)


def _reshaped(scope: Scope, x: Operand, shape: Shape) -> Operand:
    return _step(scope, "Reshape", x, scope.constant([-1, *shape[1:]]), shape=shape)


def _of_known_shape(scope: Scope, x: Operand) -> Operand:
    return _step(scope, "Reshape", x, scope.constant(x.shape), shape=x.shape) if scope.chance(0.8) else x


def _transposed(scope: Scope, x: Operand, order: list[int]) -> Operand:
    return _step(scope, "Transpose", x, scope.constant(order), shape=tuple(x.shape[axis] for axis in order))


def _scaled(scope: Scope, x: Operand) -> Operand:
    factor = scope.constant(scope.one_of(0.125, 3.0, -0.5), "f32")
    return _step(scope, scope.one_of("Mul", "RealDiv"), x, factor, shape=x.shape, facts=x.facts * Facts(8))


def _averaged(scope: Scope, x: Operand) -> Operand:
    facts, kind = x.facts.summed(math.prod(x.shape[:-1])), scope.one_of("Mean", "AvgPool", "resize")
    if x.rank != 4 or kind == "Mean":
        axes = sorted(scope.random.sample(range(x.rank), scope.one_of(1, min(2, x.rank - 1))))
        keeps = x.rank - len(axes) < 2 or scope.chance(0.5)
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keeps or axis not in axes)
        return _step(scope, "Mean", x, scope.constant(axes), shape=shape, facts=facts, keep_dims=keeps)
    batch, height, width, channels = x.shape
    if kind == "AvgPool":
        shape, window = (batch, -(-height // 2), -(-width // 2), channels), [1, 2, 2, 1]
        return _step(scope, kind, x, shape=shape, facts=facts, ksize=window, strides=window, padding=b"SAME")
    return _resized(scope, x)


def _resized(scope: Scope, x: Operand) -> Operand:
    (batch, *_, channels), facts = x.shape, x.facts.summed(4)
    size = scope.one_of((1, 2), (5, 7), (6, 6))
    op, shape = scope.one_of("ResizeBilinear", "ResizeNearestNeighbor"), (batch, *size, channels)
    return _step(scope, op, x, scope.constant(size), shape=shape, facts=facts, half_pixel_centers=scope.chance(0.5))


def layers_and_averages(scope: Scope) -> None:
    x = _start(scope, *scope.one_of((4, 3), (2, 4, 3), (1, 3, 4, 2), (2, 3, 3, 2)))
    for _ in range(scope.one_of(2, 3, 4)):
        x = _layer(scope, x, scope.one_of(2, 8, 24, WIDE)) if scope.chance(0.6) else _averaged(scope, x)
    scope.draft.fetches.append(x)


def decoder_stage(scope: Scope) -> None:
    x = _of_known_shape(scope, _layer(scope, _start(scope, 1, 2, 3, 2), 24))
    scope.draft.fetches.append(_layer(scope, _resized(scope, x), scope.one_of(8, 24)))


def wide_product(scope: Scope) -> None:
    x = _layer(scope, _start(scope, *scope.one_of((1, 2), (3, 2), (3, 2, 2))), WIDE)
    x = _step(scope, "Abs", _of_known_shape(scope, x), shape=x.shape)
    tied = _learned(scope, (WIDE, WIDE)) if scope.chance(0.5) else None
    scope.draft.fetches.append(_product(scope, _scaled(scope, x) if scope.chance(0.3) else x, WIDE, tied))
    if tied:
        row = scope.placeholder("i32", (), [np.array(scope.random.randrange(WIDE), np.int32) for _ in range(RUNS)])
        scope.draft.fetches.append(_step(scope, "GatherV2", tied, row, scope.constant(0), shape=(WIDE,)))


def attention(scope: Scope) -> None:
    x, depth = _start(scope, 1, 4, 2, 2), scope.one_of(2, 8)
    flags = {"adj_x": scope.chance(0.3), "adj_y": scope.chance(0.5)}
    left, right = (_step(scope, "Abs", y, shape=y.shape) for y in (_layer(scope, x, depth), _layer(scope, x, depth)))
    left = _transposed(scope, left, [0, 2, 3, 1] if flags["adj_x"] else [0, 2, 1, 3])
    right = _transposed(scope, right, [0, 2, 1, 3] if flags["adj_y"] else [0, 2, 3, 1])
    left = _scaled(scope, left) if scope.chance(0.3) else left
    facts = (left.facts * right.facts).summed(depth)
    scores = _step(scope, "BatchMatMulV2", left, right, shape=(1, 2, 4, 4), facts=facts, **flags)
    scores = _transposed(scope, scores, [0, 1, 3, 2]) if scope.chance(0.5) else scores
    scope.draft.fetches.append(_scaled(scope, scores) if scope.chance(0.5) else scores)


def one_hot_product(scope: Scope) -> None:
    classes, dtype = 2 * WIDE, scope.one_of("i32", "i64")
    ids = [np.array(scope.random.choices((-7, -1, 0, 5, classes - 1, classes, 2**31 - 1), k=3)) for _ in range(RUNS)]
    fed = scope.placeholder(dtype, (3,), [array.astype(f"int{dtype[1:]}") for array in ids])
    on, off = (scope.constant(number, "f32") for number in scope.one_of((1, 0), (1, 0), (1, 0), (2, 0), (1, 0.5)))
    parts = [_step(scope, "OneHot", fed, scope.constant(classes), on, off, shape=(3, classes), facts=Facts(2))]
    for _ in range(scope.one_of(0, 1, 2)):
        parts.insert(scope.random.randrange(len(parts) + 1), _start(scope, 3, 2))
    x = parts[0]
    if parts[1:]:
        shape, bound = (3, sum(part.shape[1] for part in parts)), max(part.facts.bound for part in parts)
        x = _step(scope, "ConcatV2", *parts, scope.constant(scope.one_of(1, -1)), shape=shape, facts=Facts(bound))
    scope.draft.fetches.append(_layer(scope, x, WIDE // 2))


def loop_with_invariants(scope: Scope) -> None:
    """A While that may run no iteration, whose body projects a variable that may be the same in each."""
    memory, name = _start(scope, 2, 3), scope.draft.name("invariants")
    width, arguments = 16 * WIDE, "i: i32, n: i32, h: f32, m: f32"
    body = [
        f"p = MatMul(m, random:f32[3,{width}])",
        scope.one_of("k = Abs(p)", f"k = BiasAdd(p, random:f32[{width}])", "k = Mul(p, 0.5)", "k = Maximum(p, h)"),
        "s = Maximum(h, k)\nj = AddV2(i, 1)\nturned = Neg(m)",
        f"return j, n, s, {scope.one_of('m', 'm', 'm', 'turned')}",
    ]
    scope.draft.functions.append(f"def {name}_test({arguments}) {{\nr = Less(i, n)\nreturn r\n}}")
    scope.draft.functions.append("\n".join([f"def {name}({arguments}) {{", *body, "}"]))
    count = scope.placeholder("i32", (), [np.array(scope.one_of(0, 1, 3), np.int32) for _ in range(RUNS)])
    initial = _product(scope, _start(scope, 2, 2), width)
    functions = {"cond": f"@{name}_test", "body": f"@{name}"}
    loop = scope.node("StatelessWhile", scope.constant(0), count, initial, memory, **functions)
    facts = initial.facts | ((memory.facts * _LEARNED).summed(3) + _LEARNED)
    scope.draft.fetches.append(
        _step(scope, "Abs", Operand(f"{loop}:2", "f32", initial.shape, facts), shape=initial.shape)
    )


PATTERNS = {
    decoder_stage: 0.4,
    loop_with_invariants: 0.3,
    layers_and_averages: 1.5,
    wide_product: 1,
    attention: 0.5,
    one_hot_product: 0.5,
}
