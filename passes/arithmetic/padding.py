"""Pads that a convolution, or another Pad, can do."""

from __future__ import annotations

import math

import numpy as np

from ...graph import Builder, Node, Value, dtypes
from ...graph.dtypes import Array
from ...optimizer.rules import rule
from .operands import absorbable, small_constant, uniform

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
    """conv(pad(x, a), w, VALID) = conv(x, w, SAME) if that pads by a, else conv(x, w, EXPLICIT a)"""
    padded, filters = node.inputs
    amounts, attrs = _zero_padding(padded), node.attrs
    if amounts is None or amounts.shape != (4, 2) or attrs["padding"] != "VALID" or not dtypes.is_float(padded.dtype):
        return None
    if attrs["data_format"] not in ("NHWC", "NCHW") or attrs["dilations"] != [1, 1, 1, 1]:
        return None
    space = [attrs["data_format"].index(letter) for letter in "HW"]
    if np.delete(amounts, space, axis=0).any() or any(reader.op not in _CONVOLUTIONS for reader in padded.readers):
        return None
    x, windows = padded.inputs[0], filters.shape
    if windows is None or len(windows) != 4:
        return None
    sizes = x.shape or (None,) * 4
    if len(sizes) != 4 or 0 in sizes:
        return None
    same = [
        _same_padding(sizes[axis], window, attrs["strides"][axis])
        for axis, window in zip(space, windows[:2], strict=True)
    ]
    if same == amounts[space].tolist():
        return new.like(node, x, filters, padding="SAME")
    return new.like(node, x, filters, padding="EXPLICIT", explicit_paddings=amounts.reshape(-1).tolist())


def _zero_padding(value: Value) -> Array | None:
    """The constant amounts by which the value's producer pads with zeros."""
    if value.op not in ("Pad", "PadV2"):
        return None
    if value.op == "PadV2":
        filler = uniform(value.inputs[2])
        if filler is None or filler != 0 or math.copysign(1, filler) < 0:
            return None
    amounts = small_constant(value.inputs[1])
    return None if amounts is None or not amounts.size or (amounts < 0).any() else amounts.astype(np.int64)


def _same_padding(size: int | None, window: int | None, stride: int) -> list[int] | None:
    """What SAME adds before and after an axis."""
    if window is None or stride < 1 or (size is None and stride > 1):
        return None
    total = max(window - ((size or 0) % stride or stride), 0)
    return [total // 2, total - total // 2]


RULES = [merge_pads, pad_in_convolution]
