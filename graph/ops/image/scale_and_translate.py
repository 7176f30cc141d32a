"""ScaleAndTranslate, which is tf.image.resize with antialiasing or with a wide filter."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape, listed_sizes, ranked, require_rank

_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny
_ZERO = np.float32(0)


def _lanczos(radius: int, x: Array) -> Array:
    return np.where(x <= radius, np.sinc(x) * np.sinc(x / radius), 0)


def _cubic(b: float, c: float, x: Array) -> Array:
    """Mitchell and Netravali's family."""
    near = np.polyval([12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b], x)
    far = np.polyval([-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c], x)
    return np.select([x < 1, x < 2], [near, far]) / 6


_FILTERS: Mapping[str, Callable[[Array], Array]] = {
    **{f"lanczos{radius}": partial(_lanczos, radius) for radius in (1, 3, 5)},
    "gaussian": lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0),
    "box": lambda x: np.heaviside(0.5 - x, 0.5),
    "triangle": lambda x: np.maximum(1 - x, 0),
    "keyscubic": partial(_cubic, 0, 1 / 2),
    "mitchellcubic": partial(_cubic, 1 / 3, 1 / 3),
}


def _weights(old: int, new: int, scale: Array, shift: Array, kind: str, antialias: bool) -> Array:
    """As [new pixel, old pixel]."""
    step = np.float32(1) / scale
    centres = (np.arange(new, dtype=np.float32)[:, None] + 0.5) * step - step * shift
    stretch = np.reciprocal(np.maximum(step, np.float32(1))) if antialias else 1
    distances = np.abs(np.arange(old, dtype=np.float32) + 0.5 - centres) * stretch
    weights = _FILTERS[kind](distances).astype(np.float32)
    totals = weights.sum(1, keepdims=True)
    return np.where((centres >= 0) & (centres <= old) & (np.abs(totals) >= _LEAST_TOTAL), weights / totals, _ZERO)


def scaled_type(images: TensorType, size: TensorType, *_: TensorType) -> TensorType:
    batch, _height, _width, channels = ranked(images.shape, 4, "the images")
    return TensorType(None, (batch, *listed_sizes(size, 2, "the size"), channels))


def scale_and_translate(
    images: Array, size: Array, scale: Array, translation: Array, *, kernel_type: str, antialias: bool
) -> Array:
    shape, kind = kernel_shape(scaled_type, images, size), kernel_type.lower()
    require_rank(scale.shape, "the scale", 1)
    require_rank(translation.shape, "the translation", 1)
    if kind not in _FILTERS:
        raise KernelError(f"{kernel_type!r} is not a filter")
    if 0 in (*images.shape[1:], *shape[1:]) or not (scale > 0).all():
        raise KernelError("the sizes and the scales must be positive")
    moves = zip(images.shape[1:3], shape[1:3], scale, translation, strict=True)
    rows, columns = (_weights(*move, kind, antialias) for move in moves)
    mixed = rows @ images.astype(np.float32).reshape(*images.shape[:2], images.shape[2] * shape[3])
    return columns @ mixed.reshape(*shape[:2], *images.shape[2:])


OPS = [Op("ScaleAndTranslate", Effects.NONE, infer=scaled_type, kernel=scale_and_translate, costly=True)]
