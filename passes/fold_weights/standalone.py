"""Normalization that no layer can take."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import Array, DType
from ..common.operands import addition
from .affine import (
    AFFINE_OPS,
    BATCH_NORMS,
    FUSED_BATCH_NORMS,
    Affine,
    affine_of,
    largest,
    may_cancel_later,
    operand,
    representable,
    would_show,
)

# `(x - mean) * s` cancels before it rounds, and `x * s - mean * s` after. This bounds what that can lose.
MAX_OFFSET = 256.0
_STEPS = tuple(op for op in AFFINE_OPS if op not in ("BiasAdd", "Neg"))  # OpenCV needs a BiasAdd to stay one


@rule(*_STEPS)
def shorten_normalization(node: Node, new: Builder) -> Value | None:
    """A batch norm, or three scales and offsets in a row of which one is per channel, = x * s + c"""
    chain = _chain(node)
    fused = any(step.op in BATCH_NORMS for step, _ in chain)
    if len(chain) < 3 and not fused:
        return None
    total: Affine | None = Affine()
    for step, x in chain:
        earlier = affine_of(step, x)
        if earlier is None or total.after(earlier) is None:  # their axes may differ
            return None
        if step is not node and not may_cancel_later(earlier.offset * total.scale, total.offset):
            return None
        if earlier and step.op in BATCH_NORMS and _mean_in_deviations(step) > MAX_OFFSET:
            return None
        total = total.after(earlier)
        if total is None or largest(total.offset) > MAX_OFFSET:
            return None
    _, x = chain[-1]
    dtype = x.dtype
    # Runs of scalars are formulas, whose order is deliberate. Broadcasting along another axis than the last is slow.
    if dtype is None or total.axis not in ((-1, None) if fused else (-1,)) or not total.scale.any():
        return None
    if not (representable(total.scale, dtype) and representable(total.offset, dtype)) or would_show(node, total):
        return None
    if total.scales:
        x = new.op("Mul", x, _constant(new, total.scale, dtype))
    if not total.shifts:
        return x
    offset = _constant(new, total.offset, dtype)
    if fused and total.offset.size > 1 and (x.shape or ())[-1:] == offset.shape:
        # OpenCV learns which axis has the channels from this attribute, as it did from the batch norm's.
        return new.op("BiasAdd", x, offset, data_format="NHWC")
    return new.op(addition(node), x, offset)


def _chain(node: Node) -> list[tuple[Node, Value]]:
    """Up to three steps that end at the node, last first, each with its operand."""
    chain: list[tuple[Node, Value]] = []
    step = node
    while len(chain) < 3 and (x := operand(step)):
        chain.append((step, x))
        if node.op in BATCH_NORMS or x.op not in _STEPS or not x.read_once or x.node.device != node.device:
            break
        step = x.node
    return chain


def _mean_in_deviations(norm: Node) -> float:
    """How much a valid batch norm cancels, whatever gain it or a later node has."""
    fused = norm.op in FUSED_BATCH_NORMS
    mean, variance = (
        np.asarray(value.constant, np.float64) for value in (norm.inputs[3:] if fused else norm.inputs[1:3])
    )
    return largest(mean / np.sqrt(variance + norm.attrs["epsilon" if fused else "variance_epsilon"]))


def _constant(new: Builder, vector: Array, dtype: DType) -> Value:
    return new.constant(vector.astype(dtype).reshape(() if vector.size == 1 else -1))
