"""How TensorFlow's CPU kernels use memory: functions for the `view` and `scratch` of an Op. Types here are static."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ...tensors import dtypes
from ...tensors.tensor_type import TensorType
from .checks import known_count

ALIGNMENT = 64  # a part of a buffer can be a tensor of its own only if it starts at a multiple of this


def nbytes(*tensors: TensorType) -> int:
    return sum(tensor.nbytes or 0 for tensor in tensors)


def same_size(x: TensorType, *_: Any, results: Sequence[TensorType]) -> bool:
    """The op has nothing to add, drop or convert."""
    return (x.dtype, x.size) == (results[0].dtype, results[0].size)


def same_shape(x: TensorType, *_: Any, results: Sequence[TensorType]) -> bool:
    return x.shape == results[0].shape


def one_input(inputs: Sequence[TensorType]) -> bool:
    return len(inputs) == 1


def same_order(x: TensorType, perm: TensorType) -> bool:
    """A transpose that moves only axes of size 1."""
    moved = [axis for axis in perm.elements or () if isinstance(axis, int) and (x.shape or ())[axis] != 1]
    return perm.constant is not None and moved == sorted(moved)


def whole_rows(x: TensorType, *_: Any, results: Sequence[TensorType]) -> bool:
    """The results are all of `x`, or aligned ranges along its first axis."""
    row, found = (x.static_shape or ())[1:], results[0].static_shape or ()
    is_aligned = not row or math.prod(row) * (x.dtype.itemsize if x.dtype else 1) % ALIGNMENT == 0
    return x.size == results[0].size or (row in (found[1:], found) and is_aligned)


def split_rows(_axis: TensorType, x: TensorType, *, results: Sequence[TensorType]) -> bool:
    return whole_rows(x, results=results)


def first_axis(x: TensorType, *, axis: int, results: Sequence[TensorType]) -> bool:
    return axis in (0, -(x.rank or 0)) and whole_rows(x, results=results)


def unstrided_rows(
    x: TensorType, _begin: TensorType, _end: TensorType, strides: TensorType, *, results: Sequence[TensorType]
) -> bool:
    return all(stride == 1 for stride in strides.elements or ()) and whole_rows(x, results=results)


def reduction_scratch(x: TensorType, axes: TensorType) -> int:
    """The kernel transposes its input if reduced and kept axes alternate more than twice."""
    shape = x.static_shape or ()
    reduced = {axis % len(shape) for axis in axes.elements or () if isinstance(axis, int) and shape}
    runs = itertools.groupby(axis in reduced for axis, size in enumerate(shape) if size != 1)
    return nbytes(x) if len(list(runs)) > 3 else 0


def widened_scratch(a: TensorType, b: TensorType, *, results: Sequence[TensorType]) -> int:
    """A product of 16-bit floats is computed on float32 copies."""
    is_narrow = a.dtype is not None and dtypes.is_float(a.dtype) and a.dtype.itemsize == 2
    return 2 * nbytes(a, b, *results) if is_narrow else 0


def argmax_scratch(_x: TensorType, pooled: TensorType, *_: TensorType) -> int:
    """A pool's gradient first finds the position of each maximum, as an int64."""
    return 8 * known_count(pooled.shape)
