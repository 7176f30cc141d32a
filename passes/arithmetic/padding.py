"""Pads that a convolution, or another Pad, can do."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Array, dtypes
from ..common.operands import RESHAPES, absorbable, is_positive_zero, small_constant

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")


@rule("Pad", "PadV2")
def merge_pads(node: Node, new: Builder) -> Value | None:
    """pad(pad(x, a), b) = pad(x, a + b), with zeros"""
    inner = node.inputs[0]
    first, second = _zero_padding(inner), _zero_padding(node.outputs[0])
    if first is None or second is None or first.shape != second.shape or not absorbable(inner, node):
        return None
    return new.op("Pad", inner.inputs[0], new.constant((first + second).tolist()))


@rule(*_CONVOLUTIONS)
def pad_in_convolution(node: Node, new: Builder) -> Value | None:
    """conv(pad(x, a), w, VALID) = conv(x, w, SAME), if that pads by a"""
    return _padding_convolution(node, new, "SAME")


@rule("Conv2D")
def explicit_pad_in_convolution(node: Node, new: Builder) -> Value | None:
    """conv2d(pad(x, a), w, VALID) = conv2d(x, w, EXPLICIT a)"""
    return _padding_convolution(node, new, "EXPLICIT")


def _padding_convolution(node: Node, new: Builder, padding: str) -> Value | None:
    data, filters = node.inputs
    padded = data.inputs[0] if data.op in RESHAPES and data.inputs[0].read_once else data
    amounts, attrs = _zero_padding(padded), node.attrs
    if amounts is None or attrs["padding"] != "VALID" or not dtypes.is_float(padded.dtype):
        return None
    if attrs["data_format"] not in ("NHWC", "NCHW") or attrs["dilations"] != [1, 1, 1, 1]:
        return None
    x, windows = padded.inputs[0], filters.shape
    if windows is None or len(windows) != 4 or any(reader.op not in _CONVOLUTIONS for reader in data.readers):
        return None
    if padded is not data:
        reshaped = _reshaped_first(new, data, amounts)
        if reshaped is None:
            return None
        x, amounts = reshaped
    layout: str = attrs["data_format"]
    space, sizes = [layout.index(letter) for letter in "HW"], x.shape or (None,) * 4
    if amounts.shape != (4, 2) or np.delete(amounts, space, axis=0).any() or len(sizes) != 4 or 0 in sizes:
        return None
    if padding == "EXPLICIT":
        return new.like(node, x, filters, padding=padding, explicit_paddings=amounts.reshape(-1).tolist())
    same = [
        _same_padding(sizes[axis], window, attrs["strides"][axis])
        for axis, window in zip(space, windows[:2], strict=True)
    ]
    return new.like(node, x, filters, padding=padding) if same == amounts[space].tolist() else None


def _reshaped_first(new: Builder, data: Value, amounts: Array) -> tuple[Value, Array] | None:
    """For `reshape(pad(x, a))`, where only axes of size 1 come and go: `reshape(x)`, and what then pads it."""
    padded = data.inputs[0]
    x, before, after = padded.inputs[0], padded.type.shape, data.type.shape
    if before is None or after is None or amounts.shape != (len(before), 2) or not data.read_once:
        return None
    old, kept = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (before, after))
    if [before[axis] for axis in old] != [after[axis] for axis in kept] or np.delete(amounts, old, axis=0).any():
        return None
    moved = np.zeros((len(after), 2), np.int64)
    moved[kept] = amounts[old]
    if data.op == "ExpandDims":
        return new.like(data.node, x, data.inputs[1]), moved
    sizes = [
        size - added if isinstance(size, int) else -1 for size, added in zip(after, moved.sum(1).tolist(), strict=True)
    ]
    if sizes.count(-1) > 1 or 0 in sizes:
        return None
    return new.op("Reshape", x, new.constant(sizes)), moved


def _zero_padding(value: Value) -> Array | None:
    """The constant amounts by which the value's producer pads with zeros."""
    if value.op not in ("Pad", "PadV2"):
        return None
    if value.op == "PadV2" and not is_positive_zero(value.inputs[2]):
        return None
    amounts = small_constant(value.inputs[1])
    return None if amounts is None or not amounts.size or (amounts < 0).any() else amounts.astype(np.int64)


def _same_padding(size: int | None, window: int | None, stride: int) -> list[int] | None:
    """What SAME adds before and after an axis."""
    if window is None or stride < 1 or (size is None and stride > 1):
        return None
    total = max(window - ((size or 0) % stride or stride), 0)
    return [total // 2, total - total // 2]


RULES = [merge_pads, pad_in_convolution, explicit_pad_in_convolution]
