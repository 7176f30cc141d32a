"""Calls whose result differs between TensorFlow's devices and builds, so that no stored value would be right."""

import operator

import numpy as np

from ...registry.op import Exactness
from ...tensors.dtypes import FLOAT16, FLOAT32, FLOAT64, Array
from ..node import Node
from .rounding import exactness_of, rounds

_NEGLIGIBLE = 1e-30
_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in (FLOAT16, FLOAT32, FLOAT64)}
_SMALLEST_NORMAL = {dtype: float(np.finfo(dtype).tiny) for dtype in (FLOAT32, FLOAT64)}


def is_unspecified(node: Node, operands: list[Array]) -> bool:
    """Whether the op info says that the result for these operands depends on the device or the build."""
    stated = node.info.unspecified
    return bool(node.info.bind(stated, node.attrs)(*operands)) if callable(stated) else stated


def may_overflow(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether a partial result may not be finite. The answer then depends on the order and the width of the steps."""
    is_elementwise = node.info.elementwise
    if exactness_of(node, operands) >= Exactness.UP_TO_ZERO_SIGN or (is_elementwise and len(operands) == 1):
        return False
    for operand in operands if any(rounds(result.dtype) for result in results) else ():
        if rounds(operand.dtype) and operand.size:
            sizes = np.abs(operand)
            largest = float(np.max(sizes, where=np.isfinite(sizes), initial=0) if is_elementwise else sizes.max())
            terms = 1 if is_elementwise else operand.size
            if not largest * largest * terms <= _LARGEST.get(sizes.dtype, _LARGEST[FLOAT32]):
                return True
    return False


def hangs_on_subnormals(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether the results change if subnormal operands count as zero, as they do in TensorFlow's CPU kernels.

    Trained weights have some subnormals, and it seldom shows.
    """
    flushed = [_flushed(operand) for operand in operands]
    if all(map(operator.is_, flushed, operands)):
        return False
    return not all(map(_alike, results, node.info.compute(flushed, node.attrs)))


def _flushed(values: Array) -> Array:
    tiny = _SMALLEST_NORMAL.get(values.dtype)
    if tiny is None or not values.size:
        return values
    if not (abs(values.item()) < tiny if values.size == 1 else np.count_nonzero(np.abs(values) < tiny)):
        return values
    subnormal = (np.abs(values) < tiny) & (values != 0)
    return np.where(subnormal, np.copysign(values.dtype.type(0), values), values) if subnormal.any() else values


def _alike(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-6, atol=_NEGLIGIBLE, equal_nan=True)
