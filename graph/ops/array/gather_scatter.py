"""Reading and writing a tensor at positions that another tensor lists."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, folding
from ..common.checks import (
    axis_in,
    followed,
    followed_from_all,
    known_axis,
    numbers,
    require_indices,
    require_min_rank,
    scalar,
    shape_from,
    small_constant,
    vector,
)
from ..common.elementwise import unchanged_type
from ..common.resources import zeros

_MAX_INDICES_READ = 1 << 16  # by a shape rule


def _batch_axes(batch_dims: int, indices: Shape, axis: int) -> int:
    count = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if not 0 <= count <= min(len(indices), axis):
        raise ShapeError(f"batch_dims {batch_dims} does not suit axis {axis} and indices of rank {len(indices)}")
    return count


def gathered_shape(params: Shape, indices: Shape, axis: int, batch_dims: int = 0) -> Shape:
    axis = axis_in(axis, len(params))
    count = _batch_axes(batch_dims, indices, axis)
    batch = dims.merge_shapes(params[:count], indices[:count]) or ()
    return (*batch, *params[count:axis], *indices[count:], *params[axis + 1 :])


def take(params: Array, indices: Array, axis: int = 0, batch_dims: int = 0) -> Array:
    """GatherV2, with the axis as a number."""
    shape = numbers(gathered_shape(params.shape, indices.shape, axis, batch_dims))
    if 0 in shape:
        return np.empty(shape, params.dtype)
    axis %= params.ndim
    require_indices(indices, params.shape[axis])
    count = _batch_axes(batch_dims, indices.shape, axis)
    if count == 0:
        if params.flags.c_contiguous:
            return params.take(indices.reshape(-1), axis).reshape(shape)
        # `take` would first spell out the whole of a broadcast table.
        return np.ascontiguousarray(params[(*[slice(None)] * axis, indices.reshape(-1))]).reshape(shape)
    batch = math.prod(params.shape[:count])
    blocks = params.reshape(batch, math.prod(params.shape[count:axis]), params.shape[axis], -1)
    return np.ascontiguousarray(np.take_along_axis(blocks, indices.reshape(batch, 1, -1, 1), 2)).reshape(shape)


def _taken_type(params: TensorType, indices: TensorType, axis: int, batch_dims: int) -> TensorType:
    if params.shape is None or indices.shape is None:
        return TensorType(params.dtype)
    result = TensorType(params.dtype, gathered_shape(params.shape, indices.shape, axis, batch_dims))
    constant = small_constant(indices)
    if constant is None:
        return result
    return followed(result, lambda cells: take(cells, constant, axis, batch_dims), params)


def gather_type(params: TensorType, indices: TensorType) -> TensorType:
    return _taken_type(params, indices, 0, 0)


def gather(params: Array, indices: Array) -> Array:
    return take(params, indices)


def gather_v2_type(params: TensorType, indices: TensorType, axis: TensorType, *, batch_dims: int) -> TensorType:
    if params.rank is None or indices.shape is None:
        return TensorType(params.dtype)
    along = known_axis(axis, params.rank)
    if along is not None:
        return _taken_type(params, indices, along, batch_dims)
    count = _batch_axes(batch_dims, indices.shape, params.rank - 1)
    return TensorType.of_rank(params.dtype, params.rank - 1 + len(indices.shape) - count)


def gather_v2(params: Array, indices: Array, axis: Array, *, batch_dims: int) -> Array:
    return take(params, indices, scalar(axis, "the axis"), batch_dims)


def _addressed_shape(target: Shape, indices: Shape) -> Shape | None:
    """The shape of what `indices` picks, each row of which gives the leading coordinates of a position."""
    require_min_rank(target, "the indexed tensor", 1)
    require_min_rank(indices, "the indices", 1)
    depth = indices[-1]
    if not isinstance(depth, int):
        return None
    if depth > len(target):
        raise ShapeError(f"indices of {depth} coordinates are too long for the shape {dims.describe(target)}")
    return (*indices[:-1], *target[depth:])


def _rows_addressed(shape: tuple[int, ...], indices: Array, policy: str) -> tuple[Array, Array]:
    """The row numbers, once the indexed axes are flattened into one, and which of them are in range."""
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise KernelError(f"there is no bad_indices_policy {policy!r}")
    depth = indices.shape[-1]
    positions = indices.reshape(math.prod(indices.shape[:-1]), depth).astype(np.int64)
    valid: Array = np.asarray(((positions >= 0) & (positions < np.array(shape[:depth], np.int64))).all(axis=1))
    if policy != "IGNORE" and not valid.all():
        raise KernelError(f"the index {positions[~valid][0].tolist()} is outside the shape {dims.describe(shape)}")
    strides = np.array([math.prod(shape[axis + 1 : depth]) for axis in range(depth)], np.int64)
    return positions[valid] @ strides, valid


def gather_nd_type(params: TensorType, indices: TensorType) -> TensorType:
    if params.shape is None or indices.shape is None:
        return TensorType(params.dtype)
    return TensorType(params.dtype, _addressed_shape(params.shape, indices.shape))


def gather_nd(params: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    result = zeros(numbers(_addressed_shape(params.shape, indices.shape) or ()), params.dtype)
    if 0 in indices.shape[:-1]:
        return result
    if not params.size:
        raise KernelError(f"nothing can be gathered from the empty shape {dims.describe(params.shape)}")
    rows, valid = _rows_addressed(params.shape, indices, bad_indices_policy)
    width = math.prod(params.shape[indices.shape[-1] :])
    result.reshape(-1, width)[valid] = params.reshape(-1, width)[rows]
    return result


def _scatter(target: Array, indices: Array, updates: Array, combine: np.ufunc | None, policy: str) -> Array:
    """Writes to `target`. Without `combine`, the last update of a position wins."""
    require_min_rank(updates.shape, "the updates", 1)
    expected = _addressed_shape(target.shape, indices.shape)
    if updates.shape != expected:
        raise KernelError(f"the updates have the shape {dims.describe(updates.shape)}, not {dims.describe(expected)}")
    if not indices.size and not updates.size and indices.shape[-1]:
        return target
    if not (target.size and indices.size and updates.size) or indices.ndim < 2:
        raise KernelError(
            f"indices of shape {dims.describe(indices.shape)} cannot address {dims.describe(target.shape)}"
        )
    rows, valid = _rows_addressed(target.shape, indices, policy)
    width = math.prod(target.shape[indices.shape[-1] :])
    table, values = target.reshape(-1, width), updates.reshape(-1, width)[valid]
    if combine is None:
        table[rows] = values
    else:
        combine.at(table, rows, values)
    return target


def scatter_nd_type(_indices: TensorType, updates: TensorType, shape: TensorType) -> TensorType:
    return TensorType(updates.dtype, shape_from(shape))


def scatter_nd(indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    return _scatter(zeros(vector(shape, "the shape"), updates.dtype), indices, updates, np.add, bad_indices_policy)


def tensor_scatter(combine: np.ufunc | None) -> Callable[..., Array]:
    def kernel(x: Array, indices: Array, updates: Array, *, bad_indices_policy: str) -> Array:
        return _scatter(x.copy(), indices, updates, combine, bad_indices_policy)

    return kernel


def scatter_flops(_x: TensorType, _indices: TensorType, updates: TensorType) -> int:
    return dims.known(updates.size) or 0


def _row_shape(data: Shape | None, indices: Shape | None) -> Shape | None:
    """What is left of the shape of `data`, which starts with that of `indices`."""
    if data is None or indices is None:
        return None
    if not dims.compatible(data[: len(indices)], indices):
        raise ShapeError(f"the shape {dims.describe(data)} must start with {dims.describe(indices)}")
    return data[len(indices) :]


def dynamic_partition_types(data: TensorType, partitions: TensorType, *, num_partitions: int) -> list[TensorType]:
    row = _row_shape(data.shape, partitions.shape)
    if row is None:
        return [TensorType(data.dtype)] * num_partitions
    constant = small_constant(partitions, _MAX_INDICES_READ)
    if constant is None:
        return [TensorType(data.dtype, (None, *row))] * num_partitions
    counts = np.bincount(constant[(constant >= 0) & (constant < num_partitions)], minlength=num_partitions)
    return [TensorType(data.dtype, (count, *row)) for count in counts.tolist()]


def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    rows = data.reshape(partitions.size, *numbers(_row_shape(data.shape, partitions.shape) or ()))
    require_indices(partitions, num_partitions)
    return [np.ascontiguousarray(rows[partitions.reshape(-1) == number]) for number in range(num_partitions)]


def _stitched_length(indices: list[Array]) -> int:
    return max(int(part.max(initial=-1)) for part in indices) + 1


def dynamic_stitch_type(indices: list[TensorType], data: list[TensorType]) -> TensorType:
    rows = [_row_shape(part.shape, where.shape) for part, where in zip(data, indices, strict=True)]
    row = reduce(dims.merge_shapes, rows)
    if row is None:
        return TensorType(data[0].dtype)
    constants = [constant for where in indices if (constant := small_constant(where, _MAX_INDICES_READ)) is not None]
    if len(constants) < len(indices):
        return TensorType(data[0].dtype, (None, *row))
    shape = (_stitched_length(constants), *row)
    result = TensorType(data[0].dtype, shape)
    return followed_from_all(result, lambda cells: _stitch(np.full(numbers(shape), None), constants, cells), data)


def _stitch(target: Array, indices: list[Array], data: list[Array]) -> Array:
    for where, part in zip(indices, data, strict=True):
        require_indices(where, len(target))
        target[where.reshape(-1)] = part.reshape(where.size, *target.shape[1:])
    return target


def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    rows = [_row_shape(part.shape, where.shape) for part, where in zip(data, indices, strict=True)]
    row = numbers(reduce(dims.merge_shapes, rows) or ())
    return _stitch(zeros((_stitched_length(indices), *row), data[0].dtype), indices, data)


_COMBINING = {"Add": np.add, "Sub": np.subtract, "Min": np.minimum, "Max": np.maximum}

OPS = [
    Op(
        "Gather",
        Effects.NONE,
        infer=gather_type,
        kernel=gather,
        exactness=Exactness.REARRANGES,
        allocates=True,
        axes=axis_rules.gather,
    ),
    Op(
        "GatherV2",
        Effects.NONE,
        infer=gather_v2_type,
        kernel=gather_v2,
        exactness=Exactness.REARRANGES,
        allocates=True,
        axes=axis_rules.gather,
    ),
    Op(
        "GatherNd", Effects.NONE, infer=gather_nd_type, kernel=gather_nd, exactness=Exactness.REARRANGES, allocates=True
    ),
    Op(
        "ScatterNd",
        Effects.NONE,
        infer=scatter_nd_type,
        kernel=scatter_nd,
        exactness=Exactness.SMALL_INTEGERS,
        unspecified=folding.narrow_sum,
    ),
    Op(
        "TensorScatterUpdate",
        Effects.NONE,
        infer=unchanged_type,
        kernel=tensor_scatter(None),
        exactness=Exactness.COPIES,
    ),
    *(
        Op(
            f"TensorScatter{name}",
            Effects.NONE,
            unchanged_type,
            tensor_scatter(combine),
            flops=scatter_flops,
            unspecified=name in ("Add", "Sub") and folding.narrow_sum,
        )
        for name, combine in _COMBINING.items()
    ),
    Op(
        "DynamicPartition",
        Effects.NONE,
        infer=dynamic_partition_types,
        kernel=dynamic_partition,
        exactness=Exactness.COPIES,
    ),
    Op(
        "DynamicStitch",
        Effects.NONE,
        infer=dynamic_stitch_type,
        kernel=dynamic_stitch,
        exactness=Exactness.COPIES,
        costly=folding.unsized,
    ),
    Op("ParallelDynamicStitch", Effects.NONE, infer=dynamic_stitch_type, kernel=dynamic_stitch, costly=folding.unsized),
]
