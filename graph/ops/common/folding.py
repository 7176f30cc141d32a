"""Values for `Op.unspecified` and `Op.costly` that several ops share. Each takes its op's inputs, as a kernel does."""

from collections.abc import Sequence
from operator import gt
from typing import Any

import numpy as np

from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType

_SMALL = 1000
_FEW_TERMS = 16
_MAX_AMPLIFIED_ROUNDING = 1e-4


def unsized(*_: Any, results: Sequence[TensorType]) -> bool:
    """The shape rule does not read long inputs, so a result whose size it cannot tell may have any size."""
    return any(found.static_shape is None for found in results)


def has_nan(*inputs: Array) -> bool:
    """Whether a NaN wins a comparison depends on its place and on the build."""
    return any(dtypes.is_float(x.dtype) and np.isnan(x).any() for x in inputs)


def unordered(x: Array, *_: Array, sorted: bool = True) -> bool:
    return not sorted or has_nan(x)


def not_finite(*inputs: Array) -> bool:
    """Some builds multiply the padding by the filter and others skip it; some order their comparisons otherwise."""
    return any(dtypes.is_float(x.dtype) and not np.isfinite(x).all() for x in inputs)


def narrow_sum(*inputs: Array) -> bool:
    """Whether a running total is kept in 16 bits depends on the build and on the axis."""
    return any(dtypes.is_float(x.dtype) and x.itemsize <= 2 and x.size > _FEW_TERMS for x in inputs)


def narrow_negative_zero(x: Array, *_: Array) -> bool:
    """TensorFlow hashes a 16-bit float by its bits, so -0.0 finds 0.0 only by chance."""
    return dtypes.is_float(x.dtype) and x.itemsize <= 2 and bool(np.signbit(x[x == 0]).any())


def depthwise(*inputs: Array) -> bool:
    return not_finite(*inputs) or narrow_sum(*inputs)


def window_3d(*inputs: Array, strides: Sequence[int], padding: str, ksize: Sequence[int] = ()) -> bool:
    """With a stride longer than the window, Eigen pads by a negative amount and oneDNN by none."""
    return not_finite(*inputs) or (padding == "SAME" and any(map(gt, strides, ksize or [1] * len(strides))))


def average_3d(*inputs: Array, strides: Sequence[int], padding: str, ksize: Sequence[int]) -> bool:
    return narrow_sum(*inputs) or window_3d(*inputs, strides=strides, padding=padding, ksize=ksize)


def large(*inputs: Array) -> bool:
    """TensorFlow's approximation loses its digits as an operand grows."""
    return any((np.abs(x) > _SMALL).any() for x in inputs)


def complex_zero_divisor(*inputs: Array) -> bool:
    return inputs[0].dtype.kind == "c" and not inputs[-1].all()


def repeated_indices(indices: Array | list[Array], *_: Any) -> bool:
    """TensorFlow's sort of sparse indices is not stable."""
    parts = indices if isinstance(indices, list) else [indices]
    return any(part.ndim == 2 and len(np.unique(part, axis=0)) < len(part) for part in parts)


def out_of_range(x: Array, *, DstT: DType) -> bool:
    """C++ does not define the cast of a float to an integer type that cannot hold it."""
    if not (dtypes.is_float(x.dtype) and dtypes.is_integer(DstT)):
        return False
    limits, whole = np.iinfo(DstT), np.trunc(x.astype(np.float64))
    return not ((whole >= limits.min) & (whole < float(limits.max) + 1)).all()


def ill_conditioned(matrices: Array, *_: Array) -> bool:
    """The result then depends on the order of the roundings."""
    if not _are_square(matrices):
        return False
    if matrices.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        return True
    rounding = np.finfo(np.float32 if matrices.dtype.name in ("float32", "complex64") else np.float64).eps
    return not (np.abs(np.linalg.cond(matrices, 1)) * rounding <= _MAX_AMPLIFIED_ROUNDING).all()


def ill_conditioned_hermitian(matrices: Array) -> bool:
    """Only the lower triangle is read."""
    return _are_square(matrices) and ill_conditioned(np.tril(matrices) + np.tril(matrices, -1).conj().swapaxes(-1, -2))


def ill_conditioned_triangle(matrices: Array, *_: Array, lower: bool) -> bool:
    return _are_square(matrices) and ill_conditioned(np.tril(matrices) if lower else np.triu(matrices))


def _are_square(matrices: Array) -> bool:
    return matrices.ndim >= 2 and matrices.shape[-1] == matrices.shape[-2] and matrices.size > 0
