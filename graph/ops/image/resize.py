"""Resizing images. Coordinates are worked out in float32, as TensorFlow does, since rounding picks the pixels."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import window_axes
from ..common.checks import kernel_shape, known_count, listed_sizes, ranked
from ..common.elementwise import per_input_element, stored, widened

CUBIC_STEPS = 1024  # TensorFlow reads bicubic weights from a table with this many steps between two pixels

Taps: TypeAlias = tuple[Array, Array]  # the old pixels that each new one mixes and their weights, both [tap, new pixel]


@frozen
class Grid:
    """Where the new pixels of one axis lie among the old."""

    old: int
    new: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        ends = 1 if self.align_corners and self.new > 1 else 0
        return np.float32(self.old - ends) / np.float32(self.new - ends)

    def scaled(self, shift: float) -> Array:
        return (np.arange(self.new, dtype=np.float32) + shift) * self.scale

    def positions(self) -> Array:
        return self.scaled(0.5) - 0.5 if self.half_pixel_centers else self.scaled(0)

    def clipped(self, indices: Array) -> Array:
        return indices.astype(np.intp).clip(0, self.old - 1)


def _check_alignment(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise KernelError("align_corners and half_pixel_centers cannot both be true")


def _grids(old: tuple[int, ...], new: tuple[int, ...], align_corners: bool, half_pixel_centers: bool) -> list[Grid]:
    return [Grid(old[axis], new[axis], align_corners, half_pixel_centers) for axis in (1, 2)]


def rounded_up_at_half(positions: Array) -> Array:
    below = np.floor(positions)
    return below + (positions - below >= 0.5)


def _nearest_taps(grid: Grid) -> Taps:
    positions = grid.scaled(0.5 if grid.half_pixel_centers else 0)
    indices = grid.clipped(rounded_up_at_half(positions) if grid.align_corners else positions)
    return indices[None], np.ones((1, grid.new), np.float32)


def _linear_taps(grid: Grid) -> Taps:
    positions = grid.positions()
    below = np.floor(positions)
    return grid.clipped(np.stack([below, np.ceil(positions)])), np.stack([1 - (positions - below), positions - below])


def _cubic_taps(grid: Grid) -> Taps:
    positions, offsets = grid.positions(), np.arange(-1, 3)[:, None]
    below = np.floor(positions)
    distance = np.abs(np.rint((positions - below) * CUBIC_STEPS) / CUBIC_STEPS - offsets)
    a = -0.5 if grid.half_pixel_centers else -0.75
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    indices, weights = grid.clipped(below + offsets), np.where(distance <= 1, near, far)
    if grid.half_pixel_centers:  # pixels beyond the edge are left out, not repeated
        weights *= indices == below + offsets
        weights /= weights.sum(0)
    return indices, weights.astype(np.float32)


def _area_taps(grid: Grid) -> Taps:
    if not grid.scale:  # aligned corners, and a single old pixel
        return _nearest_taps(grid)
    start, end = grid.scaled(0), grid.scaled(1)
    cells = np.floor(start) + np.arange(int(np.ceil(grid.scale)) + 1, dtype=np.float32)[:, None]
    overlap = np.maximum(np.minimum(cells + 1, end) - np.maximum(cells, start), 0)
    # A tap without weight reads the first cell again, so that a NaN outside the area stays outside.
    return grid.clipped(np.where(overlap > 0, cells, cells[0])), overlap / grid.scale


def _along(axis: int, weights: Array) -> Array:
    return weights.reshape(-1, *(1,) * (3 - axis))


def resized_type(images: TensorType, size: TensorType) -> TensorType:
    batch, _, _, channels = ranked(images.shape, 4, "the images")
    height, width = listed_sizes(size, 2, "the size")
    if 0 in (height, width):
        raise ShapeError("the size must be positive")
    return TensorType(images.dtype, (batch, height, width, channels))


def _checked_grids(images: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> list[Grid]:
    _check_alignment(align_corners, half_pixel_centers)
    shape = kernel_shape(resized_type, images, size)
    if 0 in images.shape[1:]:
        raise KernelError(f"images of shape {dims.describe(images.shape)} have nothing to resize")
    return _grids(images.shape, shape, align_corners, half_pixel_centers)


def nearest(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    rows, columns = _checked_grids(images, size, align_corners, half_pixel_centers)
    return images.take(_nearest_taps(columns)[0][0], 2).take(_nearest_taps(rows)[0][0], 1)


def bilinear(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    """As a + (b - a) * t, which unlike a weighted sum leaves a flat area exactly as it was."""
    rows, columns = _checked_grids(images, size, align_corners, half_pixel_centers)
    if (rows.new, columns.new) == images.shape[1:3]:
        return images.astype(np.float32, order="C")
    result = images
    for axis, grid in ((2, columns), (1, rows)):
        indices, weights = _linear_taps(grid)
        low, result = (result.take(tap, axis).astype(np.float32, copy=False) for tap in indices)
        result -= low
        result *= _along(axis, weights[1])
        result += low
    return result


def _mixing(taps_of: Callable[[Grid], Taps]) -> Callable[..., Array]:
    def kernel(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool = False) -> Array:
        grids = _checked_grids(images, size, align_corners, half_pixel_centers)
        result: Array = images.astype(np.float32, copy=False)
        for axis, grid in enumerate(grids, 1):
            source: Array = result
            result = np.zeros((*source.shape[:axis], grid.new, *source.shape[axis + 1 :]), source.dtype)
            for indices, weights in zip(*taps_of(grid), strict=True):
                result += source.take(indices, axis) * _along(axis, weights)
        return result

    return kernel


def gradient_type(gradient: TensorType, original: TensorType) -> TensorType:
    batch, _, _, channels = ranked(gradient.shape, 4, "the gradient")
    return TensorType(original.dtype, (batch, *ranked(original.shape, 4, "the original images")[1:3], channels))


def _spreading(taps_of: Callable[[Grid], Taps], rule: Callable[..., TensorType]) -> Callable[..., Array]:
    """The gradient's kernel. Its second input tells the size of the original images, in the way that `rule` reads."""

    def kernel(gradient: Array, original: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
        shape = kernel_shape(rule, gradient, original)
        grids = _grids(shape, gradient.shape, align_corners, half_pixel_centers)
        if taps_of is not _nearest_taps:  # for which TensorFlow checks neither
            _check_alignment(align_corners, half_pixel_centers)
            if 0 in (*shape[1:3], *gradient.shape[1:3]):
                raise KernelError("the images and the gradient must have a positive height and width")
        result = widened(gradient)
        for axis, grid in enumerate(grids, 1):
            source, result = result, np.zeros((*result.shape[:axis], grid.old, *result.shape[axis + 1 :]), result.dtype)
            for indices, weights in zip(*taps_of(grid), strict=True):
                shares = (source * _along(axis, weights)).astype(source.dtype, copy=False)
                np.add.at(result.swapaxes(0, axis), indices, shares.swapaxes(0, axis))
        return stored(result, original.dtype if dtypes.is_float(original.dtype) else gradient.dtype)

    return kernel


def _per_resized(cost: int) -> Callable[..., int]:
    def flops(images: TensorType, size: TensorType) -> int:
        return cost * known_count(resized_type(images, size).shape)

    return flops


def area_flops(images: TensorType, size: TensorType) -> int:
    return 2 * max(known_count(images.shape), known_count(resized_type(images, size).shape))


def _gradient_op(name: str, taps_of: Callable[[Grid], Taps], rule: Callable[..., TensorType], cost: int) -> Op:
    return Op(name, Effects.NONE, infer=rule, kernel=_spreading(taps_of, rule), flops=per_input_element(cost))


OPS = [
    Op(
        "ResizeNearestNeighbor",
        Effects.NONE,
        infer=resized_type,
        kernel=nearest,
        exactness=Exactness.REARRANGES,
        axes=window_axes.nearest,
    ),
    Op(
        "ResizeBilinear",
        Effects.NONE,
        infer=resized_type,
        kernel=bilinear,
        flops=_per_resized(9),
        axes=window_axes.bilinear,
    ),
    Op(
        "ResizeBicubic",
        Effects.NONE,
        infer=resized_type,
        kernel=_mixing(_cubic_taps),
        flops=_per_resized(32),
        axes=window_axes.bicubic,
    ),
    Op("ResizeArea", Effects.NONE, infer=resized_type, kernel=_mixing(_area_taps), flops=area_flops),
    _gradient_op("ResizeNearestNeighborGrad", _nearest_taps, resized_type, 1),
    _gradient_op("ResizeBilinearGrad", _linear_taps, gradient_type, 8),
    _gradient_op("ResizeBicubicGrad", _cubic_taps, gradient_type, 32),
]
