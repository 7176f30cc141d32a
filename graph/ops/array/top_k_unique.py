"""Ops that rank, find and deduplicate elements."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, folding
from ..common.checks import axis_in, ranked, require_rank, size_operand, small_constant, stated_size
from ..common.elementwise import per_input_element, plain_numbers, stored, widened


def _leading_shape(x: TensorType, needed: Dim) -> Shape | None:
    """All dimensions but the last, which must hold `needed` elements."""
    if x.shape is None:
        return None
    if not x.shape or (isinstance(x.shape[-1], int) and isinstance(needed, int) and x.shape[-1] < needed):
        raise ShapeError(f"the last axis of {x!r} is missing or too short")
    return x.shape[:-1]


def top_k_types(x: TensorType, *, k: Dim) -> list[TensorType]:
    leading = _leading_shape(x, k)
    return [TensorType(x.dtype, None if leading is None else (*leading, k))] * 2


def top_k_v2_types(x: TensorType, k: TensorType) -> list[TensorType]:
    return top_k_types(x, k=stated_size(k))


def top_k(x: Array, *, k: int, index_type: DType = dtypes.INT32) -> list[Array]:
    """Always sorted: with `sorted` false, any order is allowed."""
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise KernelError(f"the last axis of the shape {dims.describe(x.shape)} must have {k} elements or more")
    # Sorted backwards and read backwards, equal values come out by rising index.
    backwards = np.argsort(widened(x)[..., ::-1], axis=-1, kind="stable")
    indices = x.shape[-1] - 1 - backwards[..., ::-1][..., :k]
    return [stored(np.take_along_axis(x, indices, -1), x.dtype), stored(indices, index_type)]


def top_k_v2(x: Array, k: Array, *, index_type: DType) -> list[Array]:
    return top_k(x, k=size_operand(k, "k"), index_type=index_type)


def in_top_k_type(predictions: TensorType, targets: TensorType, *_: TensorType) -> TensorType:
    return TensorType(dtypes.BOOL, (dims.merge(ranked(predictions.shape, 2)[0], ranked(targets.shape, 1)[0]),))


def in_top_k(predictions: Array, targets: Array, *, k: int) -> Array:
    if predictions.ndim != 2 or targets.shape != predictions.shape[:1]:
        raise KernelError("the predictions must be a matrix, with one target for each row")
    result = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    rows = predictions[result]
    scores = rows[np.arange(len(rows)), targets[result]]
    result[result.copy()] = (rows > scores[:, None]).sum(1) < k
    return result


def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    require_rank(k.shape, "k", 0)
    return in_top_k(predictions, targets, k=int(k))


def nth_element_type(x: TensorType, n: TensorType) -> TensorType:
    return TensorType(x.dtype, _leading_shape(x, dims.total((stated_size(n), 1))))


def nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    position = size_operand(n, "n")
    if not x.ndim or x.shape[-1] <= position:
        raise KernelError(f"the last axis of the shape {dims.describe(x.shape)} has no element {position}")
    position = x.shape[-1] - 1 - position if reverse else position
    return np.partition(widened(x), position)[..., position].astype(x.dtype, order="C")


def bound_type(sorted_rows: TensorType, values: TensorType) -> TensorType:
    rows, count = ranked(values.shape, 2)
    return TensorType(None, (dims.merge(rows, ranked(sorted_rows.shape, 2)[0]), count))


def _bisected(rows: Array, values: Array, is_before: Callable[[Array, Array], Array]) -> Array:
    """C++'s bisection, probe for probe. NumPy's ends elsewhere in a row that is not sorted, or with a NaN."""
    if rows.ndim != 2 or values.ndim != 2 or len(rows) != len(values):
        raise KernelError("the inputs must be matrices with equally many rows")
    length = rows.shape[1]
    first, left = np.zeros(values.shape, np.intp), np.full(values.shape, length)
    while left.any():
        half = left // 2
        probed = np.take_along_axis(rows, np.minimum(first + half, length - 1), 1)
        onwards = (left > 0) & is_before(probed, values)
        first += onwards * (half + 1)
        left = np.where(onwards, left - half - 1, half)
    return first


def lower_bound(sorted_rows: Array, values: Array, *, out_type: DType) -> Array:
    return stored(_bisected(sorted_rows, values, np.less), out_type)


def upper_bound(sorted_rows: Array, values: Array, *, out_type: DType) -> Array:
    return stored(_bisected(sorted_rows, values, lambda probed, sought: ~(sought < probed)), out_type)


def _countable(x: TensorType) -> Array | None:
    """The values, if a shape rule may count them. Whether a denormal float equals 0 depends on the device."""
    return None if x.dtype is None or dtypes.is_float(x.dtype) or x.dtype.kind == "c" else small_constant(x)


def _first_appearances(x: Array, axis: int) -> tuple[Array, Array]:
    """Where each distinct slice first stands, and which of those each slice is. No NaN equals another."""
    slices = np.moveaxis(widened(plain_numbers(x)), axis, 0)
    keys: list[Hashable] = slices.tolist() if x.ndim == 1 else [tuple(item.ravel().tolist()) for item in slices]
    numbers: dict[Hashable, int] = {}
    numbered = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    return np.unique(numbered, return_index=True)[1], numbered


def _unique_axis(rank: int, axis: Array | None) -> int:
    if axis is not None and axis.shape == (1,):
        return axis_in(axis.item(), rank)
    if rank != 1 or (axis is not None and axis.shape != (0,)):
        raise ShapeError("the input must be a vector, or the axis a vector of one element")
    return 0


def _unique_op(name: str, outputs: int, **facts: Any) -> Op:
    def infer(x: TensorType, axis: TensorType | None = None) -> list[TensorType]:
        shape = ranked(x.shape, 1) if axis is None else x.shape
        stated = None if axis is None else small_constant(axis)
        if shape is None or (axis is not None and stated is None):
            return [TensorType.of_rank(x.dtype, x.rank), *[TensorType.of_rank(None, 1)] * (outputs - 1)]
        position, values = _unique_axis(len(shape), stated), _countable(x)
        if shape[position] in (0, 1):
            count = shape[position]
        else:
            count = None if values is None or not values.size else len(_first_appearances(values, position)[0])
        distinct = TensorType(x.dtype, (*shape[:position], count, *shape[position + 1 :]))
        return [distinct, TensorType(None, (shape[position],)), TensorType(None, (count,))][:outputs]

    def kernel(x: Array, axis: Array | None = None, *, out_idx: DType) -> list[Array]:
        position = _unique_axis(x.ndim, axis)
        firsts, numbered = _first_appearances(x, position)
        return [x.take(firsts, position), numbered.astype(out_idx), np.bincount(numbered).astype(out_idx)][:outputs]

    return Op(name, Effects.NONE, infer=infer, kernel=kernel, unspecified=folding.narrow_negative_zero, **facts)


def list_diff_types(x: TensorType, y: TensorType) -> list[TensorType]:
    [length], [removed] = ranked(x.shape, 1), ranked(y.shape, 1)
    if length != 0 and removed != 0:
        values, others = _countable(x), _countable(y)
        length = None if values is None or others is None else len(list_diff(values, others, out_idx=dtypes.INT64)[0])
    return [TensorType(x.dtype, (length,))] * 2


def list_diff(x: Array, y: Array, *, out_idx: DType) -> list[Array]:
    require_rank(x.shape, "x", 1)
    require_rank(y.shape, "y", 1)
    removed = set(widened(y).tolist())
    kept = np.flatnonzero([item not in removed for item in widened(x).tolist()])
    return [x[kept], kept.astype(out_idx)]


def where_type(condition: TensorType) -> TensorType:
    count = 0 if condition.size == 0 else None
    if (values := _countable(condition)) is not None:
        count = int(np.count_nonzero(plain_numbers(values)))
    return TensorType(dtypes.INT64, (count, condition.rank))


def where(condition: Array) -> Array:
    if not condition.ndim:
        raise KernelError("the condition must have rank 1 or more")
    return stored(np.argwhere(widened(plain_numbers(condition))), dtypes.INT64)


OPS = [
    Op(
        "TopK",
        Effects.NONE,
        infer=top_k_types,
        kernel=top_k,
        flops=per_input_element(1),
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.unordered,
    ),
    Op(
        "TopKV2",
        Effects.NONE,
        infer=top_k_v2_types,
        kernel=top_k_v2,
        flops=per_input_element(1),
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.unordered,
        axes=axis_rules.all_but_last,
    ),
    Op("InTopK", Effects.NONE, infer=in_top_k_type, kernel=in_top_k, flops=per_input_element(1)),
    Op("InTopKV2", Effects.NONE, infer=in_top_k_type, kernel=in_top_k_v2, flops=per_input_element(1)),
    Op(
        "NthElement",
        Effects.NONE,
        infer=nth_element_type,
        kernel=nth_element,
        flops=per_input_element(1),
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.unordered,
    ),
    Op("LowerBound", Effects.NONE, infer=bound_type, kernel=lower_bound),
    Op("UpperBound", Effects.NONE, infer=bound_type, kernel=upper_bound),
    _unique_op("Unique", outputs=2, exactness=Exactness.UP_TO_ZERO_SIGN),
    _unique_op("UniqueV2", outputs=2),
    _unique_op("UniqueWithCounts", outputs=3, exactness=Exactness.UP_TO_ZERO_SIGN),
    _unique_op("UniqueWithCountsV2", outputs=3),
    Op("ListDiff", Effects.NONE, infer=list_diff_types, kernel=list_diff),
    Op("Where", Effects.NONE, infer=where_type, kernel=where),
]
