"""The rules that put scales and offsets into a neighbouring layer."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...analysis import is_learned
from ...tensors import Array, dtypes
from ..common.operands import MAX_EXAMINED
from .affine import (
    AFFINE_OPS,
    BATCH_NORMS,
    OFFSETS,
    Affine,
    affine_of,
    largest,
    may_cancel_later,
    operand,
    representable,
    would_show,
)
from .layers import LAYERS, PRODUCTS, Layer, bias_layout, layer_of
from .paths import BLOCK_MOVES, moved_before, path_to_layer
from .weights import scaled

# Without learned weights a layer's result may be exact, and then a larger offset than this must cancel before all else.
MAX_EXACT_OFFSET = 16.0
SHORT_BITS = 12  # a product with a weight of more significant bits rounds anyway


@rule(*AFFINE_OPS)
def fold_into_previous_layer(node: Node, new: Builder) -> Value | None:
    """(layer(x, w) + b) * s + c = layer(x, w * s) + (b * s + c)"""
    x = operand(node)
    found = x and path_to_layer(x, node.device)
    if x is None or found is None:
        return None
    layer, steps = found
    moves = [step for step in reversed(steps) if step.op not in OFFSETS]
    bias_place = max((index + 1 for index, step in enumerate(moves) if step.op in BLOCK_MOVES), default=0)
    if node.op == "BiasAdd" and len(steps) == bias_place == len(moves):
        return None
    affine = _at_layer(affine_of(node, x), steps)
    if affine is None or not affine.fits(layer.result_axis, layer.output_channels):
        return None
    if affine.shifts and not _takes_bias(layer, affine.offset, moves[:bias_place]):
        return None
    regroups = node.op in BATCH_NORMS or len(moves) < len(steps)
    if (regroups or affine.scales) and would_show(node, affine):
        return None
    if regroups and largest(affine.offset) > MAX_EXACT_OFFSET and not is_learned(layer.node.outputs[0]):
        return None
    if _takes_exact_differences(layer, affine.scale):
        return None
    weights = scaled(layer.stored, layer.weights, layer.spread(affine.scale, layer.output_axes))
    if weights is None:
        return None
    result = _through(new, layer.rebuilt(new, layer.data, weights), moves[:bias_place])
    if affine.shifts:
        result = with_bias(new, result, layer, affine.offset)
    return _through(new, result, moves[bias_place:])


@rule("Add", "AddV2")
def offset_as_bias(node: Node, new: Builder) -> Value | None:
    """layer(x, w) + b = bias_add(layer(x, w), b), which TensorFlow fuses; for any weights and any width of float"""
    x = operand(node)
    if x is None or x.op not in LAYERS or not x.read_once or not dtypes.is_float(x.dtype):
        return None
    bias = node.inputs[1 if node.inputs[0] is x else 0]
    tensor, shape = bias.tensor, x.shape
    if tensor is None or not shape or len(tensor.shape) > len(shape):
        return None
    if tensor.shape[-1:] != (tensor.size,) or tensor.size != shape[-1]:
        return None
    if not x.node.attrs.get("data_format", "NHWC").endswith("C"):
        return None
    if len(tensor.shape) > 1:
        if not bias.read_once:
            return None
        bias = new.constant(tensor.array().reshape(-1))
    return new.op("BiasAdd", x, bias, data_format="NHWC")


@rule(*LAYERS)
def fold_into_next_layer(node: Node, new: Builder) -> Value | None:
    """layer(x * s + c, w) = layer(x, w * s) + layer(c, w), the offset only where nothing is padded"""
    if not any(value.op in AFFINE_OPS and operand(value.node) for value in node.inputs):
        return None
    layer = layer_of(node)
    if layer is None or layer.data.fed or not layer.data.read_once or layer.data.node.device != node.device:
        return None
    step = layer.data.node
    x = operand(step)
    if x is None or (step.op in OFFSETS and not layer.meets_every_weight):
        return None
    # A bias that its own layer fuses costs nothing where it is.
    if step.op == "BiasAdd" and path_to_layer(x, node.device):
        return None
    affine = affine_of(step, x)
    if affine is None or not affine.fits(layer.data_axis, layer.input_channels) or would_show(node, affine):
        return None
    bias = moved_offset(layer, affine.offset) if affine.shifts else np.zeros(1)
    weights = scaled(layer.stored, layer.weights, layer.spread(affine.scale, (layer.input_axis,)))
    if bias is None or weights is None:
        return None
    result = layer.rebuilt(new, x, weights)
    return with_bias(new, result, layer, bias) if bias.any() else result


def _at_layer(affine: Affine | None, steps: list[Node]) -> Affine | None:
    """`affine` and the offsets among the steps, as one that acts on the layer's own result."""
    for step in steps:
        if affine is None:
            return None
        if step.op in OFFSETS:
            x = operand(step)
            earlier = x and affine_of(step, x)
            affine = earlier and affine.after(earlier)
        else:
            affine = moved_before(step, affine)
    return affine


def _takes_exact_differences(layer: Layer, scale: Array) -> bool:
    """A filter such as [1, -2, 1] cancels exactly on data of any size. With a scale in it, each term rounds first."""
    if layer.weights.size > MAX_EXAMINED or set(np.frexp(scale)[0].tolist()) <= {0, 0.5, -0.5}:
        return False
    weights = layer.weights.array()
    significands = np.frexp(weights)[0] * 2**SHORT_BITS
    if (significands != np.rint(significands)).any() or not np.isfinite(significands).all():
        return False
    subtracts = (layer.per_output(weights > 0) * layer.per_output(weights < 0)).any()
    return bool(subtracts) and not is_learned(layer.node.outputs[0])


def _takes_bias(layer: Layer, offset: Array, moves_before: list[Node]) -> bool:
    if bias_layout(layer.node, layer.result_axis) is None or not representable(offset, layer.weights.dtype):
        return False
    if not moves_before:
        return True
    channels = Affine(offset=np.zeros(layer.output_channels), axis=-1)
    if layer.result_axis != -1 or any(step.op in PRODUCTS for step in moves_before):
        return False
    return all((moved := moved_before(step, channels)) and moved.axis == -1 for step in moves_before)


def moved_offset(layer: Layer, offset: Array) -> Array | None:
    """The bias that stands for an offset of the layer's data."""
    if not layer.meets_every_weight or not layer.stored.read_once:
        return None
    following = _following_offset(layer)
    if layer.weights.compact or following is None:
        return None
    with np.errstate(all="ignore"):
        terms = layer.weights.array() * layer.spread(offset, (layer.input_axis,)).astype(layer.weights.dtype)
        if not may_cancel_later(np.sqrt(layer.per_output(terms * terms)), following):
            return None
    bias = layer.per_output(terms)
    return bias if _takes_bias(layer, bias, []) else None


def _following_offset(layer: Layer) -> Array | None:
    """What is added to the layer's result anyway, so that a new bias merges with it."""
    result = layer.node.outputs[0]
    if not result.read_once:
        return None
    [reader] = result.readers
    affine = affine_of(reader, result) if reader.op in OFFSETS and operand(reader) is result else None
    return affine and affine.offset


def _through(new: Builder, x: Value, moves: list[Node]) -> Value:
    for step in moves:
        x = new.like(step, x, *step.inputs[1:])
    return x


def with_bias(new: Builder, x: Value, layer: Layer, offset: Array) -> Value:
    bias = np.full(layer.output_channels, offset, layer.weights.dtype)
    return new.op("BiasAdd", x, new.constant(bias), data_format=bias_layout(layer.node, layer.result_axis))
