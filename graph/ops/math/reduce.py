"""Reductions and scans."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory, folding, long_loops, shape_arithmetic
from ..common.checks import axis_in, distinct_axes, element, finite_range, scalar
from ..common.elementwise import Kernel, per_input_element, plain_numbers, stored, unchanged_type, widened
from .binary import divide

Axes = tuple[int, ...]


def reduced_type(x: TensorType, axes: TensorType, *, keep_dims: bool) -> TensorType:
    if x.shape is None:
        return TensorType(x.dtype)
    rank, count = len(x.shape), dims.known(axes.size)
    if count is not None and count > rank:
        raise ShapeError(f"{x!r} does not have {count} axes to reduce")
    listed = range(rank) if count == rank else dims.static(axes.elements)  # no axis may repeat
    if listed is None:
        if keep_dims:
            return TensorType(x.dtype, tuple(1 if size == 1 else None for size in x.shape))
        return TensorType.of_rank(x.dtype, None if count is None else rank - count)
    reduced = distinct_axes(listed, rank)
    if keep_dims:
        return TensorType(x.dtype, tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape)))
    return TensorType(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in reduced))


def prod_type(x: TensorType, axes: TensorType, *, keep_dims: bool) -> TensorType:
    result = reduced_type(x, axes, keep_dims=keep_dims)
    factors = shape_arithmetic.followed_elements(x)
    if factors is None or result.shape is None or result.size != 1:
        return result
    return TensorType.of_elements(x.dtype, result.shape, [shape_arithmetic.product(factors.flat)])


def sum_(x: Array, axes: Axes) -> Array:
    return long_loops.total(x, axes, x.dtype)


def prod(x: Array, axes: Axes) -> Array:
    return np.multiply.reduce(x, axes, x.dtype, keepdims=True)


def mean(x: Array, axes: Axes) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if not dtypes.is_integer(x.dtype):
        return sum_(x, axes) / (max(count, 1) if x.dtype.kind == "c" else count)
    wide = np.dtype(f"{x.dtype.kind}8")
    return divide(np.asarray(x.sum(axes, wide, keepdims=True)), np.array(max(count, 1), wide))


def max_(x: Array, axes: Axes) -> Array:
    return long_loops.extreme(np.maximum, x, axes, np.iinfo(x.dtype).min if dtypes.is_integer(x.dtype) else -np.inf)


def min_(x: Array, axes: Axes) -> Array:
    return long_loops.extreme(np.minimum, x, axes, np.iinfo(x.dtype).max if dtypes.is_integer(x.dtype) else np.inf)


def all_(x: Array, axes: Axes) -> Array:
    return np.logical_and.reduce(x, axes, keepdims=True)


def any_(x: Array, axes: Axes) -> Array:
    return np.logical_or.reduce(x, axes, keepdims=True)


def euclidean_norm(x: Array, axes: Axes) -> Array:
    squares = sum_(x * x.conj(), axes)
    return np.sqrt(squares, dtype=np.float64 if dtypes.is_integer(x.dtype) else None)


def _reduction_op(
    name: str, reduce: Kernel, infer: Callable[..., TensorType] = reduced_type, cost: int = 1, **facts: Any
) -> Op:
    def kernel(x: Array, axes: Array, *, keep_dims: bool) -> Array:
        numbers, reduced = plain_numbers(x), distinct_axes(axes.ravel().tolist(), x.ndim)
        result = stored(reduce(widened(numbers), reduced), numbers.dtype).view(x.dtype)
        return result if keep_dims else result.squeeze(reduced)

    facts.update(view=None if name == "EuclideanNorm" else cpu_memory.same_size, scratch=cpu_memory.reduction_scratch)
    return Op(name, Effects.NONE, infer=infer, kernel=kernel, flops=per_input_element(cost), **facts)


def position_type(x: TensorType, axis: TensorType) -> TensorType:
    if x.shape == ():
        raise ShapeError("a scalar has no axis to search along")
    return reduced_type(x, TensorType.of_elements(dtypes.INT64, (), [element(axis)]), keep_dims=False)


def _searched_axis(x: Array, axis: Array) -> int:
    position = axis_in(scalar(axis, "the axis"), x.ndim)
    if not x.shape[position]:
        raise KernelError(f"axis {position} of the shape {dims.describe(x.shape)} is empty")
    return position


def arg_max(x: Array, axis: Array, *, output_type: DType) -> Array:
    """TensorFlow starts from the lowest finite value at index 0, so neither NaN nor -inf ever wins."""
    if dtypes.is_float(x.dtype):
        x = np.fmax(x, finite_range(x.dtype)[0])
    return stored(widened(x).argmax(_searched_axis(x, axis)), output_type)


def arg_min(x: Array, axis: Array, *, output_type: DType) -> Array:
    if dtypes.is_float(x.dtype):
        x = np.fmin(x, finite_range(x.dtype)[1])
    return stored(widened(x).argmin(_searched_axis(x, axis)), output_type)


def _scan_op(name: str, ufunc: np.ufunc, cost: int = 1, **facts: Any) -> Op:
    def kernel(x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
        """Even a narrow float is rounded at every step, as in TensorFlow."""
        position = axis_in(scalar(axis, "the axis"), x.ndim)
        result = np.empty(x.shape, x.dtype)
        source, target = (np.moveaxis(array, position, 0)[:: -1 if reverse else 1] for array in (x, result))
        if exclusive:
            target[:1] = ufunc.identity
            source, target = source[:-1], target[1:]
        ufunc.accumulate(source, 0, x.dtype, target)
        if ufunc is not np.multiply:
            result += x.dtype.type(0)  # TensorFlow starts from its identity, which turns -0 into 0
        return result

    return Op(name, Effects.NONE, infer=unchanged_type, kernel=kernel, flops=per_input_element(cost), **facts)


OPS = [
    _reduction_op(
        "Sum", sum_, exactness=Exactness.SMALL_INTEGERS, unspecified=folding.narrow_sum, axes=axis_rules.reduction
    ),
    _reduction_op(
        "Prod",
        prod,
        prod_type,
        exactness=Exactness.SMALL_INTEGERS,
        unspecified=folding.narrow_sum,
        axes=axis_rules.reduction,
    ),
    _reduction_op("Mean", mean, unspecified=folding.narrow_sum, axes=axis_rules.reduction),
    _reduction_op("Max", max_, exactness=Exactness.UP_TO_ZERO_SIGN, axes=axis_rules.reduction),
    _reduction_op("Min", min_, exactness=Exactness.UP_TO_ZERO_SIGN, axes=axis_rules.reduction),
    _reduction_op("All", all_, axes=axis_rules.reduction),
    _reduction_op("Any", any_, axes=axis_rules.reduction),
    _reduction_op("EuclideanNorm", euclidean_norm, cost=2, unspecified=folding.narrow_sum, axes=axis_rules.reduction),
    Op(
        "ArgMax",
        Effects.NONE,
        infer=position_type,
        kernel=arg_max,
        flops=per_input_element(1),
        unspecified=folding.unordered,
        axes=axis_rules.reduction,
    ),
    Op(
        "ArgMin",
        Effects.NONE,
        infer=position_type,
        kernel=arg_min,
        flops=per_input_element(1),
        unspecified=folding.unordered,
        axes=axis_rules.reduction,
    ),
    _scan_op("Cumsum", np.add, exactness=Exactness.SMALL_INTEGERS, axes=axis_rules.all_but_named),
    _scan_op("Cumprod", np.multiply, axes=axis_rules.all_but_named),
    _scan_op("CumulativeLogsumexp", np.logaddexp, cost=4, unspecified=folding.unordered),
]
