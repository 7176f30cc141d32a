"""Cuts along several axes are made one axis at a time, and then merged."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ..common.operands import absorbable, integers


@rule("Slice")
def merge_slices(node: Node, new: Builder) -> Value | None:
    """slice(slice(x, a, m), b, n) = slice(x, a + b, n), if that fails whenever either of them would"""
    inner = node.inputs[0]
    if inner.op != "Slice" or not absorbable(inner, node):
        return None
    x, shape = inner.inputs[0], inner.inputs[0].shape
    operands = [found for operand in (*inner.inputs[1:], *node.inputs[1:]) if (found := integers(operand))]
    if shape is None or [len(found) for found in operands] != [len(shape)] * 4:
        return None
    rows: list[tuple[int, int]] = []
    for size, a, m, b, n in zip(shape, *operands, strict=True):
        length = m - b if n == -1 and m != -1 else n
        if min(a, b, m + 1, n + 1) < 0 or a + b >= 2**31:
            return None
        if m != -1 and (b + max(n, 0) > m or (b + length < m and (size is None or a + m > size))):
            return None
        rows.append((a + b, length))
    return new.op("Slice", x, *(new.constant(column) for column in np.array(rows, node.inputs[1].dtype).T.copy()))
