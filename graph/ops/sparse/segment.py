"""Reductions over segments of the first axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import folding
from ..common.checks import (
    finite_range,
    kernel_shape,
    ranked,
    require_indices,
    require_min_rank,
    require_rank,
    size_operand,
    small_constant,
    stated_size,
)
from ..common.elementwise import Kernel, element_count, per_input_element, stored, widened
from ..math.binary import divide
from ..strings.split_join import raw


def _reduce_runs(ufunc: np.ufunc, rows: Array, ids: Array, count: int, empty: Any) -> Array:
    """Reduce the rows that share an id, which stand together. A segment with no rows gets `empty`."""
    result = np.full((count, *rows.shape[1:]), empty, rows.dtype)
    if rows.size:
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        result[ids[starts]] = ufunc.reduceat(rows, starts, 0, rows.dtype)
        if ufunc is np.add:
            result += rows.dtype.type(0)  # TensorFlow starts from 0, which turns -0 into 0
    return result


def _reduce_unsorted(ufunc: np.ufunc, rows: Array, ids: Array, count: int, empty: Any) -> Array:
    order = np.argsort(ids, kind="stable")
    return _reduce_runs(ufunc, rows[order], ids[order], count, empty)


def _segment_sizes(ids: Array, count: int, like: Array) -> Array:
    """How many rows each segment has, but at least 1, shaped to divide `like`."""
    sizes = np.maximum(np.bincount(ids, minlength=count), 1)
    return sizes.astype(like.dtype).reshape((count,) + (1,) * (like.ndim - 1))


def _sorted_segment_count(rows: Array, ids: Array) -> int:
    if not rows.ndim or ids.shape != rows.shape[:1]:
        raise KernelError("the segment ids must be a vector with one id for each row")
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise KernelError("the segment ids must be sorted, and not negative")
    return int(ids[-1]) + 1 if ids.size else 0


def _with_rows(data: TensorType, count: Dim) -> TensorType:
    if data.shape == ():
        raise ShapeError("a scalar has no rows to make segments of")
    return TensorType(data.dtype, None if data.shape is None else (count, *data.shape[1:]))


def _implied_count(ids: TensorType) -> Dim:
    values = small_constant(ids)
    return None if values is None else int(values.max(initial=-1)) + 1


def segment_type(data: TensorType, ids: TensorType) -> TensorType:
    [length] = ranked(ids.shape, 1)
    if data.shape:
        dims.merge(data.shape[0], length)
    return _with_rows(data, _implied_count(ids))


def _sorted_op(name: str, ufunc: np.ufunc, empty: int = 0, mean: bool = False, **facts: Any) -> Op:
    def kernel(data: Array, ids: Array) -> Array:
        count = _sorted_segment_count(data, ids)
        result = _reduce_runs(ufunc, widened(data), ids, count, empty)
        return stored(divide(result, _segment_sizes(ids, count, result)) if mean else result, data.dtype)

    return Op(name, Effects.NONE, infer=segment_type, kernel=kernel, flops=per_input_element(1), **facts)


def unsorted_segment_type(data: TensorType, ids: TensorType, count: TensorType) -> TensorType:
    if data.shape is None or ids.shape is None:
        return TensorType(data.dtype)
    dims.merge_shapes(data.shape[: len(ids.shape)], ids.shape)
    return TensorType(data.dtype, (stated_size(count), *data.shape[len(ids.shape) :]))


def _unsorted_op(name: str, ufunc: np.ufunc, **facts: Any) -> Op:
    def kernel(data: Array, ids: Array, num_segments: Array) -> Array:
        if data.shape[: ids.ndim] != ids.shape:
            raise KernelError(f"the shape {dims.describe(data.shape)} must start with {dims.describe(ids.shape)}")
        count = size_operand(num_segments, "the number of segments")
        rows, ids = widened(data).reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel().astype(np.int64)
        if (ids < 0).any():
            rows, ids = rows[ids >= 0], ids[ids >= 0]
        if rows.size:
            require_indices(ids, count, "the segment ids")
        if ufunc.identity is not None:
            return stored(_reduce_unsorted(ufunc, rows, ids, count, ufunc.identity), data.dtype)
        start = finite_range(data.dtype)[ufunc is np.minimum]
        return stored(ufunc(_reduce_unsorted(ufunc, rows, ids, count, start), start), data.dtype)

    return Op(name, Effects.NONE, infer=unsorted_segment_type, kernel=kernel, flops=per_input_element(1), **facts)


def sparse_segment_type(
    data: TensorType, indices: TensorType, ids: TensorType, count: TensorType | None = None
) -> TensorType:
    dims.merge_shapes(ranked(indices.shape, 1), ranked(ids.shape, 1))
    return _with_rows(data, _implied_count(ids) if count is None else stated_size(count))


def used_rows_types(gradients: TensorType, *_: TensorType) -> list[TensorType]:
    return [_with_rows(gradients, None), TensorType(None, (None,))]


def sparse_segment_flops(data: TensorType, indices: TensorType, *_: TensorType) -> int:
    return element_count(_with_rows(data, indices.size))


def _gradient_rows(gradients: Array, indices: Array, ids: Array, rows: Array) -> int:
    require_min_rank(gradients.shape, "the gradient", 1)
    if indices.ndim != 1 or indices.shape != ids.shape:
        raise KernelError("the indices and the segment ids must be vectors of one length")
    return size_operand(rows, "the number of rows")


def _sparse_ops(name: str, divisor: Kernel | None) -> list[Op]:
    """`divisor` makes, of a segment's size, what its sum is divided by."""

    def forward(data: Array, indices: Array, ids: Array, num_segments: Array | None = None) -> Array:
        require_rank(indices.shape, "the indices", 1)
        require_indices(indices, len(data), "the indices")
        count = _sorted_segment_count(indices, ids)
        if num_segments is not None:
            count = size_operand(num_segments, "the number of segments")
            require_indices(ids, count, "the segment ids")
        sums = _reduce_runs(np.add, widened(data[indices]), ids, count, 0)
        return stored(sums / divisor(_segment_sizes(ids, count, sums)) if divisor else sums, data.dtype)

    def backward(gradients: Array, indices: Array, ids: Array, rows: Array) -> Array:
        count = _gradient_rows(gradients, indices, ids, rows)
        if not count:
            return np.zeros((0, *gradients.shape[1:]), gradients.dtype)
        require_indices(indices, count, "the indices")
        require_indices(ids, len(gradients), "the segment ids")
        shares = widened(gradients)
        if divisor:
            shares = shares / divisor(_segment_sizes(ids, len(shares), shares))
        return stored(_reduce_unsorted(np.add, shares[ids], indices, count, 0), gradients.dtype)

    def backward_to_used_rows(gradients: Array, indices: Array, ids: Array, rows: Array) -> list[Array]:
        if not _gradient_rows(gradients, indices, ids, rows):
            indices, ids = indices[:0], ids[:0]
        require_indices(indices, int(rows), "the indices")
        used, places = np.unique(indices, return_inverse=True)
        return [backward(gradients, places, ids, np.array(len(used))), used]

    forms: list[tuple[str, Callable[..., Any], Callable[..., Any]]] = [
        ("", sparse_segment_type, forward),
        ("WithNumSegments", sparse_segment_type, forward),
        ("Grad", sparse_segment_type, backward),
        ("GradV2", used_rows_types, backward_to_used_rows),
    ]
    return [
        Op(
            name + suffix,
            Effects.NONE,
            infer=infer,
            kernel=kernel,
            flops=sparse_segment_flops,
            costly=not suffix and folding.unsized,
            unspecified=kernel is forward and folding.narrow_sum,
        )
        for suffix, infer, kernel in forms
    ]


def segment_join(texts: Array, ids: Array, num_segments: Array, *, separator: str) -> Array:
    require_min_rank(ids.shape, "the segment ids", 1)
    require_rank(num_segments.shape, "the number of segments", 0)
    shape = kernel_shape(unsorted_segment_type, texts, ids, num_segments)
    require_indices(ids, shape[0], "the segment ids")
    rows = texts.reshape(ids.size, *shape[1:])
    joined = np.full(shape, b"", object)
    between = np.array(raw(separator), object)
    for position, segment in enumerate(ids.reshape(-1).tolist()):
        target = joined[segment : segment + 1]
        target[target.astype(bool)] += between
        target += rows[position : position + 1]
    return joined


OPS = [
    _sorted_op(
        "SegmentSum", np.add, exactness=Exactness.SMALL_INTEGERS, costly=folding.unsized, unspecified=folding.narrow_sum
    ),
    _sorted_op("SegmentMean", np.add, mean=True, costly=folding.unsized, unspecified=folding.narrow_sum),
    _sorted_op("SegmentProd", np.multiply, empty=1, costly=folding.unsized, unspecified=folding.narrow_sum),
    _sorted_op("SegmentMax", np.maximum, exactness=Exactness.UP_TO_ZERO_SIGN, costly=folding.unsized),
    _sorted_op("SegmentMin", np.minimum, exactness=Exactness.UP_TO_ZERO_SIGN, costly=folding.unsized),
    _unsorted_op("UnsortedSegmentSum", np.add, exactness=Exactness.SMALL_INTEGERS, unspecified=folding.narrow_sum),
    _unsorted_op("UnsortedSegmentProd", np.multiply, unspecified=folding.narrow_sum),
    _unsorted_op("UnsortedSegmentMax", np.maximum),
    _unsorted_op("UnsortedSegmentMin", np.minimum),
    *_sparse_ops("SparseSegmentSum", None),
    *_sparse_ops("SparseSegmentMean", np.positive),
    *_sparse_ops("SparseSegmentSqrtN", np.sqrt),
    Op("UnsortedSegmentJoin", Effects.NONE, infer=unsorted_segment_type, kernel=segment_join),
]
