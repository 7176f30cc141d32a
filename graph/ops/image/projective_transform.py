"""Projective transforms of images: rotations, shifts, zooms and shears."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape, listed_sizes, ranked, require_rank
from ..common.elementwise import stored, widened


def warped_type(images: TensorType, transforms: TensorType, size: TensorType, *_: TensorType) -> TensorType:
    batch, _height, _width, channels = ranked(images.shape, 4, "the images")
    dims.merge(ranked(transforms.shape, 2, "the transforms")[1], 8)
    return TensorType(images.dtype, (batch, *listed_sizes(size, 2, "output_shape"), channels))


def _brought_inside(places: Array, length: int, mode: str) -> Array:
    if mode == "CONSTANT":
        return places
    below, above = places < 0, places > length - 1
    if mode == "REFLECT":
        turned = np.fmod(places, 2 * length)
        from_below = np.where(turned < -length, turned + 2 * length, -turned - 1)
        places = np.select(
            [below, above], [from_below, np.where(turned < length, turned, 2 * length - turned - 1)], places
        )
    elif mode == "WRAP" and length > 1:
        laps = np.trunc(places / (length - 1))
        places = places - length * np.select([below, above], [laps - 1, laps])
    return places.clip(0, length - 1)


def warp(
    images: Array, transforms: Array, size: Array, fill: Array | None = None, *, interpolation: str, fill_mode: str
) -> Array:
    """Each transform maps an output pixel's place to the input's."""
    shape = kernel_shape(warped_type, images, transforms, size)
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        raise KernelError(f"it cannot interpolate by {interpolation!r} and fill by {fill_mode!r}")
    if len(transforms) not in (1, len(images)) or 0 in shape[1:3]:
        raise KernelError("it needs one transform or one for each image, and an output size that is positive")
    fill = np.zeros(()) if fill is None else fill
    require_rank(fill.shape, "the fill value", 0)
    if not images.size:
        return np.full(shape, fill).astype(images.dtype)
    background = widened(fill.astype(images.dtype))
    height, width = images.shape[1:3]
    row, column = np.indices(shape[1:3], np.float32)
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[..., None, None]
    depth = c0 * column + c1 * row + 1
    x = _brought_inside((a0 * column + a1 * row + a2) / depth, width, fill_mode)
    y = _brought_inside((b0 * column + b1 * row + b2) / depth, height, fill_mode)

    def pixels(rows: Array, columns: Array) -> Array:
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        at = (np.where(inside, places, 0).astype(np.intp) for places in (rows, columns))
        return np.where(inside[..., None], widened(images[np.arange(len(images))[:, None, None], *at]), background)

    def blend(low: Array, high: Array, places: Array) -> Array:
        before = np.floor(places)
        return (before + 1 - places)[..., None] * low + (places - before)[..., None] * high

    if interpolation == "NEAREST":
        warped = pixels(*(np.trunc(places + np.copysign(0.5, places, dtype=np.float64)) for places in (y, x)))
    else:
        left, top = np.floor(x), np.floor(y)
        upper, lower = (blend(pixels(rows, left), pixels(rows, left + 1), x) for rows in (top, top + 1))
        warped = blend(upper, lower, y)
    return stored(np.where(depth[..., None] == 0, background, warped), images.dtype)


OPS = [
    Op(f"ImageProjectiveTransformV{version}", Effects.NONE, infer=warped_type, kernel=warp, jumps=True)
    for version in (2, 3)
]
