"""Values for `Op.axes`, for ops without a window. Each returns None where the op mixes the axis, or it cannot tell."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import ShapeError
from ...ir.node import Value
from ...tensors import dims
from ...tensors.dims import Dim, Shape, Symbol
from ...tensors.tensor_type import TensorType
from .axes import Along, Axes, Part, Reach, with_element
from .checks import axis_in
from .sliding_window import is_channels_first


def shape_of(x: TensorType) -> Shape:
    if x.shape is None:
        raise ShapeError("the rank is not known")
    return x.shape


def _numbers(x: TensorType) -> tuple[int, ...]:
    values = dims.static(x.elements)
    if values is None:
        raise ShapeError("the operand is not a constant")
    return values


def _named_axes(operand: TensorType, rank: int) -> list[int]:
    return [axis_in(axis, rank) for axis in _numbers(operand)]


def _broadcast(x: TensorType, axis: int, size: Dim) -> Along | None:
    """An input's axis, which is negative if the input lacks it, that broadcasts to this size."""
    if axis < 0 or ((dim := shape_of(x)[axis]) == 1 and size != 1):
        return None
    return Along(axis, may_broadcast=not isinstance(dim, int) and not dims.same(dim, size))


def _from_the_end(inputs: Sequence[TensorType], result: TensorType, axis: int) -> list[Along | None]:
    shape = shape_of(result)
    return [_broadcast(x, axis + len(shape_of(x)) - len(shape), shape[axis]) for x in inputs]


def elementwise(*inputs: TensorType | list[TensorType], result: TensorType, out_axis: int) -> Axes:
    return Axes(_from_the_end(_flat(inputs), result, out_axis))


def equal_or_scalar(*inputs: TensorType | list[TensorType], out_axis: int) -> Axes:
    """For an element-wise op that broadcasts nothing but scalars."""
    return Axes([out_axis if shape_of(x) else None for x in _flat(inputs)])


def _flat(inputs: Sequence[TensorType | list[TensorType]]) -> list[TensorType]:
    return [x for item in inputs for x in (item if isinstance(item, list) else [item])]


def first_input(*_: TensorType, out_axis: int) -> Axes:
    return Axes([out_axis])


def all_but_last(*_: TensorType, result: TensorType, out_axis: int) -> Axes | None:
    return Axes([out_axis]) if out_axis < len(shape_of(result)) - 1 else None


def equal_shapes(x: TensorType, y: TensorType, *, out_axis: int) -> Axes | None:
    return Axes([out_axis, out_axis]) if dims.same_shape(x.shape, y.shape) else None


def select(condition: TensorType, *_: TensorType, out_axis: int) -> Axes:
    return Axes([out_axis if out_axis < len(shape_of(condition)) else None, out_axis, out_axis])


def bias_add(*_: TensorType, result: TensorType, out_axis: int, data_format: str = "NHWC") -> Axes:
    channels = 1 if data_format == "NCHW" else len(shape_of(result)) - 1
    return Axes([out_axis, 0 if out_axis == channels else None])


def batch_norm(
    x: TensorType, *vectors: TensorType, port: int, out_axis: int, data_format: str, is_training: bool
) -> Axes | None:
    if port:
        return None
    if out_axis != (1 if is_channels_first(data_format) else len(shape_of(x)) - 1):
        return None if is_training else Axes([out_axis])
    if is_training and any(vector.static_shape is None for vector in vectors[2:]):
        return None  # in training, the mean and the variance may be empty
    return Axes([out_axis, *(None if vector.shape == (0,) else 0 for vector in vectors)])


def matmul(*_: TensorType, out_axis: int, transpose_a: bool, transpose_b: bool) -> Axes:
    return Axes([None, int(not transpose_b)] if out_axis else [int(transpose_a)])


def batch_matmul(x: TensorType, y: TensorType, *, result: TensorType, out_axis: int, adj_x: bool, adj_y: bool) -> Axes:
    match len(shape_of(result)) - out_axis:
        case 1:
            return Axes([None, len(shape_of(y)) - 1 - adj_y])
        case 2:
            return Axes([len(shape_of(x)) - 2 + adj_x])
        case _:
            return Axes(_from_the_end([x, y], result, out_axis))


def einsum(inputs: list[TensorType], *, result: TensorType, out_axis: int, equation: str) -> Axes | None:
    def labels(term: str, x: TensorType) -> list[str | int]:
        """The axes under the ellipsis are numbered from its end, as they broadcast."""
        head, _, tail = term.partition("...")
        return [*head, *range(len(head) + len(tail) - len(shape_of(x)), 0), *tail]

    operands, _, output = equation.partition("->")
    terms = [labels(term, x) for term, x in zip(operands.split(","), inputs, strict=True)]
    label = labels(output, result)[out_axis]
    if any(term.count(label) > 1 for term in (*terms, labels(output, result))):
        return None
    found = [term.index(label) if label in term else -1 for term in terms]
    if isinstance(label, str):
        return Axes([None if axis < 0 else axis for axis in found])
    return Axes([_broadcast(x, axis, shape_of(result)[out_axis]) for x, axis in zip(inputs, found, strict=True)])


def reduction(x: TensorType, axes: TensorType, *, out_axis: int, keep_dims: bool = False) -> Axes | None:
    rank = len(shape_of(x))
    reduced = _named_axes(axes, rank)
    axis = out_axis if keep_dims else [axis for axis in range(rank) if axis not in reduced][out_axis]
    return None if axis in reduced else Axes([axis])


def all_but_named(x: TensorType, axes: TensorType, *, out_axis: int) -> Axes | None:
    return reduction(x, axes, out_axis=out_axis, keep_dims=True)


def transpose(_: TensorType, perm: TensorType, *, result: TensorType, out_axis: int) -> Axes | None:
    order = _named_axes(perm, len(shape_of(result)))
    return Axes([order[out_axis]]) if len(order) == result.rank else None


def _inserted(axis: int, out_axis: int, count: int = 1) -> Axes | None:
    """The output has a new axis at `axis`, and otherwise those of its first `count` inputs."""
    return None if out_axis == axis else Axes([out_axis - (out_axis > axis)] * count)


def expand_dims(_: TensorType, axis: TensorType, *, result: TensorType, out_axis: int) -> Axes | None:
    return _inserted(_named_axes(axis, len(shape_of(result)))[0], out_axis)


def pack(values: list[TensorType], *, result: TensorType, out_axis: int, axis: int) -> Axes | None:
    return _inserted(axis_in(axis, len(shape_of(result))), out_axis, len(values))


def one_hot(*_: TensorType, result: TensorType, out_axis: int, axis: int) -> Axes | None:
    return _inserted(axis_in(axis, len(shape_of(result))), out_axis)


def unpack(x: TensorType, *, out_axis: int, axis: int) -> Axes:
    return Axes([out_axis + (out_axis >= axis_in(axis, len(shape_of(x))))])


def squeeze(x: TensorType, *, out_axis: int, squeeze_dims: list[int]) -> Axes:
    shape = shape_of(x)
    gone = [axis_in(axis, len(shape)) for axis in squeeze_dims] or [i for i, dim in enumerate(shape) if dim == 1]
    kept = [axis for axis in range(len(shape)) if axis not in gone]
    # Without named axes, a part of length 1 would be squeezed too.
    return Axes([kept[out_axis]], rebuild=lambda part: part.like(squeeze_dims=gone) if gone else part.inputs[0])


def _ratio(a: Dim, b: Dim) -> tuple[Dim, Dim] | None:
    """`a / b` in lowest terms, if it is a ratio of numbers or one side cancels."""
    if not a or not b:
        return None
    (m, above), (n, below) = (
        (d.factor, Counter(d.unknowns)) if isinstance(d, Symbol) else (d, Counter[Any]()) for d in (a, b)
    )
    common = math.gcd(m, n)
    top, bottom = (
        Symbol(tuple(sorted(left.elements())), factor // common) if left else factor // common
        for factor, left in ((m, above - below), (n, below - above))
    )
    return (top, bottom) if 1 in (top, bottom) or dims.static((top, bottom)) else None


def reshape(x: TensorType, _: TensorType, *, result: TensorType, out_axis: int) -> Axes | None:
    """An axis maps to the one that has as many elements before it. Either may be the other's leading factor."""
    old, new = shape_of(x), shape_of(result)
    outer = dims.product(new[:out_axis])
    axis = next((i for i, dim in enumerate(old) if dim != 1 and dims.same(dims.product(old[:i]), outer)), None)
    ratio = None if axis is None else _ratio(dims.product(new[out_axis + 1 :]), dims.product(old[axis + 1 :]))
    if axis is None or ratio is None or 0 in old:
        return None

    def rebuild(part: Part) -> Value:
        # A constant frees the part from a Shape of the whole input.
        sizes = [dim if isinstance(dim, int) else -1 for dim in new]
        sizes[out_axis] = part.length if isinstance(part.length, int) else -1
        if sizes.count(-1) > 1:
            return part.sized(1, out_axis)
        return part.like({1: part.new.constant(np.array(sizes, part.inputs[1].dtype))})

    along = Along(axis, stride=ratio[0], taps=ratio[0], divisor=ratio[1])
    return Axes([along], Reach.SAME if ratio == (1, 1) else Reach.SCALED, rebuild)


def fill(*_: TensorType, out_axis: int) -> Axes:
    return Axes([], rebuild=lambda part: part.sized(0, out_axis))


def broadcast_to(x: TensorType, _: TensorType, *, result: TensorType, out_axis: int) -> Axes:
    return Axes(_from_the_end([x], result, out_axis), rebuild=lambda part: part.sized(1, out_axis))


def tile(x: TensorType, multiples: TensorType, *, out_axis: int) -> Axes | None:
    if multiples.elements and multiples.elements[out_axis] == 1:
        return Axes([out_axis])
    return Axes([], rebuild=lambda part: part.sized(1, out_axis)) if shape_of(x)[out_axis] == 1 else None


def concat(values: list[TensorType], axis: TensorType, *, result: TensorType, out_axis: int) -> Axes | None:
    if any(x.rank != result.rank for x in values):
        return None
    if [out_axis] != _named_axes(axis, len(shape_of(result))):
        return Axes([out_axis] * len(values))
    lengths = dims.static(shape_of(x)[out_axis] for x in values)
    if lengths is None:
        return None

    def rebuild(part: Part) -> Value:
        kept = [x for x in part.inputs[:-1] if x.shape is None or x.shape[out_axis] != 0] or [part.inputs[0]]
        return kept[0] if len(kept) == 1 else part.new.like(part.node, *kept, part.inputs[-1])

    return Axes([Along(out_axis, before=sum(lengths[:i])) for i in range(len(values))], Reach.SHIFTED, rebuild)


def _piece(position: int, axis: int, offset: Dim) -> Axes | None:
    """The output is the input at `position`, from `offset` on."""
    if not isinstance(offset, int):
        return None
    return Axes([*[None] * position, Along(axis, before=-offset)], Reach.SHIFTED, lambda part: part.inputs[position])


def split(axis: TensorType, _: TensorType, *, result: TensorType, port: int, out_axis: int) -> Axes | None:
    shape = shape_of(result)
    if [out_axis] != _named_axes(axis, len(shape)):
        return Axes([None, out_axis])
    return _piece(1, out_axis, dims.product([port, shape[out_axis]]))


def split_v(x: TensorType, sizes: TensorType, axis: TensorType, *, port: int, out_axis: int) -> Axes | None:
    shape = shape_of(x)
    if [out_axis] != _named_axes(axis, len(shape)):
        return Axes([out_axis])
    listed = _numbers(sizes)
    from_the_end = dims.total([shape[out_axis], -sum(listed[port:])])
    return _piece(0, out_axis, from_the_end if -1 in listed[:port] else sum(listed[:port]))


def slice_(x: TensorType, begin: TensorType, _: TensorType, *, result: TensorType, out_axis: int) -> Axes | None:
    first = begin.elements[out_axis] if begin.elements else None
    if not isinstance(first, int):
        return None

    def rebuild(part: Part) -> Value:
        elements = {1: 0, 2: part.length if isinstance(part.length, int) else -1}
        return part.like({i: with_element(part.new, part.inputs[i], out_axis, n) for i, n in elements.items()})

    whole = first == 0 and dims.same(shape_of(x)[out_axis], shape_of(result)[out_axis])
    return Axes([Along(out_axis, before=-first)], Reach.SAME if whole else Reach.SHIFTED, rebuild)


def strided_slice(
    x: TensorType,
    begin: TensorType,
    _: TensorType,
    strides: TensorType,
    *,
    result: TensorType,
    out_axis: int,
    **masks: Any,
) -> Axes | None:
    shape, steps = shape_of(x), _numbers(strides)

    def has(mask: str, entry: int) -> bool:
        return bool(masks[f"{mask}_mask"] >> entry & 1)

    # Each entry of the bounds stands for one axis, of the input or a new one. None is an axis that no entry names.
    named = [entry for entry in range(len(steps)) if not has("ellipsis", entry)]
    gap = next((entry for entry in range(len(steps)) if has("ellipsis", entry)), len(steps))
    spare = len(shape) - sum(not has("new_axis", entry) for entry in named)
    entries = [*named[:gap], *[None] * spare, *named[gap:]]
    is_new = [entry is not None and has("new_axis", entry) for entry in entries]
    place = [i for i, e in enumerate(entries) if e is None or is_new[i] or not has("shrink_axis", e)][out_axis]
    entry, axis = entries[place], place - sum(is_new[:place])
    if entry is None:
        return Axes([axis])
    first = 0 if has("begin", entry) else begin.elements[entry] if begin.elements else None
    if is_new[place] or steps[entry] < 0 or not isinstance(first, int):
        return None
    if first < 0:
        if not isinstance(length := shape[axis], int):
            return None
        first = max(first + length, 0)
    whole = first == 0 and steps[entry] == 1 and dims.same(shape[axis], shape_of(result)[out_axis])
    unbounded = {name: masks[name] | 1 << entry for name in ("begin_mask", "end_mask")}
    along = Along(axis, stride=steps[entry], before=-first)
    return Axes([along], Reach.SAME if whole else Reach.SHIFTED, lambda part: part.like(**unbounded))


def gather(params: TensorType, indices: TensorType, *axis: TensorType, out_axis: int, batch_dims: int = 0) -> Axes:
    rank = len(shape_of(indices))
    along = _named_axes(axis[0], len(shape_of(params)))[0] if axis else 0
    batch = batch_dims + rank if batch_dims < 0 else batch_dims
    if out_axis < along:
        return Axes([out_axis, out_axis if out_axis < batch else None])
    if out_axis < along + rank - batch:
        return Axes([None, out_axis - along + batch])
    return Axes([out_axis - (rank - batch) + 1])
