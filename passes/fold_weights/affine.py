"""Nodes that compute `x * scale + offset`, with constants that vary along one axis at most."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ... import Node, Value
from ...analysis import rounding_shows, zero_sign_shows
from ...tensors import Array, dtypes
from ..common.operands import WIDE_FLOATS, only_first_output_is_used

FUSED_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
BATCH_NORMS = (*FUSED_BATCH_NORMS, "BatchNormWithGlobalNormalization")
OFFSETS = ("Add", "AddV2", "Sub", "BiasAdd")
AFFINE_OPS = (*OFFSETS, "Mul", "RealDiv", "Div", "Neg", *BATCH_NORMS)
# An offset this many times larger than its neighbours is there to round, and one this much smaller is an epsilon.
OFFSET_RATIO = 2.0**10
# An offset that moves behind a product cancels later, among larger numbers. It may be this many times the offset that
# was added there anyway, whose rounding the original had too. Whatever gain follows then enlarges both alike.
MOVED_RATIO = 16.0
MAX_CHANNELS = 2**20  # a compact constant may claim any size

_ONE, _ZERO = np.ones(1), np.zeros(1)


@frozen(eq=False)
class Affine:
    """`scale` and `offset` are float64 vectors along `axis`, counted from the end; or, with no axis, single values."""

    scale: Array = _ONE
    offset: Array = _ZERO
    axis: int | None = None

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.offset.any())

    @property
    def channels(self) -> int:
        return max(self.scale.size, self.offset.size)

    def fits(self, axis: int, channels: int) -> bool:
        return self.axis is None or (self.axis == axis and self.channels == channels)

    def after(self, first: Affine) -> Affine | None:
        """Both as one, unless they vary along different axes, or one offset would undo or swallow the other."""
        if first.axis is not None and not self.fits(first.axis, first.channels):
            return None
        with np.errstate(all="ignore"):
            scale, carried = first.scale * self.scale, first.offset * self.scale
            offset = carried + self.offset
        if _is_large_mean(first.offset, carried):
            return None
        carried_size = largest(carried)
        if carried_size > OFFSET_RATIO * max(1.0, largest(offset)):
            return None
        if self.offset.size == 1 and 0 < largest(self.offset) * OFFSET_RATIO < carried_size:
            return None
        if carried_size and largest(self.offset) > OFFSET_RATIO * max(1.0, carried_size):
            return None  # a later offset this large rounds on purpose, and must see the earlier one first
        return Affine(scale, offset, first.axis if self.axis is None else self.axis)


def largest(array: Array) -> float:
    return float(np.abs(array).max())


def may_cancel_later(moved: Array, added: Array) -> bool:
    """Whether an offset of this size may move to where the original adds another."""
    return largest(moved) <= MOVED_RATIO * float(np.median(np.abs(added)))


def would_show(node: Node, affine: Affine) -> bool:
    """Whether computing the node's result in another order could give a different answer downstream."""
    result = node.outputs[0]
    flips_zeros = node.op not in BATCH_NORMS and bool((affine.scale <= 0).any())
    return rounding_shows(result) or (flips_zeros and zero_sign_shows(result))


def representable(array: Array, dtype: dtypes.DType) -> bool:
    """Whether it is finite in that type, and not lost to underflow as a whole."""
    size, limits = largest(array), np.finfo(dtype)
    return size == 0 or float(limits.tiny / limits.eps) <= size <= float(limits.max)


def operand(node: Node) -> Value | None:
    """The `x` of a node that looks affine. It decodes nothing, so it is the first test to make."""
    if node.op not in AFFINE_OPS:
        return None
    if node.op == "Neg":
        return node.inputs[0]
    first, second, *_ = node.inputs
    if second.op == "Const":
        return first
    return second if first.op == "Const" and node.op in ("Add", "AddV2", "Sub", "Mul") else None


def affine_of(node: Node, x: Value) -> Affine | None:
    """What the node does to its `operand`, if that is affine and finite, and keeps the shape."""
    if x.dtype not in WIDE_FLOATS:  # in narrower types, rounding a product of constants loses too much
        return None
    if node.op == "Neg":
        return Affine(-_ONE)
    with np.errstate(all="ignore"):
        if node.op in BATCH_NORMS:
            found = _of_batch_norm(node)
        else:
            found = _of_bias(node, x) if node.op == "BiasAdd" else _of_arithmetic(node, x)
    if found is None or not (np.isfinite(found.scale).all() and np.isfinite(found.offset).all()):
        return None
    return found


def _is_large_mean(offset: Array, scaled: Array) -> bool:
    """Whether an offset must come first: it cancels exactly, while anything done before would round at its size."""
    return bool((np.minimum(np.abs(offset), np.abs(scaled)) > OFFSET_RATIO).any())


def _vector(value: Value) -> Array | None:
    tensor = value.tensor
    if tensor is None or len(tensor.shape) != 1 or not 0 < tensor.size <= MAX_CHANNELS:
        return None
    return tensor.array().astype(np.float64)


def _along(axis: int, scale: Array, offset: Array) -> Affine:
    return Affine(scale, offset, axis if max(scale.size, offset.size) > 1 else None)


def _of_batch_norm(node: Node) -> Affine | None:
    fused = node.op in FUSED_BATCH_NORMS
    if fused and node.attrs["is_training"]:
        return None
    if not only_first_output_is_used(node):
        return None
    vectors = [vector for value in node.inputs[1:] if (vector := _vector(value)) is not None]
    if len(vectors) != 4 or len({vector.size for vector in vectors}) != 1:
        return None
    if fused:
        gamma, beta, mean, variance = vectors
        layout: str = node.attrs["data_format"]
        epsilon, axis = node.attrs["epsilon"], layout.index("C") - len(layout)
    else:
        mean, variance, beta, gamma = vectors
        gamma = gamma if node.attrs["scale_after_normalization"] else _ONE
        epsilon, axis = node.attrs["variance_epsilon"], -1
    scale = gamma / np.sqrt(variance + epsilon)
    return None if _is_large_mean(mean, mean * scale) else _along(axis, scale, beta - mean * scale)


def _of_bias(node: Node, x: Value) -> Affine | None:
    bias = _vector(node.inputs[1])
    if bias is None:
        return None
    if node.attrs["data_format"] == "NHWC":
        return _along(-1, _ONE, bias)
    rank = x.type.rank
    return None if rank is None else _along(1 - rank, _ONE, bias)


def _of_arithmetic(node: Node, x: Value) -> Affine | None:
    x_first = node.inputs[0] is x
    tensor = node.inputs[1 if x_first else 0].tensor
    if tensor is None or not 0 < tensor.size <= MAX_CHANNELS or tensor.size != max(tensor.shape, default=1):
        return None
    axis = tensor.shape.index(tensor.size) - len(tensor.shape) if tensor.shape else -1
    if tensor.shape:
        shape = x.type.shape
        if shape is None or len(shape) < len(tensor.shape) or tensor.size not in (1, shape[axis]):
            return None
    values = tensor.array().astype(np.float64).reshape(-1)
    match node.op:
        case "Mul":
            return _along(axis, values, _ZERO)
        case "RealDiv" | "Div":
            return _along(axis, 1 / values, _ZERO) if np.isfinite(values).all() else None
        case "Sub":
            return _along(axis, _ONE, -values) if x_first else _along(axis, -_ONE, values)
        case _:
            return _along(axis, _ONE, values)
