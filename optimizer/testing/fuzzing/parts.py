"""Layers of which only a part is read, on tensors large enough for it to pay to compute just that part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .algebra import apply, combine
from .layout import concatenate, pad, shape_of, transpose
from .operands import Facts, Operand
from .scope import Scope

_MAX_BOUND = 4096


def sequence_model(scope: Scope) -> None:
    x = scope.placeholder("f32", (scope.one_of(1, 2, 3), scope.one_of(12, 24, 32), 8))
    for _ in range(scope.random.randint(1, 4)):
        layer = scope.one_of(_pointwise, _pointwise, _dense, _dense, _centered, _attention, _rearranged)
        x = layer(scope, x) if x.facts.bound < _MAX_BOUND else x
    _read_parts(scope, x)


def image_model(scope: Scope) -> None:
    x = scope.placeholder("f32", (scope.one_of(1, 2), scope.one_of(15, 16, 24), scope.one_of(16, 21, 24), 2))
    for _ in range(scope.random.randint(1, 3)):
        y = _convolution(scope, x, scope.one_of(1, 1, 2, 3, 3), scope.one_of(1, 1, 1, 2))
        y = scope.one_of(_pointwise, _pointwise, _resampled)(scope, y) if scope.chance(0.7) else y
        x = combine(scope, "AddV2", x, y) if x.shape == y.shape and scope.chance(0.6) else y
        if min(x.shape[1:3]) < 6 or x.facts.bound > _MAX_BOUND:
            break
    if scope.chance(0.45):
        _read_parts(scope, x)
        return
    stride = scope.one_of(2, 2, 3)
    for _ in range(scope.one_of(1, 1, 2)):
        _convolution(scope, x, 1 if scope.chance(0.9) else 2, stride if scope.chance(0.9) else 1)


def _weights(scope: Scope, *shape: int) -> Operand:
    return scope.constant(scope.array("f32", shape, special=0), "f32")


def _pointwise(scope: Scope, x: Operand) -> Operand:
    match scope.random.randrange(5):
        case 0:
            return apply(scope, scope.one_of("Relu", "Neg", "Abs", "StopGradient"), x)
        case 1:
            bias = _weights(scope, x.shape[-1])
            return scope.arithmetic("BiasAdd", x, bias, facts=x.facts + bias.facts)
        case 2:
            return combine(scope, "AddV2", x, _weights(scope, x.shape[-2], 1))
        case _:
            shape = tuple(1 if scope.chance(0.3) else size for size in x.shape[scope.one_of(0, 0, 1) :])
            return combine(scope, scope.one_of("AddV2", "Mul", "Sub"), x, scope.placeholder("f32", shape))


def _reshaped(scope: Scope, x: Operand, like: Operand, tail: Sequence[int]) -> Operand:
    """To the batch and the length of `like`, which are constants or are read off it, and then `tail`."""
    shape = (*like.shape[:2], *tail)
    if scope.chance(0.4):
        return scope.op("Reshape", x, scope.constant([scope.one_of(-1, shape[0]), *shape[1:]]), shape=shape)
    measured, bounds = shape_of(scope, like), [scope.constant([number]) for number in (0, 2, 1)]
    front = scope.op("StridedSlice", measured, *bounds, shape=[2])
    sizes = scope.op("ConcatV2", front, scope.constant(tail), scope.constant(0), shape=[len(shape)], facts=Facts(32))
    return scope.op("Reshape", x, sizes, shape=shape)


def _dense(scope: Scope, x: Operand) -> Operand:
    batch, length, width = x.shape
    kernel = _weights(scope, width, width)
    facts = (x.facts * kernel.facts).summed(width)
    if scope.chance(0.3):
        return scope.arithmetic("BatchMatMulV2", x, kernel, facts=facts, shape=x.shape, adj_y=scope.chance(0.3))
    rows = scope.op("Reshape", x, scope.constant([-1, width]), shape=(batch * length, width))
    y = scope.arithmetic("MatMul", rows, kernel, facts=facts, shape=rows.shape, transpose_b=scope.chance(0.3))
    y = combine(scope, "AddV2", y, rows) if scope.chance(0.3) else y
    return _reshaped(scope, y, x, [width])


def _centered(scope: Scope, x: Operand) -> Operand:
    axis = scope.one_of(1, 2, 2, -1)
    shape = [1 if i == axis % 3 else size for i, size in enumerate(x.shape)]
    total = scope.arithmetic(
        "Sum", x, scope.constant([axis]), facts=x.facts.summed(x.shape[axis]), shape=shape, keep_dims=True
    )
    return combine(scope, "Sub", x, total)


def _attention(scope: Scope, x: Operand) -> Operand:
    batch, length, width = x.shape
    heads = transpose(scope, _reshaped(scope, x, x, [2, width // 2]), [0, 2, 1, 3])
    facts = (x.facts * x.facts).summed(width // 2)
    scores = scope.arithmetic("BatchMatMulV2", heads, heads, facts=facts, shape=(batch, 2, length, length), adj_y=True)
    scores = apply(scope, "Relu", scores)
    facts = (scores.facts * x.facts).summed(length)
    mixed = scope.arithmetic("BatchMatMulV2", scores, heads, facts=facts, shape=heads.shape)
    return _reshaped(scope, transpose(scope, mixed, [0, 2, 1, 3]), x, [width])


def _rearranged(scope: Scope, x: Operand) -> Operand:
    batch, length, width = x.shape
    match scope.random.randrange(4):
        case 0:  # the two axes change places without their elements moving, so no slice can pass
            y = scope.op("Reshape", x, scope.constant([-1, width, length]), shape=(batch, width, length))
            return transpose(scope, y, [0, 2, 1])
        case 1:
            return concatenate(scope, [x, _pointwise(scope, x)], 1) if length <= 16 else x
        case 2:
            filled = scope.op(
                "Fill", shape_of(scope, x), two := scope.constant(2, "f32"), shape=x.shape, dtype="f32", facts=two.facts
            )
            return combine(scope, "Sub", filled, x)
        case _:
            return _indexed(scope, x, 1, slice(scope.one_of(None, 2), None, scope.one_of(1, 2)))


def _convolution(scope: Scope, x: Operand, window: int, stride: int) -> Operand:
    op, padding = scope.one_of("Conv2D", "Conv2D", "DepthwiseConv2dNative"), scope.one_of("SAME", "SAME", "VALID")
    kernel = _weights(scope, window, window, 2, 2 if op == "Conv2D" else 1)
    extent = [-(-(size if padding == "SAME" else size - window + 1) // stride) for size in x.shape[1:3]]
    attrs: dict[str, Any] = {"strides": [1, stride, stride, 1], "padding": padding.encode()}
    facts = (x.facts * kernel.facts).summed(2 * window * window)
    return scope.arithmetic(op, x, kernel, facts=facts, shape=(x.shape[0], *extent, 2), **attrs)


def _resampled(scope: Scope, x: Operand) -> Operand:
    batch, height, width, depth = x.shape
    if scope.chance(0.4):
        return pad(scope, x, [[0, 0], [scope.one_of(0, 2), 1], [1, scope.one_of(0, 1)], [0, 0]])
    if scope.chance(0.4) and height < 16:
        sizes = scope.constant([2 * height, 2 * width])
        return scope.op("ResizeNearestNeighbor", x, sizes, shape=(batch, 2 * height, 2 * width, depth))
    window, stride = scope.one_of(1, 2, 3), scope.one_of(1, 2)
    shape = (batch, -(-height // stride), -(-width // stride), depth)
    attrs: dict[str, Any] = {"ksize": [1, window, window, 1], "strides": [1, stride, stride, 1], "padding": b"SAME"}
    return scope.arithmetic("AvgPool", x, facts=x.facts.inexact(2), shape=shape, **attrs)


def _read_parts(scope: Scope, x: Operand) -> None:
    axis = scope.one_of(1, 1, 1, 1, 2, x.rank - 1, 0)
    size = x.shape[axis]
    for _ in range(scope.one_of(1, 1, 1, 2)):
        at = scope.one_of(0, 0, size - 1, scope.random.randrange(size))
        match scope.random.randrange(7):
            case 0 | 1:
                _indexed(scope, x, axis, scope.one_of(at, at - size))
            case 2:
                part = _indexed(scope, x, axis, slice(-1, None, 1) if at == size - 1 else slice(at, at + 1, 1))
                shape = part.shape[:axis] + part.shape[axis + 1 :]
                scope.op("Squeeze", part, shape=shape, attrs={"squeeze_dims": [axis]})
            case 3:
                _indexed(scope, x, axis, slice(scope.one_of(None, at), scope.one_of(None, -1), scope.one_of(1, 3, 4)))
            case 4:
                count = min(size - at, scope.one_of(1, 3))
                begin, sizes = ([n if i == axis else rest for i in range(x.rank)] for n, rest in ((at, 0), (count, -1)))
                shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
                scope.op("Slice", x, scope.constant(begin), scope.constant(sizes), shape=shape)
            case 5:
                indices = scope.constant(scope.random.choices(range(size), k=3) if scope.chance(0.8) else at)
                shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
                scope.op("GatherV2", x, indices, scope.constant(axis), shape=shape)
            case _:
                _pieces(scope, x, axis)


def _pieces(scope: Scope, x: Operand, axis: int) -> None:
    """A Split or an Unpack, of whose outputs few are read."""
    size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    if size % 4 or scope.chance(0.4):
        count, shape, name = size, (*before, *after), scope.node("Unpack", x, num=size, axis=axis)
    else:
        count, shape, name = 4, (*before, size // 4, *after), scope.node("Split", scope.constant(axis), x, num_split=4)
    for port in scope.random.choices(range(count), k=scope.one_of(1, 1, 2)):
        apply(scope, "Neg", Operand(f"{name}:{port}" if port else name, x.dtype, shape, x.facts))


def _indexed(scope: Scope, x: Operand, axis: int, index: int | slice) -> Operand:
    """`x[:, index]`, or the same with an ellipsis before it."""
    trailing = x.rank - 1 - axis
    entry, count = (1, 2 + trailing) if scope.chance(0.3) else (axis, axis + 1)
    others, own = (1 << count) - 1 & ~(1 << entry), 1 << entry
    masks = {"begin_mask": others, "end_mask": others, "ellipsis_mask": int((entry, count) != (axis, axis + 1))}
    if isinstance(index, int):
        numbers = (index, index + 1, 1)
        masks["shrink_axis_mask"] = own
    else:
        numbers = (index.start or 0, index.stop or 0, index.step)
        masks["begin_mask"] |= own * (index.start is None)
        masks["end_mask"] |= own * (index.stop is None)
    bounds = [
        scope.constant([number if i == entry else rest for i in range(count)])
        for number, rest in zip(numbers, (0, 0, 1), strict=True)
    ]
    shape = np.shape(np.empty(x.shape)[(slice(None),) * axis + (index,)])
    return scope.op("StridedSlice", x, *bounds, shape=shape, attrs=masks)


PATTERNS = {sequence_model: 2, image_model: 1}
