"""Joining tensors along an axis, and taking them apart."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from ...errors import ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory
from ..common.checks import (
    axis_in,
    elements_or_unknown,
    followed,
    followed_from_all,
    known_axis,
    numbers,
    require_length,
    require_sizes,
    scalar,
    single,
    spliced,
    vector,
)


def _common_rank(shapes: Sequence[Shape | None]) -> int | None:
    ranks = {len(shape) for shape in shapes if shape is not None}
    if len(ranks) > 1:
        raise ShapeError(f"tensors of ranks {sorted(ranks)} cannot be joined")
    return ranks.pop() if ranks else None


def _lengths_along(shapes: Sequence[Shape | None], axis: int) -> list[Dim]:
    return [None if shape is None else shape[axis] for shape in shapes]


def _concatenated(shapes: Sequence[Shape | None], axis: int) -> Shape:
    across = reduce(dims.merge_shapes, [spliced(shape, axis, None) for shape in shapes if shape is not None], None)
    return spliced(across or (), axis, dims.total(_lengths_along(shapes, axis)))


def concat_v2_type(values: list[TensorType], axis: TensorType) -> TensorType:
    dtype, shapes = values[0].dtype, [value.shape for value in values]
    rank = _common_rank(shapes)
    along = None if rank is None else known_axis(axis, rank)
    if along is None:
        return TensorType.of_rank(dtype, rank)
    result = TensorType(dtype, _concatenated(shapes, along))
    return followed_from_all(result, lambda cells: np.concatenate(cells, along), values)


def concat_v2(values: list[Array], axis: Array) -> Array:
    along = axis_in(scalar(axis, "the axis", or_vector=True), values[0].ndim)
    return np.ascontiguousarray(np.concatenate(values, along))


def concat_type(axis: TensorType, values: list[TensorType]) -> TensorType:
    return concat_v2_type(values, axis)


def concat(axis: Array, values: list[Array]) -> Array:
    return concat_v2(values, axis)


def _offsets(shapes: Sequence[Shape | None], axis: int) -> list[Shape]:
    origin = (0,) * len(_concatenated(shapes, axis))
    starts = accumulate(_lengths_along(shapes, axis)[:-1], lambda a, b: dims.total((a, b)), initial=0)
    return [spliced(origin, axis, start) for start in starts]


def concat_offset_types(axis: TensorType, shapes: list[TensorType]) -> list[TensorType]:
    dtype, listed = shapes[0].dtype, [shape.elements for shape in shapes]
    rank = _common_rank(listed)
    along = None if rank is None else known_axis(axis, rank)
    if along is None:
        return [TensorType(dtype, (rank,))] * len(shapes)
    return [TensorType.of_elements(dtype, (rank,), offset) for offset in _offsets(listed, along)]


def concat_offset(axis: Array, shapes: list[Array]) -> list[Array]:
    listed = [vector(shape, "a shape") for shape in shapes]
    along = axis_in(scalar(axis, "the axis"), _common_rank(listed) or 0)
    return [np.array(offset, shapes[0].dtype) for offset in _offsets(listed, along)]


def pack_type(values: list[TensorType], *, axis: int) -> TensorType:
    shape = reduce(dims.merge_shapes, [value.shape for value in values])
    if shape is None:
        return TensorType(values[0].dtype)
    axis = axis_in(axis, len(shape) + 1)
    result = TensorType(values[0].dtype, (*shape[:axis], len(values), *shape[axis:]))
    return followed_from_all(result, lambda cells: np.stack(cells, axis), [_known_as(value, shape) for value in values])


def _known_as(value: TensorType, shape: Shape) -> TensorType:
    return value if value.shape == shape else TensorType(value.dtype, shape)


def pack(values: list[Array], *, axis: int) -> Array:
    if axis == 0 and not values[0].dtype.hasobject and not any(value.ndim for value in values):
        return np.array(values, values[0].dtype)  # shapes are put together so, and np.stack is slow to start
    return np.ascontiguousarray(np.stack(values, axis))


def _part(x: Array, axis: int, where: slice | int) -> Array:
    return x[(*[slice(None)] * axis, where, ...)].copy()


def _unpacked_axis(shape: Shape, num: int, axis: int) -> int:
    axis = axis_in(axis, len(shape))
    if dims.known(shape[axis]) not in (num, None):
        raise ShapeError(f"axis {axis} of {dims.describe(shape)} cannot be unpacked into {num} tensors")
    return axis


def unpack_types(x: TensorType, *, num: int, axis: int) -> list[TensorType]:
    if x.shape is None:
        return [TensorType(x.dtype)] * num
    axis = _unpacked_axis(x.shape, num, axis)
    result = TensorType(x.dtype, spliced(x.shape, axis))
    return [followed(result, partial(_part, axis=axis, where=index), x) for index in range(num)]


def unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    axis = _unpacked_axis(x.shape, num, axis)
    return [_part(x, axis, index) for index in range(num)]


def _even_lengths(dim: Dim, count: int) -> Shape:
    if count <= 0 or (isinstance(dim, int) and dim % count):
        raise ShapeError(f"a dimension of size {dim} does not split evenly into {count}")
    return (dims.quotient(dim, count),) * count


def _given_lengths(dim: Dim, sizes: Shape) -> Shape:
    """One of `sizes` may be -1, for the rest, unless it is the only one."""
    given = [size for size in sizes if size != -1]
    require_sizes(given, "a size")
    if len(sizes) == 1:
        require_sizes(sizes, "the only size")
        return (dims.merge(dim, sizes[0]),)
    taken, open_count = sum(dims.known(size) or 0 for size in given), sum(size in (-1, None) for size in sizes)
    too_many = isinstance(dim, int) and (taken > dim or (dims.static(sizes) == tuple(given) and taken != dim))
    if too_many or len(given) < len(sizes) - 1:
        raise ShapeError(f"a dimension of size {dim} does not split into {dims.describe(sizes)}")
    rest_is_known = open_count == 1 and not any(isinstance(size, dims.Symbol) for size in sizes)
    rest = dim - taken if isinstance(dim, int) and rest_is_known else None
    return tuple(rest if size in (-1, None) else size for size in sizes)


def _spans(lengths: Sequence[int]) -> list[slice]:
    return [slice(end - length, end) for length, end in zip(lengths, accumulate(lengths), strict=True)]


def _part_types(x: TensorType, shape: Shape, axis: int, lengths: Shape) -> list[TensorType]:
    results = [TensorType(x.dtype, spliced(shape, axis, length)) for length in lengths]
    static = dims.static(lengths)
    if static is None:
        return results
    return [
        followed(result, partial(_part, axis=axis, where=span), x)
        for result, span in zip(results, _spans(static), strict=True)
    ]


def split_types(axis: TensorType, x: TensorType, *, num_split: int) -> list[TensorType]:
    if num_split == 1:
        return [x]
    if x.shape is None or (along := known_axis(axis, len(x.shape))) is None:
        return [TensorType.of_rank(x.dtype, x.rank)] * num_split
    return _part_types(x, x.shape, along, _even_lengths(x.shape[along], num_split))


def split(axis: Array, x: Array, *, num_split: int) -> list[Array]:
    along = axis_in(scalar(axis, "the axis"), x.ndim)
    return [_part(x, along, span) for span in _spans(numbers(_even_lengths(x.shape[along], num_split)))]


def split_v_types(x: TensorType, sizes: TensorType, axis: TensorType, *, num_split: int) -> list[TensorType]:
    if x.shape is None or (along := known_axis(axis, len(x.shape))) is None:
        return [TensorType.of_rank(x.dtype, x.rank)] * num_split
    constant = sizes.constant if sizes.static_shape == (num_split,) else None  # no larger than the list of outputs
    listed = elements_or_unknown(sizes, num_split, "the sizes") if constant is None else tuple(constant.tolist())
    return _part_types(x, x.shape, along, _given_lengths(x.shape[along], listed))


def split_v(x: Array, sizes: Array, axis: Array, *, num_split: int) -> list[Array]:
    along, listed = axis_in(single(axis, "the axis"), x.ndim), vector(sizes, "the sizes")
    require_length(listed, "the sizes", num_split)
    return [_part(x, along, span) for span in _spans(numbers(_given_lengths(x.shape[along], listed)))]


OPS = [
    Op("Concat", Effects.NONE, infer=concat_type, kernel=concat, exactness=Exactness.COPIES),
    Op(
        "ConcatV2",
        Effects.NONE,
        infer=concat_v2_type,
        kernel=concat_v2,
        exactness=Exactness.COPIES,
        allocates=True,
        axes=axis_rules.concat,
    ),
    Op("ConcatOffset", Effects.NONE, infer=concat_offset_types, kernel=concat_offset),
    Op(
        "Pack",
        Effects.NONE,
        infer=pack_type,
        kernel=pack,
        exactness=Exactness.COPIES,
        axes=axis_rules.pack,
        view=cpu_memory.one_input,
    ),
    Op(
        "Unpack",
        Effects.NONE,
        infer=unpack_types,
        kernel=unpack,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.unpack,
        view=cpu_memory.first_axis,
    ),
    Op(
        "Split",
        Effects.NONE,
        infer=split_types,
        kernel=split,
        exactness=Exactness.COPIES,
        axes=axis_rules.split,
        view=cpu_memory.split_rows,
    ),
    Op(
        "SplitV",
        Effects.NONE,
        infer=split_v_types,
        kernel=split_v,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.split_v,
        view=cpu_memory.whole_rows,
    ),
]
