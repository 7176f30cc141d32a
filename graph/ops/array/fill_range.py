"""Ops that make a large tensor out of a few numbers, or by repeating a small one."""

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Shape, Symbol
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory
from ..common.checks import (
    axis_in,
    can_follow,
    element,
    elements_or_unknown,
    followed,
    numbers,
    require_length,
    require_rank,
    require_sizes,
    scalar,
    shape_from,
    shape_or_unknown,
    small_constant,
    vector,
)
from ..common.resources import zeros, zeros_like


def _filled(result: TensorType, value: Dim) -> TensorType:
    if value is None or result.shape is None or not can_follow(result):
        return result
    return TensorType.of_elements(result.dtype, result.shape, [value] * (dims.known(result.size) or 0))


def fill_type(shape: TensorType, value: TensorType) -> TensorType:
    return _filled(TensorType(value.dtype, shape_from(shape)), element(value))


def fill(shape: Array, value: Array) -> Array:
    sizes = vector(shape, "the shape", or_scalar=True)
    require_sizes(sizes)
    if value.shape not in ((), (1,)):
        raise KernelError(f"the value must be a scalar, not of shape {dims.describe(value.shape)}")
    return np.full(sizes, value.reshape(()), value.dtype)


def zeros_like_type(x: TensorType) -> TensorType:
    return _filled(TensorType(x.dtype, x.shape, content=x.content and x.content.plain()), 0)


def ones_like_type(x: TensorType) -> TensorType:
    return _filled(x.plain(), 1)


def ones_like(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


def empty_type(shape: TensorType, *, dtype: DType) -> TensorType:
    return TensorType(dtype, shape_from(shape))


def empty(shape: Array, *, dtype: DType) -> Array:
    return zeros(vector(shape, "the shape"), dtype)


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    for bound in (start, limit, delta):
        if bound.shape not in ((), (1,)):
            raise ShapeError(f"the bounds of a range must be scalars, not of shape {dims.describe(bound.shape)}")
    first, last, step = start.item(), limit.item(), delta.item()
    if not (first <= last if step > 0 else step < 0 and first >= last):
        raise ShapeError(f"steps of {step} do not lead from {first} to {last}")
    if dtypes.is_integer(start.dtype):
        return -((first - last) // step)
    with np.errstate(all="ignore"):
        length = float(np.ceil(np.abs((limit - start) / delta)).item())  # rounded as the element type rounds
    if not length < 2**63:
        raise ShapeError(f"the range from {first} to {last} in steps of {step} is too long")
    return int(length)


def range_type(start: TensorType, limit: TensorType, delta: TensorType) -> TensorType:
    first, last, step = small_constant(start), small_constant(limit), small_constant(delta)
    if first is not None and last is not None and step is not None:
        result = TensorType(start.dtype, (_range_length(first, last, step),))
        if can_follow(result):
            return TensorType.of_elements(start.dtype, result.shape or (), range_(first, last, step).tolist())
        return result
    size = element(limit)
    counts_up_to_a_size = element(start) == 0 and isinstance(size, Symbol)
    return TensorType(start.dtype, (dims.quotient(size, element(delta)) if counts_up_to_a_size else None,))


def range_(start: Array, limit: Array, delta: Array) -> Array:
    steps = np.arange(_range_length(start, limit, delta)).astype(start.dtype)
    return start + steps * delta


def lin_space_type(start: TensorType, _stop: TensorType, num: TensorType) -> TensorType:
    return TensorType(start.dtype, shape_from(num) or (None,))


def lin_space(start: Array, stop: Array, num: Array) -> Array:
    require_rank(start.shape, "the start", 0)
    require_rank(stop.shape, "the stop", 0)
    count = scalar(num, "the count")
    if count <= 0:
        raise KernelError(f"the count must be positive, not {count}")
    step = (stop - start) / np.array(count - 1).astype(start.dtype)
    result: Array = start + step * np.arange(count).astype(start.dtype)
    result[-1], result[0] = stop, start
    return result


def _one_hot_axis(axis: int, rank: int) -> int:
    if axis < -1:
        raise ShapeError(f"the axis must be -1 or more, not {axis}")
    return axis_in(axis, rank + 1)


def one_hot_type(indices: TensorType, depth: TensorType, on: TensorType, _off: TensorType, *, axis: int) -> TensorType:
    if indices.shape is None:
        return TensorType(on.dtype)
    axis, size = _one_hot_axis(axis, len(indices.shape)), element(depth)
    require_sizes([size], "the depth")
    return TensorType(on.dtype, (*indices.shape[:axis], size, *indices.shape[axis:]))


def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    axis, size = _one_hot_axis(axis, indices.ndim), scalar(depth, "the depth")
    require_sizes([size], "the depth")
    require_rank(on.shape, "the on value", 0)
    require_rank(off.shape, "the off value", 0)
    positions = np.arange(size).reshape(size, *[1] * (indices.ndim - axis))
    return np.ascontiguousarray(np.where(np.expand_dims(indices, axis) == positions, on, off))


def _tiled(shape: Shape, multiples: Shape) -> Shape:
    require_length(multiples, "the multiples", len(shape))
    require_sizes(multiples, "a multiple")
    return tuple(map(dims.product, zip(shape, multiples, strict=True)))


def tile_type(x: TensorType, multiples: TensorType) -> TensorType:
    counts = multiples.elements
    shape = shape_or_unknown(x.shape, None if counts is None else len(counts))
    if shape is None:
        return TensorType(x.dtype)
    result = TensorType(x.dtype, _tiled(shape, elements_or_unknown(multiples, len(shape), "the multiples")))
    constant = small_constant(multiples)
    return result if constant is None else followed(result, lambda cells: tile(cells, constant), x)


def tile(x: Array, multiples: Array) -> Array:
    counts = vector(multiples, "the multiples")
    result: Array = np.empty(numbers(_tiled(x.shape, counts)), x.dtype)
    if result.size:
        blocks = result.reshape([size for pair in zip(counts, x.shape, strict=True) for size in pair])
        blocks[...] = x.reshape([size for dim in x.shape for size in (1, dim)])
    return result


def _broadcast_to(shape: Shape, target: Shape) -> Shape:
    required = tuple(None if dim == 1 else dims.known(dim) for dim in shape)
    padded = (None,) * (len(target) - len(shape)) + required
    if not dims.compatible(padded, target):
        raise ShapeError(f"the shape {dims.describe(shape)} does not broadcast to {dims.describe(target)}")
    return tuple(map(dims.merge, target, padded))


def broadcast_to_type(x: TensorType, shape: TensorType) -> TensorType:
    target = shape_from(shape)
    if target is None or x.shape is None:
        return TensorType(x.dtype, target)
    sizes = _broadcast_to(x.shape, target)
    return followed(TensorType(x.dtype, sizes), lambda cells: np.broadcast_to(cells, numbers(sizes)), x)


def broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, numbers(_broadcast_to(x.shape, vector(shape, "the shape")))).copy()


OPS = [
    Op(
        "Fill",
        Effects.NONE,
        infer=fill_type,
        kernel=fill,
        exactness=Exactness.COPIES,
        allocates=True,
        axes=axis_rules.fill,
    ),
    Op(
        "ZerosLike",
        Effects.NONE,
        infer=zeros_like_type,
        kernel=zeros_like,
        exactness=Exactness.COPIES,
        shape_only=True,
        allocates=True,
        axes=axis_rules.first_input,
        forwards={0: (0,)},
    ),
    Op(
        "OnesLike",
        Effects.NONE,
        infer=ones_like_type,
        kernel=ones_like,
        exactness=Exactness.COPIES,
        shape_only=True,
        allocates=True,
        axes=axis_rules.first_input,
        forwards={0: (0,)},
    ),
    # Its buffer is there to be written in place, so two of them are never the same tensor.
    Op("Empty", Effects.WRITES, infer=empty_type, kernel=empty),
    Op("Range", Effects.NONE, infer=range_type, kernel=range_, exactness=Exactness.SMALL_INTEGERS, jumps=True),
    Op("LinSpace", Effects.NONE, infer=lin_space_type, kernel=lin_space),
    Op("OneHot", Effects.NONE, infer=one_hot_type, kernel=one_hot, exactness=Exactness.COPIES, axes=axis_rules.one_hot),
    Op(
        "Tile",
        Effects.NONE,
        infer=tile_type,
        kernel=tile,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.tile,
        view=cpu_memory.same_size,
    ),
    Op(
        "BroadcastTo",
        Effects.NONE,
        infer=broadcast_to_type,
        kernel=broadcast_to,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.broadcast_to,
        view=cpu_memory.same_shape,
    ),
]
