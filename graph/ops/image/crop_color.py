"""Crops, patches and colours of images."""

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import folding, sliding_window
from ..common.checks import (
    finite_range,
    kernel_shape,
    known_count,
    listed_sizes,
    ranked,
    require_indices,
    require_min_rank,
    require_rank,
    with_last_dimension,
)
from ..common.elementwise import per_input_element, stored, widened
from ..common.sliding_window import Slide
from .resize import rounded_up_at_half


def crops_type(images: TensorType, boxes: TensorType, sources: TensorType, size: TensorType) -> TensorType:
    channels = ranked(images.shape, 4, "the images")[3]
    count = 0
    if boxes.size != 0 or sources.size != 0:
        count, corners = ranked(boxes.shape, 2, "the boxes")
        dims.merge(corners, 4)
        count = dims.merge(count, ranked(sources.shape, 1, "box_ind")[0])
    return TensorType(dtypes.FLOAT32, (count, *listed_sizes(size, 2, "crop_size"), channels))


def _samples(start: Array, end: Array, length: int, count: int) -> tuple[Array, Array]:
    """Where each box is sampled along one axis, as [box, sample], and which of those places lie off the image."""
    if count > 1:
        step = (end - start) * (length - 1) / (count - 1)
        places = start * (length - 1) + np.arange(count, dtype=np.float32) * step
    else:
        places = (0.5 * (start + end).astype(np.float64) * (length - 1)).astype(np.float32)
    inside = (places >= 0) & (places <= length - 1)
    return np.where(inside, places, 0), ~inside


def crop_and_resize(
    images: Array, boxes: Array, sources: Array, size: Array, *, method: str, extrapolation_value: float
) -> Array:
    shape = kernel_shape(crops_type, images, boxes, sources, size)
    if 0 in images.shape[1:3] or 0 in shape[1:3]:
        raise KernelError("the images and the crops must have a positive height and width")
    if not shape[0]:
        return np.zeros(shape, np.float32)
    if not np.isfinite(boxes).all():
        raise KernelError("a box has a corner that is not finite")
    require_indices(sources, len(images), "box_ind")
    y, off_rows = _samples(boxes[:, 0:1], boxes[:, 2:3], images.shape[1], shape[1])
    x, off_columns = _samples(boxes[:, 1:2], boxes[:, 3:4], images.shape[2], shape[2])
    y, x = y[:, :, None], x[:, None, :]

    def pixels(rows: Array, columns: Array) -> Array:
        picked = images[sources[:, None, None], rows.astype(np.intp), columns.astype(np.intp)]
        return picked.astype(np.float32, copy=False)

    def blend(low: Array, high: Array, places: Array) -> Array:
        return low + (high - low) * (places - np.floor(places))[..., None]

    if method == "nearest":
        crops = pixels(rounded_up_at_half(y), rounded_up_at_half(x))
    else:
        top, bottom = (blend(pixels(rows, x), pixels(rows, np.ceil(x)), x) for rows in (y, np.ceil(y)))
        crops = blend(top, bottom, y)
    crops[off_rows[:, :, None] | off_columns[:, None, :]] = extrapolation_value
    return stored(crops, dtypes.FLOAT32)


def crop_flops(*inputs: TensorType, method: str) -> int:
    return 0 if method == "nearest" else 9 * known_count(crops_type(*inputs).shape)


def _patch_moves(ksizes: list[int], strides: list[int], rates: list[int], padding: str) -> tuple[Slide, ...]:
    for name, values in (("ksizes", ksizes), ("strides", strides), ("rates", rates)):
        if len(values) != 4 or values[0] != 1 or values[3] != 1 or min(values) < 1:
            raise ShapeError(f"{name} must be [1, rows, columns, 1], all positive, not {values}")
    return sliding_window.slides(4, strides, padding, dilations=rates)[1:3]


def patches_type(
    images: TensorType, *, ksizes: list[int], strides: list[int], rates: list[int], padding: str
) -> TensorType:
    batch, *space, channels = ranked(images.shape, 4, "the images")
    places = map(Slide.output, _patch_moves(ksizes, strides, rates, padding), space, ksizes[1:3])
    return TensorType(images.dtype, (batch, *places, dims.product([*ksizes, channels])))


def extract_patches(images: Array, *, ksizes: list[int], strides: list[int], rates: list[int], padding: str) -> Array:
    shape = kernel_shape(patches_type, images, ksizes=ksizes, strides=strides, rates=rates, padding=padding)
    return (
        sliding_window.patches(images, _patch_moves(ksizes, strides, rates, padding), ksizes[1:3]).copy().reshape(shape)
    )


def colours_type(images: TensorType) -> TensorType:
    return TensorType(images.dtype, with_last_dimension(images.shape, 3))


def rgb_to_hsv(images: Array) -> Array:
    kernel_shape(colours_type, images)
    red, green, blue = np.split(widened(images), 3, -1)
    value = np.maximum(np.maximum(red, green), blue)
    spread = value - np.minimum(np.minimum(red, green), blue)
    sixths: Array = np.where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = np.where(spread > 0, np.where(red == value, (green - blue) / spread, sixths) / 6, 0)
    saturation = np.where(value > 0, spread / value, 0)
    return stored(np.concatenate([hue + (hue < 0), saturation, value], -1), images.dtype)


def hsv_to_rgb(images: Array) -> Array:
    kernel_shape(colours_type, images)
    hue, saturation, value = np.split(widened(images), 3, -1)
    sixths = 6 * hue
    pure = np.concatenate([np.abs(sixths - 3) - 1, 2 - np.abs(sixths - 2), 2 - np.abs(sixths - 4)], -1).clip(0, 1)
    return stored((1 - saturation + saturation * pure) * value, images.dtype)


def adjusted_type(images: TensorType, amount: TensorType) -> TensorType:
    require_rank(amount.shape, "the amount", 0)
    require_min_rank(images.shape, "the images", 3)
    return images.plain()


def adjust_contrast(images: Array, factor: Array) -> Array:
    shape = kernel_shape(adjusted_type, images, factor)
    wide = widened(images)
    mean = (wide.sum((-3, -2), np.float64, keepdims=True) / (shape[-3] * shape[-2])).astype(wide.dtype)
    return stored((wide - mean) * factor + mean, images.dtype)


def adjust_hue(images: Array, delta: Array) -> Array:
    kernel_shape(adjusted_type, images, delta)
    least = widened(images).min(-1, keepdims=True)  # taken out, since a negative value has no saturation
    hsv = rgb_to_hsv(widened(images) - least)
    hsv[..., 0] = (hsv[..., 0] + delta) % 1
    return stored(hsv_to_rgb(hsv) + least, images.dtype)


def adjust_saturation(images: Array, scale: Array) -> Array:
    kernel_shape(adjusted_type, images, scale)
    hsv = rgb_to_hsv(widened(images))
    hsv[..., 1] = (hsv[..., 1] * scale).clip(0, 1)
    return stored(hsv_to_rgb(hsv), images.dtype)


def dilation_type(
    images: TensorType, filters: TensorType, *, strides: list[int], rates: list[int], padding: str
) -> TensorType:
    batch, *space, channels = ranked(images.shape, 4, "the images")
    *taps, depth = ranked(filters.shape, 3, "the filter")
    places = map(Slide.output, _patch_moves([1] * 4, strides, rates, padding), space, taps)
    return TensorType(images.dtype, (batch, *places, dims.merge(channels, depth)))


def dilate(images: Array, filters: Array, *, strides: list[int], rates: list[int], padding: str) -> Array:
    """Greyscale dilation: the largest sum of a pixel and the filter's value over it."""
    shape = kernel_shape(dilation_type, images, filters, strides=strides, rates=rates, padding=padding)
    moves, taps = _patch_moves([1] * 4, strides, rates, padding), filters.shape[:2]
    inside = sliding_window.patches(np.ones((1, *images.shape[1:3], 1), bool), moves, taps)
    sums = sliding_window.patches(images, moves, taps) + filters
    largest = np.fmax.reduce(sums, (3, 4), where=inside, initial=finite_range(images.dtype)[0])  # a NaN never wins
    return stored(largest.reshape(shape), images.dtype)


OPS = [
    Op("CropAndResize", Effects.NONE, infer=crops_type, kernel=crop_and_resize, flops=crop_flops, jumps=True),
    Op("ExtractImagePatches", Effects.NONE, infer=patches_type, kernel=extract_patches, exactness=Exactness.COPIES),
    Op(
        "RGBToHSV",
        Effects.NONE,
        infer=colours_type,
        kernel=rgb_to_hsv,
        flops=per_input_element(4),
        unspecified=folding.not_finite,
        jumps=True,
    ),
    Op(
        "HSVToRGB",
        Effects.NONE,
        infer=colours_type,
        kernel=hsv_to_rgb,
        flops=per_input_element(9),
        unspecified=folding.not_finite,
    ),
    Op("AdjustContrastv2", Effects.NONE, infer=adjusted_type, kernel=adjust_contrast, flops=per_input_element(4)),
    Op(
        "AdjustHue",
        Effects.NONE,
        infer=adjusted_type,
        kernel=adjust_hue,
        flops=per_input_element(13),
        unspecified=folding.not_finite,
    ),
    Op(
        "AdjustSaturation",
        Effects.NONE,
        infer=adjusted_type,
        kernel=adjust_saturation,
        flops=per_input_element(13),
        unspecified=folding.not_finite,
    ),
    Op("Dilation2D", Effects.NONE, infer=dilation_type, kernel=dilate),
]
