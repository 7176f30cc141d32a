"""Ops that move elements about, and the arithmetic on shapes that steers them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .algebra import apply, cast, combine, reduction
from .operands import NUMBERS, Facts, Operand, Shape, either, listed, port_name
from .scope import Scope

_ANY = (*NUMBERS, "bool")
_NOT_SCALAR = range(1, 5)


def shape_of(scope: Scope, x: Operand) -> Operand:
    facts = Facts(max([1, *x.shape]))
    if scope.chance(0.1):
        name = scope.node("ShapeN", scope.like(x.dtype, scope.shape()), x)
        return scope.add(Operand(f"{name}:1", "i32", (x.rank,), facts))
    dtype = "i64" if scope.chance(0.1) else "i32"
    shape = scope.op("Shape", x, shape=[x.rank], dtype=dtype, facts=facts, attrs={"out_type": dtype})
    return cast(scope, shape, "i32") if dtype == "i64" else shape


def size_operand(scope: Scope, size: int) -> Operand:
    """A scalar that is `size` at run time, read off some tensor if one will do."""
    if (x := scope.find(lambda x: size in x.shape)) and scope.chance(0.75):
        axis, shape = scope.random.choice([a for a in range(x.rank) if x.shape[a] == size]), shape_of(scope, x)
        if scope.chance(0.2):
            return scope.op("GatherV2", shape, scope.constant(axis), scope.constant(0), shape=())
        bounds = [scope.constant([number]) for number in (axis, axis + 1, 1)]
        return scope.op("StridedSlice", shape, *bounds, shape=(), attrs={"shrink_axis_mask": 1})
    if (x := scope.find(lambda x: x.size == size)) and scope.chance(0.4):
        if scope.chance(0.5):
            return scope.op("Size", x, shape=(), dtype="i32", facts=Facts(size + 1))
        return scope.op("Prod", shape_of(scope, x), scope.constant([0]), shape=(), facts=Facts(size + 1))
    factors = [factor for factor in (2, 3) if size > factor and size % factor == 0]
    if factors and scope.chance(0.6):
        factor = scope.random.choice(factors)
        return combine(scope, "Mul", size_operand(scope, size // factor), size_operand(scope, factor))
    if size > 0 and scope.chance(0.1):
        return scope.op("FloorDiv", size_operand(scope, size * 2), scope.constant(2))
    if size > 1 and scope.chance(0.1):
        return combine(scope, "AddV2", size_operand(scope, size - 1), scope.constant(1))
    return scope.constant(size)


def shape_operand(scope: Scope, shape: Sequence[int]) -> Operand:
    """A vector that is `shape` at run time."""
    shape = tuple(shape)
    if (x := scope.find(lambda x: x.shape == shape)) and scope.chance(0.45):
        return shape_of(scope, x)
    if not shape or scope.chance(0.55):
        return scope.constant(shape)
    if len(shape) > 1 and (x := scope.find(lambda x: x.shape[: len(shape) - 1] == shape[:-1])) and scope.chance(0.3):
        bounds = [scope.constant([number]) for number in (0, len(shape) - 1, 1)]
        front = scope.op("StridedSlice", shape_of(scope, x), *bounds, shape=[len(shape) - 1])
        last = scope.constant(shape[-1:])
        return scope.op("ConcatV2", front, last, scope.constant(0), shape=[len(shape)], facts=either([front, last]))
    sizes = [size_operand(scope, size) for size in shape]
    return scope.op("Pack", *sizes, shape=[len(shape)], facts=either(sizes))


def reshape(scope: Scope, x: Operand) -> Operand:
    sizes = list(x.shape)
    match scope.random.randrange(6):
        case 0 if len(sizes) > 1:
            at = scope.random.randrange(len(sizes) - 1)
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        case 1:
            scope.random.shuffle(sizes)
        case 2 if len(sizes) < 4:
            sizes.insert(scope.random.randint(0, len(sizes)), 1)
        case 3:
            sizes = [x.size]
        case 4 if earlier := scope.find(lambda y: y.size == x.size and y.shape != x.shape):
            sizes = list(earlier.shape)
        case _:
            pass
    asked = list(sizes)
    if sizes and x.size and scope.chance(0.35):
        asked[scope.random.randrange(len(sizes))] = -1
    return scope.op("Reshape", x, shape_operand(scope, asked), shape=sizes)


def expand_or_squeeze(scope: Scope, x: Operand) -> Operand:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if x.rank > 3 or (ones and scope.chance(0.6)):
        axes = [axis for axis in ones if scope.chance(0.6)]
        shape = [size for axis, size in enumerate(x.shape) if axis not in (axes or ones)]
        return scope.op("Squeeze", x, shape=shape, attrs={"squeeze_dims": [_spelled(scope, a, x.rank) for a in axes]})
    return _expanded(scope, x, scope.random.randint(0, x.rank))


def _expanded(scope: Scope, x: Operand, axis: int) -> Operand:
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return scope.op("ExpandDims", x, scope.constant(_spelled(scope, axis, x.rank + 1)), shape=shape)


def transpose(scope: Scope, x: Operand, order: Sequence[int]) -> Operand:
    permutation = scope.constant(order, scope.one_of("i32", "i32", "i32", "i64"))
    return scope.op("Transpose", x, permutation, shape=[x.shape[axis] for axis in order])


def reshapes(scope: Scope) -> None:
    x = scope.pick(_ANY)
    for _ in range(scope.one_of(1, 2, 2, 3)):
        x = scope.one_of(reshape, reshape, expand_or_squeeze)(scope, x)
        if x.dtype != "bool" and scope.chance(0.15):
            x = apply(scope, "Neg", x)


def transposes(scope: Scope) -> None:
    """There and often back, with ops between that a Transpose may or may not be moved across."""
    x = scope.pick(("f32", "f64", "i32"), range(2, 5))
    order = scope.random.sample(range(x.rank), x.rank)
    y = transpose(scope, x, order)
    for _ in range(scope.one_of(0, 0, 1, 1, 2)):
        match scope.random.randrange(6):
            case 0:
                y = apply(scope, scope.one_of("Neg", "Abs"), y)
            case 1:
                y = combine(scope, scope.one_of("AddV2", "Sub", "Mul"), y, scope.partner(y))
            case 2:
                y = pad(scope, y)
            case 3:
                reduction(scope, y)
            case 4:
                y = concatenate(scope, [y, y], scope.random.randrange(y.rank))
            case _:
                copy = transpose(scope, scope.like(x.dtype, x.shape), order)
                y = combine(scope, "Sub", y, copy) if copy.shape == y.shape else y
        if not y.is_modest:
            break
    if y.rank == x.rank and scope.chance(0.8):
        inverse = [order.index(axis) for axis in range(x.rank)]
        transpose(scope, y, scope.one_of(inverse, inverse, order, scope.random.sample(order, x.rank)))


def concatenate(scope: Scope, parts: Sequence[Operand], axis: int) -> Operand:
    shape = _resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    spelled = scope.constant(_spelled(scope, axis, len(shape)))
    return scope.op("ConcatV2", *parts, spelled, shape=shape, facts=either(parts))


def concats(scope: Scope) -> None:
    x = scope.pick(_ANY, range(1, 4))
    if scope.chance(0.2):
        axis = scope.random.randint(0, x.rank)
        parts = [_expanded(scope, part, axis) for part in (x, scope.like(x.dtype, x.shape))]
        concatenate(scope, parts, scope.one_of(axis, axis, 0))
        return
    for _ in range(scope.one_of(1, 1, 2)):
        axis = scope.random.randrange(x.rank)
        shapes = [_resized(x.shape, axis, scope.one_of(0, 1, 2, x.shape[axis])) for _ in range(scope.one_of(1, 1, 2))]
        parts = [x, *(scope.like(x.dtype, shape) for shape in shapes if math.prod(shape) <= 64)]
        scope.random.shuffle(parts)
        x = concatenate(scope, parts, axis) if len(parts) > 1 else x
        if scope.chance(0.3):
            sizes = [part.shape[axis] for part in parts]
            _split(scope, x, axis, sizes if scope.chance(0.7) else sizes[::-1])


def splits(scope: Scope) -> None:
    x = scope.pick(_ANY, _NOT_SCALAR)
    axis = scope.random.randrange(x.rank)
    size, cut = x.shape[axis], scope.random.randint(0, x.shape[axis])
    parts = _split(scope, x, axis, scope.one_of([size], [cut, size - cut], [1] * min(size, 3) + [max(size - 3, 0)]))
    if len(parts) > 1 and scope.chance(0.7):
        same = len({part.shape for part in parts}) == 1
        parts = scope.one_of(parts, parts, parts[::-1], parts[:2])
        concatenate(scope, parts, scope.random.randrange(x.rank) if same and scope.chance(0.3) else axis)


def _split(scope: Scope, x: Operand, axis: int, sizes: list[int]) -> list[Operand]:
    spelled = scope.constant(_spelled(scope, axis, x.rank))
    if len(set(sizes)) == 1 and scope.chance(0.8):
        name = scope.node("Split", spelled, x, num_split=len(sizes))
    else:
        asked = [-1, *sizes[1:]] if len(sizes) > 1 and scope.chance(0.3) else sizes
        name = scope.node("SplitV", x, scope.constant(asked), spelled, num_split=len(sizes))
    return [
        scope.add(Operand(port_name(name, port), x.dtype, _resized(x.shape, axis, size), x.facts))
        for port, size in enumerate(sizes)
    ]


def packs(scope: Scope) -> None:
    x: Operand = scope.pick(_ANY, range(4))
    parts: list[Operand] = [x, *(scope.like(x.dtype, x.shape) for _ in range(scope.one_of(0, 1, 1, 2)))]
    for _ in range(scope.one_of(1, 2, 2, 3)):
        axis = scope.random.randint(0, parts[0].rank)
        if len(parts) > 1 or not x.rank or (parts[0] is x and x.rank < 4 and scope.chance(0.4)):
            shape: Shape = (*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:])
            attrs = {"axis": _spelled(scope, axis, len(shape))}
            x = scope.op("Pack", *parts, shape=shape, facts=either(parts), attrs=attrs)
            parts = [x]
            if scope.chance(0.25):
                strided_slice(scope, x)
        elif 1 <= x.shape[axis := min(axis, x.rank - 1)] <= 4:
            name = scope.node("Unpack", x, num=x.shape[axis], axis=_spelled(scope, axis, x.rank))
            shape = x.shape[:axis] + x.shape[axis + 1 :]
            rows = [scope.add(Operand(port_name(name, port), x.dtype, shape, x.facts)) for port in range(x.shape[axis])]
            parts = scope.one_of(rows, rows, rows[::-1], rows[:2])
            x = parts[0]


def strided_slice(scope: Scope, x: Operand) -> Operand:
    index: list[int | slice | None] = []
    rows: list[tuple[int, int, int]] = []
    masks = dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask", "new_axis_mask"), 0)
    whole = scope.chance(0.4)
    for size in x.shape[: scope.random.randint(1, x.rank)]:
        if x.rank < 4 and not masks["new_axis_mask"] and scope.chance(0.1):
            masks["new_axis_mask"] |= 1 << len(rows)
            index.append(None)
            rows.append((0, 0, 1))
        bit = 1 << len(rows)
        if size and not whole and scope.chance(0.4):
            at = scope.random.randrange(-size, size)
            masks["shrink_axis_mask"] |= bit
            index.append(at)
            rows.append((at, at + 1, 1))
            continue
        begin, end = scope.one_of(0, 0, 0, 1, -1), scope.one_of(size, size, size, 0, 1, -1, 9)
        step, open_begin, open_end = scope.one_of(1, 1, 1, 1, 1, -1, 2), scope.chance(0.6), scope.chance(0.6)
        masks["begin_mask"] |= bit * open_begin
        masks["end_mask"] |= bit * open_end
        index.append(slice(None if open_begin else begin, None if open_end else end, step))
        rows.append((begin, end, step))
    bounds = [scope.constant(column) for column in zip(*rows, strict=True)]
    shape = np.shape(np.empty(x.shape)[tuple(index)])
    return scope.op("StridedSlice", x, *bounds, shape=shape, attrs={key: mask for key, mask in masks.items() if mask})


def slices(scope: Scope) -> None:
    x = scope.pick(_ANY, _NOT_SCALAR)
    for _ in range(scope.one_of(1, 1, 2)):
        if not x.rank:
            return
        if scope.chance(0.6):
            x = strided_slice(scope, x)
            continue
        begin = [min(size, scope.one_of(0, 0, 0, 1)) for size in x.shape]
        rest = [size - start for size, start in zip(x.shape, begin, strict=True)]
        shape = [size if scope.chance(0.75) else min(size, 1) for size in rest]
        asked = [-1 if size == left and scope.chance(0.4) else size for size, left in zip(shape, rest, strict=True)]
        x = scope.op("Slice", x, scope.constant(begin), shape_operand(scope, asked), shape=shape)


def pad(scope: Scope, x: Operand, amounts: Sequence[Sequence[int]] = ()) -> Operand:
    amounts = amounts or [[int(scope.chance(0.2)) for _ in range(2)] for _ in x.shape]
    shape = [size + sum(amount) for size, amount in zip(x.shape, amounts, strict=True)]
    if scope.chance(0.75):
        return scope.op("Pad", x, scope.constant(amounts), shape=shape)
    filler = scope.filled(scope.one_of(0, 0, 1), x.dtype, ())
    return scope.op("PadV2", x, scope.constant(amounts), filler, shape=shape, facts=either([x, filler]))


def spreads(scope: Scope) -> None:
    x = scope.pick(NUMBERS, _NOT_SCALAR)
    axis = scope.random.randrange(x.rank)
    match scope.random.randrange(6):
        case 0:
            x = pad(scope, x)
            x = pad(scope, x) if scope.chance(0.4) else x
        case 1:
            times = [scope.one_of(1, 1, 1, 2) for _ in x.shape]
            shape = [size * count for size, count in zip(x.shape, times, strict=True)]
            x = scope.op("Tile", x, shape_operand(scope, times), shape=shape)
        case 2:
            shape = np.broadcast_shapes(x.shape, scope.broadcastable(x.shape))
            x = scope.op("BroadcastTo", x, shape_operand(scope, shape), shape=shape)
        case 3:
            for _ in range(scope.one_of(1, 2)):
                x = scope.op("ReverseV2", x, scope.constant(scope.one_of([axis], [axis], [0], [])))
        case 4 if x.size:
            places = scope.one_of(range(x.shape[axis]), range(x.shape[axis])[::-1], [0], 0)
            shape = (*x.shape[:axis], *np.shape(places), *x.shape[axis + 1 :])
            x = scope.op("GatherV2", x, scope.constant(places), scope.constant(axis), shape=shape)
        case _:
            number = scope.filled(scope.one_of(0, 1, 2), x.dtype, ())
            x = scope.op(
                "Fill", shape_operand(scope, x.shape), number, shape=x.shape, dtype=x.dtype, facts=number.facts
            )
    if x.is_modest and scope.chance(0.4):
        combine(scope, scope.one_of("AddV2", "Mul"), scope.partner(x), x)


def measures(scope: Scope) -> None:
    x = scope.pick(_ANY)
    match scope.random.randrange(7):
        case 0:
            rank = scope.op("Rank", x, shape=(), dtype="i32", facts=Facts(5))
            scope.op("Range", scope.constant(0), rank, scope.constant(1), shape=[x.rank], facts=Facts(5))
        case 1:
            sizes = [size_operand(scope, scope.one_of(1, *x.shape)) for _ in range(2)]
            scope.op(scope.one_of("Equal", "Greater", "GreaterEqual"), *sizes, dtype="bool", facts=Facts())
        case 2 if x.dtype != "bool":
            y = scope.partner(x)
            shape = np.broadcast_shapes(x.shape, y.shape)
            both = shape_of(scope, x), shape_of(scope, y)
            scope.op("BroadcastArgs", *both, shape=[len(shape)], facts=either(both))
        case 3 | 4 if x.rank:
            whole = shape_of(scope, x)
            name = scope.node("Unpack", whole, num=x.rank)
            sizes = [scope.add(Operand(port_name(name, axis), "i32", (), whole.facts)) for axis in range(x.rank)]
            order = scope.one_of(range(x.rank), range(x.rank), scope.random.sample(range(x.rank), x.rank))
            sizes = [sizes[axis] if scope.chance(0.7) else size_operand(scope, x.shape[axis]) for axis in order]
            packed = scope.op("Pack", *sizes, shape=[x.rank], facts=either(sizes))
            scope.op("Reshape", scope.like(x.dtype, x.shape), packed, shape=[x.shape[axis] for axis in order])
        case 5:
            declared = listed(["?" if scope.chance(0.3) else size for size in x.shape])
            scope.op("EnsureShape", x, attrs={"shape": f"shape{declared}"})
        case _:
            shape_of(scope, x)


def _spelled(scope: Scope, axis: int, rank: int) -> int:
    return axis - rank if scope.chance(0.3) else axis


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


PATTERNS = {reshapes: 9, transposes: 6, concats: 3, splits: 2, packs: 3, slices: 3, spreads: 4, measures: 6}
