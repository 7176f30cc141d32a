"""Slice, and StridedSlice with its gradient and its update."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory
from ..common.checks import elements_or_unknown, followed, numbers, require_length, shape_from, shape_or_unknown, vector
from ..common.elementwise import unchanged_type
from ..common.resources import zeros

T = TypeVar("T")
Index: TypeAlias = tuple[slice | int | None, ...]
_UNKNOWN: Any = object()  # a bound that may be anything; in a slice, None already means the very end


class Masks(NamedTuple):
    """StridedSlice's attributes. Bit i speaks of element i of begin, end and strides."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    @staticmethod
    def of(attrs: Mapping[str, Any]) -> Masks:
        return Masks(*(attrs[name] for name in Masks._fields))


def strided_slice_index(
    rank: int, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], masks: Masks
) -> Index:
    """The plain index such that a StridedSlice of `x` is `x[index]`.

    It has a slice or an integer for each of the `rank` axes, None for each new axis, and no ellipsis. A masked bound
    is None, and every slice has a step. Bounds are as given: `slice.indices` clamps them as TensorFlow does.
    """
    require_length(end, "the end", len(begin))
    require_length(strides, "the strides", len(begin))
    if masks.ellipsis_mask & (masks.ellipsis_mask - 1):
        raise ShapeError("a slice may have only one ellipsis")
    index: list[slice | int | None] = []
    ellipsis = len(begin)
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << position
        if masks.ellipsis_mask & bit:
            ellipsis = position
        elif masks.new_axis_mask & bit:
            index.append(None)
        elif step == 0:
            raise ShapeError("a stride cannot be 0")
        elif masks.shrink_axis_mask & bit:
            if dims.known(step) is not None and step < 0:
                raise ShapeError("a single index cannot have a negative stride")
            index.append(start)
        else:
            index.append(slice(None if masks.begin_mask & bit else start, None if masks.end_mask & bit else stop, step))
    spare = rank - sum(item is not None for item in index)
    if spare < 0:
        raise ShapeError(f"{rank - spare} indices are too many for rank {rank}")
    index[ellipsis:ellipsis] = [slice(None, None, 1)] * spare
    return tuple(index)


def _slice_length(dim: Dim, part: slice) -> Dim:
    start, stop, step = part.start, part.stop, part.step
    if dim == 0:
        return 0
    if not isinstance(step, int):
        return None
    if step > 0:
        start, stop = None if start == 0 else start, None if dims.same(stop, dim) else stop
    elif start == -1:
        start = None
    if isinstance(dim, int) and isinstance(start, int | None) and isinstance(stop, int | None):
        first, last, _ = slice(start, stop, step).indices(dim)
        return max(0, -((first - last) // step))
    return dims.quotient(dim, abs(step)) if start is None and stop is None else None


def _indexed(shape: Shape, index: Index) -> Shape:
    remaining = iter(shape)
    result: list[Dim] = []
    for item in index:
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            result.append(_slice_length(next(remaining), item))
        elif isinstance(dim := next(remaining), int) and dims.known(item) is not None and not -dim <= item < dim:
            raise ShapeError(f"the index {item} is out of range for a dimension of size {dim}")
    return tuple(result)


def _is_numeric(index: Index) -> bool:
    parts = [(item.start, item.stop, item.step) if isinstance(item, slice) else (item,) for item in index]
    return all(isinstance(bound, int | None) for part in parts for bound in part)


def _view(masks: Masks, x: Array, begin: Array, end: Array, strides: Array) -> Array:
    bounds = vector(begin, "the begin"), vector(end, "the end"), vector(strides, "the strides")
    index = strided_slice_index(x.ndim, *bounds, masks)
    try:
        return x[(*index, ...)]  # the ellipsis keeps a single element an array
    except IndexError:
        _indexed(x.shape, index)  # it says which index is out of range
        raise


def _with_masks(function: Callable[..., T]) -> Callable[..., T]:
    """Gathers the five attributes into a first argument."""

    def call(
        *inputs: Any, begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int
    ) -> T:
        return function(Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask), *inputs)

    return call


@_with_masks
def strided_slice_type(masks: Masks, x: TensorType, *bounds: TensorType) -> TensorType:
    count = next((len(elements) for bound in bounds if (elements := bound.elements) is not None), None)
    if x.shape is None or count is None:
        return TensorType(x.dtype)
    begin, end, strides = (
        [_UNKNOWN if item is None else item for item in elements_or_unknown(bound, count, "each bound")]
        for bound in bounds
    )
    index = strided_slice_index(len(x.shape), begin, end, strides, masks)  # pyright: ignore[reportArgumentType]
    result = TensorType(x.dtype, _indexed(x.shape, index))
    return followed(result, lambda cells: cells[(*index, ...)], x) if _is_numeric(index) else result


@_with_masks
def strided_slice(masks: Masks, x: Array, begin: Array, end: Array, strides: Array) -> Array:
    return _view(masks, x, begin, end, strides).copy()


def strided_slice_grad_type(
    shape: TensorType, _begin: TensorType, _end: TensorType, _strides: TensorType, dy: TensorType
) -> TensorType:
    return TensorType(dy.dtype, shape_from(shape))


@_with_masks
def strided_slice_grad(masks: Masks, shape: Array, begin: Array, end: Array, strides: Array, dy: Array) -> Array:
    result = zeros(vector(shape, "the shape"), dy.dtype)
    part = _view(masks, result, begin, end, strides)
    if part.shape != dy.shape:
        raise KernelError(f"the gradient has the shape {dims.describe(dy.shape)}, not {dims.describe(part.shape)}")
    part[...] = dy
    return result


@_with_masks
def strided_slice_update(masks: Masks, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
    result = x.copy()
    part = _view(masks, result, begin, end, strides)
    if part.size:
        if dims.broadcast(part.shape, value.shape) != (1,) * (value.ndim - part.ndim) + part.shape:
            raise KernelError(f"the shape {dims.describe(value.shape)} does not fit in {dims.describe(part.shape)}")
        np.copyto(part, value)
    return result


def _sliced(shape: Shape, begin: Shape, size: Shape) -> Shape:
    require_length(begin, "the begin", len(shape))
    require_length(size, "the size", len(shape))
    result: list[Dim] = []
    for dim, start, length in zip(shape, begin, size, strict=True):
        first, count = dims.known(start) or 0, dims.known(length) or 0
        if first < 0 or count < -1 or (isinstance(dim, int) and first + max(count, 0) > dim):
            where = f"{dims.describe(size)} at {dims.describe(begin)}"
            raise ShapeError(f"a slice of size {where} does not fit in the shape {dims.describe(shape)}")
        if length != -1:
            result.append(length)
        elif isinstance(dim, int) and isinstance(start, int):
            result.append(dim - start)
        else:
            result.append(dim if start == 0 else None)
    return tuple(result)


def slice_type(x: TensorType, begin: TensorType, size: TensorType) -> TensorType:
    listed = begin.elements if size.elements is None else size.elements
    shape = shape_or_unknown(x.shape, None if listed is None else len(listed))
    if shape is None:
        return TensorType(x.dtype)
    starts = elements_or_unknown(begin, len(shape), "the begin")
    lengths = _sliced(shape, starts, elements_or_unknown(size, len(shape), "the size"))
    result = TensorType(x.dtype, lengths)
    return result if dims.static(starts) is None else followed(result, lambda cells: _block(cells, starts, lengths), x)


def _block(x: Array, begin: Shape, size: Shape) -> Array:
    index = [slice(start, start + length) for start, length in zip(numbers(begin), numbers(size), strict=True)]
    return x[(*index, ...)].copy()


def slice_(x: Array, begin: Array, size: Array) -> Array:
    starts = vector(begin, "the begin")
    return _block(x, starts, _sliced(x.shape, starts, vector(size, "the size")))


OPS = [
    Op(
        "Slice",
        Effects.NONE,
        infer=slice_type,
        kernel=slice_,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.slice_,
        view=cpu_memory.whole_rows,
    ),
    Op(
        "StridedSlice",
        Effects.NONE,
        infer=strided_slice_type,
        kernel=strided_slice,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.strided_slice,
        view=cpu_memory.unstrided_rows,
    ),
    Op("StridedSliceGrad", Effects.NONE, infer=strided_slice_grad_type, kernel=strided_slice_grad),
    Op("TensorStridedSliceUpdate", Effects.NONE, infer=unchanged_type, kernel=strided_slice_update),
]
