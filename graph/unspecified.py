"""Calls whose result differs between TensorFlow's devices and builds, so that no stored value would be right."""

import numpy as np

from . import dtypes
from .dtypes import Array
from .node import Node

_ORDERING = frozenset({"TopK", "TopKV2", "NthElement", "CumulativeLogsumexp", "ArgMax", "ArgMin"})
_DIVISIONS = frozenset({"Div", "RealDiv", "Reciprocal", "Inv"})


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
