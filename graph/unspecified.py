"""Calls whose result differs between TensorFlow's devices and builds, so that no stored value would be right."""

import numpy as np

from . import dtypes
from .dtypes import Array
from .node import Node

_ORDERING = frozenset({"TopK", "TopKV2", "NthElement", "CumulativeLogsumexp", "ArgMax", "ArgMin"})
_DIVISIONS = frozenset({"Div", "RealDiv", "Reciprocal", "Inv"})
_NEGLIGIBLE = 1e-30


def is_unspecified(node: Node, operands: list[Array]) -> bool:
    first = operands[0]
    if node.op == "Cast":
        return dtypes.is_float(first.dtype) and not _fits(first, node.attrs["DstT"])
    if node.op in _ORDERING:
        return not node.attrs.get("sorted", True) or (dtypes.is_float(first.dtype) and bool(np.isnan(first).any()))
    return node.op in _DIVISIONS and first.dtype.kind == "c" and not operands[-1].all()


def _fits(values: Array, dtype: dtypes.DType) -> bool:
    if not dtypes.is_integer(dtype):
        return True
    limits, whole = np.iinfo(dtype), np.trunc(values.astype(np.float64))
    return bool(((whole >= limits.min) & (whole < float(limits.max) + 1)).all())


def hangs_on_subnormals(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """TensorFlow's CPU kernels take a subnormal number for zero. Trained weights have some, and it seldom shows."""
    flushed = [_flushed(operand) for operand in operands]
    if all(new is old for new, old in zip(flushed, operands, strict=True)):
        return False
    return not all(map(_alike, results, node.row.compute(flushed, node.attrs)))


def _flushed(values: Array) -> Array:
    if values.dtype.name not in ("float32", "float64"):
        return values
    subnormal = (np.abs(values) < np.finfo(values.dtype).tiny) & (values != 0)
    return np.where(subnormal, np.copysign(values.dtype.type(0), values), values) if subnormal.any() else values


def _alike(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-6, atol=_NEGLIGIBLE, equal_nan=True)
