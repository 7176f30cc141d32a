"""Casts that lose nothing."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import DType, dtypes

# The bits of the significand, and of the exponent.
_FLOAT_BITS = {"float16": (11, 5), "bfloat16": (8, 8), "float32": (24, 8), "float64": (53, 11)}


@rule("Cast")
def drop_cast_to_same_type(node: Node, new: Builder) -> Value | None:
    """cast(x, type of x) = x"""
    [x] = node.inputs
    return x if x.dtype is not None and x.dtype == node.outputs[0].dtype else None


@rule("Cast")
def skip_lossless_cast(node: Node, new: Builder) -> Value | None:
    """cast(cast(x, wider), t) = cast(x, t), where the wider type holds every value of x"""
    [inner] = node.inputs
    if inner.op != "Cast" or inner.node.attrs["Truncate"] or node.attrs["Truncate"]:
        return None
    [x] = inner.inputs
    source, middle, target = x.dtype, inner.dtype, node.outputs[0].dtype
    if source is None or middle is None or target is None or not holds(middle, source):
        return None
    if target == source:
        return x
    # Out of its range, an integer wraps around when it comes from an integer, but not when it comes from a float.
    if holds(target, source) or target in (dtypes.BOOL, dtypes.FLOAT32) or _are_integers(middle, target):
        return new.op("Cast", x, DstT=target)
    return None


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of one type is a value of the other."""
    if narrow.kind == "b":
        return wide.kind in "biu" or wide.name in _FLOAT_BITS
    if _are_integers(wide, narrow):
        return np.can_cast(narrow, wide)
    if wide.name not in _FLOAT_BITS:
        return False
    significand, exponent = _FLOAT_BITS[wide.name]
    if dtypes.is_integer(narrow):
        return narrow.itemsize * 8 <= significand
    bits = _FLOAT_BITS.get(narrow.name)
    return bits is not None and bits[0] <= significand and bits[1] <= exponent


def _are_integers(*types: DType) -> bool:
    return all(map(dtypes.is_integer, types))


RULES = [drop_cast_to_same_type, skip_lossless_cast]
