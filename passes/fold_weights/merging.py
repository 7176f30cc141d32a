"""Two layers with nothing but a bias between them."""

from __future__ import annotations

import math

import numpy as np

from ... import Builder, Node, Value, rule
from ...analysis import is_learned, rounding_shows, zero_sign_shows
from ...tensors import Array, ArrayTensor, DerivedTensor, Tensor
from ..common.operands import RESHAPES, WIDE_FLOATS, absorbable
from .affine import Affine, affine_of, largest, representable
from .folding import moved_offset, with_bias
from .layers import PRODUCTS, Layer, layer_of

_DENSE = ("Conv2D", "Conv3D", *PRODUCTS)
_BOUNDED = ("Tanh", "Sigmoid", "Relu6", "Softmax", "Softsign", "Sin", "Cos")
ELEMENT = 16  # multiply-adds that take as long as reading or writing one element
EXAMINED = 64  # channels between the layers; so many learned weights all but surely have both signs


@rule(*_DENSE)
def merge_layers(node: Node, new: Builder) -> Value | None:
    """layer(layer(x, v) + b, w) = layer(x, v @ w) + b @ w, for a pointwise w, where that leaves fewer weights"""
    between = node.inputs[0]
    inner = between.inputs[0] if between.op == "BiasAdd" else between
    if inner.op not in _DENSE or not (absorbable(between, node) and absorbable(inner, node)):
        return None
    first, second = layer_of(inner.node), layer_of(node)
    if first is None or second is None or not _can_merge(first, second):
        return None
    offset = Affine() if between is inner else affine_of(between.node, inner)
    if offset is None or not offset.fits(second.data_axis, second.input_channels):
        return None
    result = node.outputs[0]
    if (
        not (is_learned(first.stored) and is_learned(second.stored))
        or rounding_shows(result)
        or zero_sign_shows(result)
    ):
        return None
    bias = moved_offset(second, offset.offset) if offset.shifts else np.zeros(1)
    if bias is None or not _stays_in_range(first, second):
        return None
    x = first.data
    if _may_be_infinite(x):
        # The two layers make NaN of an infinity. One would pass it on, and a Tanh or a Relu would make a number of it.
        if not (_pays_for_two_subtractions(first, second) and _infinities_cancel(first, second)):
            return None
        x = new.op("Sub", x, new.op("Sub", x, x))

    def product() -> Array:
        left, right = _channels_last(first), _channels_last(second).reshape(second.input_channels, -1)
        return np.moveaxis(left.astype(np.float64) @ right.astype(np.float64), -1, first.output_axes[0])

    shape = list(first.weights.shape)
    shape[first.output_axes[0]] = second.output_channels
    weights: Tensor = DerivedTensor(first.weights.dtype, tuple(shape), product)
    if isinstance(first.weights, DerivedTensor):  # a stack of layers would be multiplied out again for each one
        weights = ArrayTensor(weights.array())
    merged = first.rebuilt(new, x, weights)
    return with_bias(new, merged, second, bias) if bias.any() else merged


def _can_merge(first: Layer, second: Layer) -> bool:
    """The work at each position is the number of weights, so fewer weights are also less work."""
    for layer in (first, second):
        is_matrix = layer.node.op not in PRODUCTS or len(layer.weights.shape) == 2
        if layer.data_position or not is_matrix or not layer.stored.read_once or layer.weights.dtype not in WIDE_FLOATS:
            return False
    shape = first.data.shape
    if not shape or shape[first.data_axis] != first.input_channels:  # a grouped filter shows fewer
        return False
    if (first.result_axis, first.output_channels) != (second.data_axis, second.input_channels):
        return False
    if second.result_axis != second.data_axis or not second.meets_every_weight:
        return False
    if math.prod([*second.weights.shape[:-2], *second.node.attrs.get("strides", ())]) != 1:
        return False
    return _saved_weights(first, second) > 0


def _saved_weights(first: Layer, second: Layer) -> int:
    merged = first.weights.size // first.output_channels * second.output_channels
    return first.weights.size + second.weights.size - merged


def _may_be_infinite(x: Value) -> bool:
    while x.op in RESHAPES:
        x = x.inputs[0]
    if x.op == "Sub" and x.inputs[1].op == "Sub":
        return {*x.inputs[1].inputs} != {x.inputs[0]}
    return x.op not in _BOUNDED


def _pays_for_two_subtractions(first: Layer, second: Layer) -> bool:
    """Each moves the input twice, as the two layers did the channels between them."""
    elements = first.input_channels * math.prod(first.node.attrs.get("strides", ()))
    return _saved_weights(first, second) > 2 * ELEMENT * (2 * elements - first.output_channels)


def _infinities_cancel(first: Layer, second: Layer) -> bool:
    """Whether each input reaches each result with both signs, or through a zero, so that an infinity gives NaN."""
    left = np.sign(_channels_last(first).reshape(-1, first.output_channels)[:, :EXAMINED])
    right = np.sign(_channels_last(second).reshape(second.input_channels, -1)[:EXAMINED])
    return bool((np.abs(left @ right) < len(right)).all())


def _stays_in_range(first: Layer, second: Layer) -> bool:
    bound = largest(first.weights.array()) * largest(second.weights.array())
    return representable(np.array(bound), first.weights.dtype) and representable(
        np.array(bound * first.output_channels), first.weights.dtype
    )


def _channels_last(layer: Layer) -> Array:
    return np.moveaxis(layer.weights.array(), layer.output_axes[0], -1)
