"""The way back from a scale or an offset to the layer that can take it."""

from __future__ import annotations

from attrs import evolve

from ... import Node, Value
from ...tensors import dims
from ..common.operands import RESHAPES
from .affine import OFFSETS, Affine, operand
from .layers import PRODUCTS, Layer, layer_of

MAX_STEPS = 12
# Converters look for a convolution right before these, so a bias stays behind them.
BLOCK_MOVES = ("BatchToSpaceND", "BatchToSpace")
_MOVES = frozenset({*RESHAPES, *BLOCK_MOVES, "Transpose", *PRODUCTS})


def path_to_layer(x: Value, device: str) -> tuple[Layer, list[Node]] | None:
    """The layer that `x` comes from, and the nodes in between, last first. Nothing else may need any of them."""
    steps: list[Node] = []
    while len(steps) <= MAX_STEPS and not x.fed and x.node.device == device:
        node = x.node
        layer = layer_of(node)
        source = operand(node) if node.op in OFFSETS else node.inputs[0] if node.op in _MOVES else None
        if not (layer or source) or not x.read_once:
            return None
        if layer or source is None:
            return layer and (layer, steps)
        steps.append(node)
        x = source
    return None


def moved_before(step: Node, affine: Affine) -> Affine | None:
    """What, done to the step's first input, equals `affine` done to its result."""
    if step.op in PRODUCTS:
        same_types = all(value.dtype == step.outputs[0].dtype for value in step.inputs)
        return affine if same_types and affine.axis is None and not affine.shifts else None
    if affine.axis is None:
        return affine
    axis = _source_axis(step, affine.axis, affine.channels)
    return None if axis is None else evolve(affine, axis=axis)


def _source_axis(step: Node, axis: int, channels: int) -> int | None:
    before, after = step.inputs[0].type.shape, step.outputs[0].type.shape
    if before is None or after is None or -axis > len(after) or after[axis] != channels:
        return None
    if step.op == "Transpose":
        permutation = step.inputs[1].constant
        return None if permutation is None else int(permutation[axis]) % len(before) - len(before)
    if step.op in BLOCK_MOVES:
        crops = step.inputs[-1].shape
        blocked = crops[0] if crops else None
        return axis if blocked is not None and len(after) + axis > blocked else None
    # In row-major order, an axis is the same one if as many elements lie between its steps.
    stride = dims.product(after[len(after) + axis + 1 :])
    for index, size in enumerate(before):
        if size == channels and dims.same(dims.product(before[index + 1 :]), stride):
            return index - len(before)
    return None
