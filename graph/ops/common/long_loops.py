"""Broadcasts, reductions and choices, arranged so that NumPy's inner loop is long and has no branch.

NumPy runs that loop along the last axis, and starting it costs as much as hundreds of additions. An image's last axis
is its channels, which are often few. How a result is rounded depends on the shapes alone.
"""

import math
from collections.abc import Callable

import numpy as np

from ...tensors.dtypes import Array, DType

LARGE = 1 << 15  # on fewer elements, rearranging the work costs more than it saves
MANY_ROWS = 512  # and so it does on fewer inner loops
ROW = 1 << 13  # NumPy copies shorter rows of a broadcast operand into a buffer of this length
SUMS = 1 << 10  # partial sums that are kept side by side
SHORT_AXIS = 16


def broadcast(ufunc: Callable[..., Array], x: Array, y: Array, out: Array | None = None) -> Array:
    """ufunc(x, y), whose result has the operands' type. An operand that repeats is first spelled out to a long row."""
    whole, part = (x, y) if x.size > y.size else (y, x)
    if whole.size < LARGE or whole.size < MANY_ROWS * part.size or not _repeats_along(part, whole):
        return ufunc(x, y, out=out)
    if part.size == 1 and ufunc not in (np.maximum, np.minimum):  # only these have no vector loop for a scalar
        return ufunc(x, y, out=out)
    if out is not None and not out.flags.c_contiguous:
        return ufunc(x, y, out=out)
    result = np.empty(whole.shape, whole.dtype) if out is None else out
    row = np.empty((-(-ROW // part.size), part.size), part.dtype)
    row[...] = part.ravel()
    row, source, target = row.ravel(), whole.ravel(), result.ravel()
    end = source.size - source.size % row.size
    for start, stop, width in ((0, end, row.size), (end, source.size, source.size - end)):
        if width:
            rows, repeated = source[start:stop].reshape(-1, width), row[:width]
            operands = (rows, repeated) if whole is x else (repeated, rows)
            ufunc(*operands, out=target[start:stop].reshape(-1, width))
    return result


def _repeats_along(part: Array, whole: Array) -> bool:
    """Whether `part` is short, and has the last axes of `whole` after any of size 1."""
    if not 0 < part.size < ROW or part.ndim > whole.ndim or part.dtype != whole.dtype or not _is_plain(whole):
        return False
    shape = part.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape == whole.shape[whole.ndim - len(shape) :]


def _is_plain(x: Array) -> bool:
    return x.dtype.char in "fd" and x.flags.c_contiguous


def total(x: Array, axes: tuple[int, ...], dtype: DType) -> Array:
    """The sum in `dtype`, which keeps the axes with a size of 1."""
    if (stack := _around(x, axes)) is not None:
        outer, count, inner = stack.shape
        if inner == 1 and count <= SUMS and dtype == x.dtype:  # a longer row needs NumPy's pairwise sum to keep digits
            return np.einsum("ijk->ik", stack).reshape(_kept(x, axes))
        if inner > 1 and outer * count >= MANY_ROWS and (fold := min(SUMS // inner, count // SHORT_AXIS)) > 1:
            end = count - count % fold
            sums = np.add.reduce(stack[:, :end].reshape(outer, -1, fold * inner), 1, dtype).reshape(outer, fold, inner)
            sums[:, : count - end] += stack[:, end:]
            return np.add.reduce(sums, 1).reshape(_kept(x, axes))
    return np.add.reduce(x, axes, dtype, keepdims=True)


def extreme(ufunc: np.ufunc, x: Array, axes: tuple[int, ...], initial: float) -> Array:
    """The maximum or minimum, which keeps the axes with a size of 1."""
    if (stack := _around(x, axes)) is not None and stack.shape[1] <= SHORT_AXIS and stack.shape[2] == 1:
        return ufunc.reduce(np.ascontiguousarray(stack[..., 0].T), 0).reshape(_kept(x, axes))
    return ufunc.reduce(x, axes, keepdims=True, initial=initial)


def _around(x: Array, axes: tuple[int, ...]) -> Array | None:
    """A large tensor as [before, reduced, after], if the reduced axes are neighbours."""
    if x.size < LARGE or not axes or max(axes) - min(axes) >= len(axes) or not _is_plain(x):
        return None
    return x.reshape(math.prod(x.shape[: min(axes)]), -1, math.prod(x.shape[max(axes) + 1 :]))


def _kept(x: Array, axes: tuple[int, ...]) -> list[int]:
    return [1 if axis in axes else size for axis, size in enumerate(x.shape)]


def chosen(condition: Array, then: Array, otherwise: Array) -> Array:
    """np.where, by masking bits where it can: np.where branches, and mispredicts on a condition without a pattern."""
    fits = condition.size >= LARGE and {then.shape, otherwise.shape} <= {condition.shape, ()}
    if not fits or then.dtype != otherwise.dtype or then.dtype.kind not in "fiu":
        return np.where(condition, then, otherwise)
    bits = np.dtype(f"u{then.itemsize}")
    result = np.empty(condition.shape, then.dtype)
    work = np.bitwise_xor(then.view(bits), otherwise.view(bits), out=result.view(bits))
    work *= condition
    work ^= otherwise.view(bits)
    return result
