"""The arithmetic of convolutions, on operands that are checked, not empty, and have their channels last.

Images are [batch, *space, channel] and filters [*tap, channel within a group, output channel].
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...tensors.dtypes import Array
from ..common.sliding_window import Slide, patches, reaches

BLOCK_ELEMENTS = 1 << 20  # patches are copied this many numbers at a time: enough for BLAS, and little scratch
LONG_LOOP = 512  # over this many numbers, the cost of starting an inner loop of NumPy no longer shows


def forward(x: Array, filters: Array, moves: Sequence[Slide]) -> Array:
    *window, depth, outputs = filters.shape
    groups = x.shape[-1] // depth
    if depth == 1 and groups > 1:
        return _depthwise(x, filters, moves)
    if groups == 1 and _is_pointwise(moves, window):
        rows = np.ascontiguousarray(x).reshape(-1, depth)
        return (rows @ np.ascontiguousarray(filters).reshape(depth, outputs)).reshape(*x.shape[:-1], outputs)
    view = patches(x, moves, window)
    result = np.empty((*view.shape[: x.ndim - 1], outputs), x.dtype)
    weights = _by_group(filters, groups)
    for block, rows in _blocks(view, len(moves), groups):
        np.matmul(rows, weights, out=_by_group(result[block], groups))
    return result


def input_gradient(shape: Sequence[int], filters: Array, gradient: Array, moves: Sequence[Slide]) -> Array:
    """Also known as the transposed convolution."""
    *window, depth, outputs = filters.shape
    groups = shape[-1] // depth
    result = np.zeros(shape, gradient.dtype)
    for tap, written, read in reaches(moves, shape[1:-1], window):
        source, target = gradient[:, *written], result[:, *read]
        if depth == 1 and outputs == groups:
            target += source * filters[tap]
        else:
            spread = _by_group(source, groups) @ _by_group(filters[tap], groups).swapaxes(1, 2)
            target += spread.swapaxes(0, 1).reshape(target.shape)
    return result


def filter_gradient(x: Array, shape: Sequence[int], gradient: Array, moves: Sequence[Slide]) -> Array:
    *window, depth, outputs = shape
    groups = x.shape[-1] // depth
    view = patches(x, moves, window)
    if depth == 1 and outputs == groups:
        axes = list(range(view.ndim))
        places, taps, channel = axes[: x.ndim - 1], axes[x.ndim - 1 : -1], axes[-1]
        return np.einsum(view, axes, gradient, [*places, channel], [*taps, channel]).reshape(shape)
    result = np.zeros(shape, x.dtype)
    sums = _by_group(result, groups)
    for block, rows in _blocks(view, len(moves), groups):
        sums += rows.swapaxes(1, 2) @ _by_group(gradient[block], groups)
    return result


def _is_pointwise(moves: Sequence[Slide], window: Sequence[int]) -> bool:
    return math.prod(window) == 1 and all(move.stride == 1 and move.padding in (None, (0, 0)) for move in moves)


def _by_group(x: Array, groups: int) -> Array:
    """As [group, row, channel within the group]: a view, if x is contiguous."""
    return x.reshape(-1, groups, x.shape[-1] // groups).swapaxes(0, 1)


def _blocks(view: Array, spatial: int, groups: int) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Patches as matrices [group, place, tap and channel], each with the contiguous run of places that it covers."""
    places, patch = view.shape[: spatial + 1], view.shape[spatial + 1 :]
    width = math.prod(patch)
    # A pointwise convolution's patches are the image itself, so there is nothing to copy.
    limit = view.size if view.flags.c_contiguous and groups == 1 else BLOCK_ELEMENTS
    for block in _runs(places, max(limit // width, 1)):
        rows = view[block]
        if groups > 1:
            rows = np.moveaxis(rows.reshape(*rows.shape[:-1], groups, -1), -2, 0)
        yield block, np.ascontiguousarray(rows).reshape(groups, -1, width // groups)


def _runs(shape: tuple[int, ...], limit: int) -> Iterator[tuple[slice, ...]]:
    """Cut an array into contiguous parts of much the same size, none with more than `limit` elements."""
    if math.prod(shape) <= limit:
        yield ()
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    parts = math.ceil(shape[axis] / (limit // math.prod(shape[axis + 1 :])))
    step = math.ceil(shape[axis] / parts)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(index, index + 1) for index in outer), slice(start, start + step))


def _depthwise(x: Array, filters: Array, moves: Sequence[Slide]) -> Array:
    *window, _, outputs = filters.shape
    if outputs != x.shape[-1]:
        x = x.repeat(outputs // x.shape[-1], axis=-1)
    spatial = len(moves)
    view = patches(x, moves, window)
    shape = (*view.shape[: spatial + 1], outputs)
    places, taps, last = list(range(spatial + 1)), list(range(spatial + 1, view.ndim - 1)), view.ndim - 1
    weights = filters[..., 0, :]
    if moves[-1].stride == 1 and outputs < LONG_LOOP:
        # With the filter repeated along a row, einsum's inner loop runs over the whole row and not just the channels.
        row = places.pop()
        view = view.transpose(*places, *taps, row, last)
        view = view.reshape(*view.shape[:-2], -1)
        weights = filters.repeat(shape[-2], axis=-2).reshape(*window, -1)
    return np.einsum(view, [*places, *taps, last], weights, [*taps, last], [*places, last]).reshape(shape)
