"""Drawing boxes on images, and cutting glimpses out of images and patches out of volumes."""

from functools import partial

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import sliding_window
from ..common.checks import kernel_shape, listed_sizes, ranked, with_last_dimension
from ..common.sliding_window import Slide

_PALETTE = (
    *((1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1)),
    *((0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1)),
)


def canvas_type(images: TensorType, boxes: TensorType, *_: TensorType) -> TensorType:
    with_last_dimension(ranked(boxes.shape, 3, "the boxes"), 4)
    return TensorType(images.dtype, ranked(images.shape, 4, "the images"))


def draw_boxes(images: Array, boxes: Array, colours: Array | None = None) -> Array:
    batch, height, width, depth = kernel_shape(canvas_type, images, boxes)
    if depth not in (1, 3, 4) or len(boxes) != batch or not np.isfinite(boxes).all():
        raise KernelError("the images must have 1, 3 or 4 channels, and each a list of finite boxes")
    if colours is not None and (colours.ndim != 2 or colours.shape[1] < depth):
        raise KernelError(f"the colours must be a matrix of at least {depth} columns")
    if colours is None or not colours.size:
        colours = np.array(_PALETTE if depth > 1 else [[1]])
    corners = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
    result = images.copy()
    for canvas, of_image in zip(result, corners.tolist(), strict=True):
        for index, (top, left, bottom, right) in enumerate(of_image):
            if max(top, 0) <= min(bottom, height - 1) and max(left, 0) <= min(right, width - 1):
                colour = colours[index % len(colours), :depth]
                canvas[[row for row in (top, bottom) if 0 <= row < height], max(left, 0) : right + 1] = colour
                canvas[max(top, 0) : bottom + 1, [column for column in (left, right) if 0 <= column < width]] = colour
    return result


def glimpses_type(images: TensorType, size: TensorType, offsets: TensorType) -> TensorType:
    batch, _, _, channels = ranked(images.shape, 4, "the images")
    count, pair = ranked(offsets.shape, 2, "the offsets")
    dims.merge(pair, 2)
    return TensorType(images.dtype, (dims.merge(batch, count), *listed_sizes(size, 2, "the size"), channels))


def _background(image: Array, shape: tuple[int, ...], noise: str) -> Array:
    """TensorFlow's noise takes no seed. This is the same in each run, so that two models can be compared."""
    if noise == "zero":
        return np.zeros(shape)
    rng = np.random.default_rng(0)
    if noise == "uniform":
        return image.min() + rng.random(shape) * np.ptp(image)
    drawn = image.mean((0, 1)) + rng.standard_normal(shape) * image.std((0, 1))
    return drawn.clip(image.min((0, 1)), image.max((0, 1)))


def glimpses(
    always_centres: bool,
    images: Array,
    size: Array,
    offsets: Array,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
) -> Array:
    """In V2, an offset is the glimpse's corner unless it is both centered and normalized."""
    result = np.empty(kernel_shape(glimpses_type, images, size, offsets), images.dtype)
    if noise not in ("", "uniform", "gaussian", "zero") or (uniform_noise and noise not in ("", "uniform")):
        raise KernelError(f"the noise {noise!r} is unknown, or contradicts uniform_noise")
    if not np.isfinite(offsets).all():
        raise KernelError("the offsets must be finite")
    if not result.size:
        return result
    extent = np.array(images.shape[1:3], np.float32)
    corners = offsets * extent if normalized else offsets
    if centered:
        corners = (corners / 2 if normalized or always_centres else corners) + extent / 2
    if always_centres or (centered and normalized):
        corners = corners - size.astype(np.float32) / 2
    for image, glimpse, corner in zip(images, result, corners.astype(np.int64), strict=True):
        (top, left), (bottom, right) = np.maximum(corner, 0), np.maximum(corner + size, 0)
        seen = image[top:bottom, left:right]
        if seen.shape != glimpse.shape:
            glimpse[...] = _background(image, glimpse.shape, noise or ("uniform" if uniform_noise else "gaussian"))
        row, column = np.maximum(-corner, 0)
        glimpse[row : row + seen.shape[0], column : column + seen.shape[1]] = seen
    return result


def _volume_moves(ksizes: list[int], strides: list[int], padding: str) -> tuple[Slide, ...]:
    for name, values in (("ksizes", ksizes), ("strides", strides)):
        if len(values) != 5 or values[0] != 1 or values[4] != 1 or min(values) < 1:
            raise ShapeError(f"{name} must be [1, planes, rows, columns, 1], all positive, not {values}")
    return sliding_window.cropping(sliding_window.slides(5, strides, padding)[1:4])


def volume_patches_type(volumes: TensorType, *, ksizes: list[int], strides: list[int], padding: str) -> TensorType:
    batch, *space, channels = ranked(volumes.shape, 5, "the volumes")
    places = map(Slide.output, _volume_moves(ksizes, strides, padding), space, ksizes[1:4])
    return TensorType(volumes.dtype, (batch, *places, dims.product([*ksizes, channels])))


def volume_patches(volumes: Array, *, ksizes: list[int], strides: list[int], padding: str) -> Array:
    shape = kernel_shape(volume_patches_type, volumes, ksizes=ksizes, strides=strides, padding=padding)
    return sliding_window.patches(volumes, _volume_moves(ksizes, strides, padding), ksizes[1:4]).copy().reshape(shape)


OPS = [
    *(
        Op(name, Effects.NONE, infer=canvas_type, kernel=draw_boxes, foldable=False, jumps=(1,))
        for name in ("DrawBoundingBoxes", "DrawBoundingBoxesV2")
    ),
    *(
        Op(name, Effects.NONE, infer=glimpses_type, kernel=partial(glimpses, centres), foldable=False, jumps=(2,))
        for name, centres in (("ExtractGlimpse", True), ("ExtractGlimpseV2", False))
    ),
    Op("ExtractVolumePatches", Effects.NONE, infer=volume_patches_type, kernel=volume_patches, costly=True),
]
