"""An average over positions commutes with a layer that mixes only channels, so the layer runs where there are fewer."""

from __future__ import annotations

import math

from ... import Builder, Node, Value, rule
from ...analysis import rounding_shows, zero_sign_shows
from ..common.operands import absorbable, axes_of
from . import cost
from .pointwise import CONVOLUTIONS, Pointwise, pointwise

POOLS = ("AvgPool", "AvgPool3D")
# The weights of each result add up to 1, so a bias passes through. Bicubic ones do so only roughly.
RESIZES = ("ResizeBilinear", "ResizeNearestNeighbor")


@rule("Mean", *POOLS, *RESIZES)
def shrink_before_layer(node: Node, new: Builder) -> Value | None:
    """average(layer(x)) = layer(average(x)), for a mean, a pool or a resize that leaves fewer positions"""
    y, result = node.inputs[0], node.outputs[0]
    layer = pointwise(y, node) if absorbable(y, node) else None
    positions = layer and _positions(node)
    rank = result.type.rank
    if layer is None or positions is None or rank is None or not layer.takes(rank):
        return None
    layer_first, layer_last = _costs(layer, *positions)
    if not cost.pays(layer_first, layer_last) or rounding_shows(result) or zero_sign_shows(result):
        return None
    return layer.applied(new, new.like(node, layer.data, *node.inputs[1:]), rank)


@rule("BiasAdd", *CONVOLUTIONS)
def enlarge_after_layer(node: Node, new: Builder) -> Value | None:
    """layer(resize(x)) = resize(layer(x)), for a resize that makes more positions"""
    result = node.outputs[0]
    if not node.graph.has(*RESIZES) or (node.op != "BiasAdd" and _has_bias(result)):
        return None
    layer = pointwise(result, node)
    if layer is None or layer.data.op not in RESIZES or not layer.takes(4) or not absorbable(layer.data, node):
        return None
    resize = layer.data.node
    positions = _positions(resize)
    if positions is None:
        return None
    layer_first, layer_last = _costs(layer, *positions)
    if not cost.pays(layer_last, layer_first) or rounding_shows(result) or zero_sign_shows(result):
        return None
    return new.like(resize, layer.applied(new, resize.inputs[0], 4), *resize.inputs[1:])


def _has_bias(product: Value) -> bool:
    """The layer then moves with its bias, which TensorFlow fuses with it."""
    return product.read_once and all(reader.op == "BiasAdd" for reader in product.readers)


def _positions(node: Node) -> tuple[float, float] | None:
    """How many there are before and after an op that averages them, and leaves the channels apart."""
    x, result = node.inputs[0], node.outputs[0]
    before, after = x.shape, result.shape
    if not before or not after or x.dtype != result.dtype or 0 in before:
        return None
    count = cost.size(before[:-1])
    if node.op in POOLS:
        window, strides = node.attrs["ksize"], node.attrs["strides"]
        if not node.attrs["data_format"].endswith("C") or (window[-1], strides[-1]) != (1, 1):
            return None
        if None in before[1:-1]:
            return count, count / math.prod(strides)
    elif node.op == "Mean":
        axes = axes_of(node.inputs[1], len(before))
        if axes is None or len(before) - 1 in axes:
            return None
    elif None in (*before[1:-1], *after[1:-1]):
        return None
    return count, cost.size(after[:-1])


def _costs(layer: Pointwise, before: float, after: float) -> tuple[float, float]:
    """The cost of the layer followed by the average, and that of the other order."""
    product = layer.inputs * layer.outputs + (layer.inputs + layer.outputs) * cost.ELEMENT
    average = (before + after) * cost.ELEMENT
    return before * product + average * layer.outputs, after * product + average * layer.inputs


RULES = [shrink_before_layer, enlarge_after_layer]
