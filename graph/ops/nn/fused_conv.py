"""The convolutions into which TensorFlow 1's optimize_for_inference fuses a mirror pad and a resize."""

from attrs import evolve

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..array.pad import mirror_pad, pad_type
from ..common import folding
from ..common.checks import numbers
from ..common.sliding_window import Slide
from ..image.resize import bilinear, resized_type
from .conv import Convolution, describe, forward, forward_flops, forward_type


def _plain(strides: list[int], padding: str) -> Convolution:
    return describe(4, strides, padding, (), "NHWC", (1, 1, 1, 1))


def _centred(move: Slide, length: int, taps: int) -> Slide:
    """Unlike Conv2D, these ops skip the start of an axis that their windows do not use up, even under VALID."""
    if move.padding is None:
        return evolve(move, crops=True)
    unused = (length - taps) % move.stride
    return evolve(move, padding=(-(max(unused - 1, 0) // 2), 0))


def padded_type(
    x: TensorType, pads: TensorType, filters: TensorType, *, strides: list[int], padding: str
) -> TensorType:
    return forward_type(_plain(strides, padding), pad_type(x, pads), filters)


def padded(x: Array, pads: Array, filters: Array, *, mode: str, strides: list[int], padding: str) -> Array:
    conv, whole = _plain(strides, padding), mirror_pad(x, pads, mode=mode)
    if 0 in numbers(conv.output_shape(whole.shape, filters.shape)):
        raise KernelError("the result is empty")
    if pads[[0, 3]].any() or x.shape[3] != filters.shape[2]:
        raise KernelError("only rows and columns can be padded, and the filter must have the input's depth")
    if len(x) > 1:
        raise KernelError("it takes one image at a time: in a batch, TensorFlow gives later images rows of the first")
    moves = tuple(map(_centred, conv.moves, whole.shape[1:3], filters.shape[:2]))
    return forward(evolve(conv, moves=moves), whole, filters)


def padded_flops(x: TensorType, pads: TensorType, filters: TensorType, *, strides: list[int], padding: str) -> int:
    return forward_flops(_plain(strides, padding), pad_type(x, pads), filters)


def resized_padded_type(
    x: TensorType, size: TensorType, *rest: TensorType, strides: list[int], padding: str
) -> TensorType:
    return padded_type(resized_type(x, size), *rest, strides=strides, padding=padding)


def resized_padded(
    x: Array, size: Array, *rest: Array, resize_align_corners: bool, mode: str, strides: list[int], padding: str
) -> Array:
    resized = bilinear(x, size, align_corners=resize_align_corners, half_pixel_centers=False)
    return padded(resized.astype(x.dtype, copy=False), *rest, mode=mode, strides=strides, padding=padding)


def resized_padded_flops(x: TensorType, size: TensorType, *rest: TensorType, strides: list[int], padding: str) -> int:
    return padded_flops(resized_type(x, size), *rest, strides=strides, padding=padding)


OPS = [
    Op(
        "FusedPadConv2D",
        Effects.NONE,
        infer=padded_type,
        kernel=padded,
        flops=padded_flops,
        unspecified=folding.not_finite,
    ),
    Op(
        "FusedResizeAndPadConv2D",
        Effects.NONE,
        infer=resized_padded_type,
        kernel=resized_padded,
        flops=resized_padded_flops,
        costly=True,
    ),
]
