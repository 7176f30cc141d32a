"""The convolutions into which TensorFlow 1's optimize_for_inference fuses a mirror pad and a resize."""

from ..dtypes import Array
from ..op import Effects, Op
from ..tensor_type import TensorType
from .borders import mirror_pad, pad_type
from .convolution import Convolution, describe, forward, forward_flops, forward_type
from .resizing import bilinear, resized_type


def _plain(strides: list[int], padding: str) -> Convolution:
    return describe(4, strides, padding, (), "NHWC", (1, 1, 1, 1))


def padded_type(
    x: TensorType, pads: TensorType, filters: TensorType, *, strides: list[int], padding: str
) -> TensorType:
    return forward_type(_plain(strides, padding), pad_type(x, pads), filters)


def padded(x: Array, pads: Array, filters: Array, *, mode: str, strides: list[int], padding: str) -> Array:
    return forward(_plain(strides, padding), mirror_pad(x, pads, mode=mode), filters)


def padded_flops(x: TensorType, pads: TensorType, filters: TensorType, *, strides: list[int], padding: str) -> int:
    return forward_flops(_plain(strides, padding), pad_type(x, pads), filters)


def resized_padded_type(
    x: TensorType, size: TensorType, *rest: TensorType, strides: list[int], padding: str
) -> TensorType:
    return padded_type(resized_type(x, size), *rest, strides=strides, padding=padding)


def resized_padded(
    x: Array, size: Array, *rest: Array, resize_align_corners: bool, mode: str, strides: list[int], padding: str
) -> Array:
    resized = bilinear(x, size, align_corners=resize_align_corners, half_pixel_centers=False).astype(
        x.dtype, copy=False
    )
    return padded(resized, *rest, mode=mode, strides=strides, padding=padding)


def resized_padded_flops(x: TensorType, size: TensorType, *rest: TensorType, strides: list[int], padding: str) -> int:
    return padded_flops(resized_type(x, size), *rest, strides=strides, padding=padding)


OPS = [
    Op("FusedPadConv2D", Effects.NONE, infer=padded_type, kernel=padded, flops=padded_flops),
    Op(
        "FusedResizeAndPadConv2D",
        Effects.NONE,
        infer=resized_padded_type,
        kernel=resized_padded,
        flops=resized_padded_flops,
    ),
]
