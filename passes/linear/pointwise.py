"""Layers that mix the channels at each position alike: 1x1 convolutions and dense layers, with their biases."""

from __future__ import annotations

from attrs import frozen

from ... import Builder, Node, Value
from ...analysis import is_learned
from ...tensors import dims
from ..common.operands import PRODUCT_FLAGS, WIDE_FLOATS, absorbable

CONVOLUTIONS = ("Conv2D", "Conv3D")


@frozen
class Pointwise:
    """The channels come last, and the weights and the bias need not be constants."""

    product: Node
    data: Value
    bias: Value | None
    inputs: int
    outputs: int

    def applied(self, new: Builder, x: Value, rank: int) -> Value:
        """The same layer on other positions. Their rank is 2 or the data's."""
        product, weights = self.product, self.product.inputs[1]
        if rank != 2:
            y = new.like(product, x, weights)
        elif product.op in CONVOLUTIONS:
            y = new.op("MatMul", x, new.op("Reshape", weights, new.constant([self.inputs, self.outputs])))
        else:
            y = new.op("MatMul", x, weights, transpose_b=product.attrs[PRODUCT_FLAGS[product.op][1]])
        return new.op("BiasAdd", y, self.bias, data_format="NHWC") if self.bias else y

    def takes(self, rank: int) -> bool:
        return rank in (2, self.product.inputs[0].type.rank)


def pointwise(result: Value, reader: Node) -> Pointwise | None:
    """The learned layer that computes this value, if `reader` may take over all its steps but the last.

    A dense layer on more than two axes is a MatMul between two Reshapes, with its bias on either side of the second.
    """
    y, bias, is_reshaped = result, None, False
    while y.op in ("BiasAdd", "Reshape"):
        if y.op == "Reshape" and not is_reshaped:
            is_reshaped = True
        elif y.op == "BiasAdd" and bias is None and y.node.attrs["data_format"] == "NHWC":
            bias = y.inputs[1]
        else:
            return None
        y = y.inputs[0]
        if not absorbable(y, reader):
            return None
    channels = _channels(y)
    if channels is None or y.dtype not in WIDE_FLOATS:
        return None
    data = y.inputs[0]
    if is_reshaped:
        if y.op != "MatMul" or data.op != "Reshape":
            return None
        data = data.inputs[0]
    before, after = data.type.shape, result.type.shape
    if not before or not after or (before[-1], after[-1]) != channels:  # a grouped filter shows fewer
        return None
    if is_reshaped and not dims.same_shape(before[:-1], after[:-1]):
        return None
    return Pointwise(y.node, data, bias, *channels) if is_learned(y) else None


def _channels(y: Value) -> tuple[int, int] | None:
    """How many a pointwise product takes and gives."""
    if y.op not in (*CONVOLUTIONS, *PRODUCT_FLAGS) or any(value.dtype != y.dtype for value in y.inputs):
        return None
    attrs, shape = y.node.attrs, dims.static(y.inputs[1].shape)
    if not shape or len(shape) < 2 or 0 in shape:
        return None
    if y.op in CONVOLUTIONS:
        is_plain = attrs["data_format"].endswith("C") and attrs["padding"] != "EXPLICIT"
        return (shape[-2], shape[-1]) if is_plain and {*shape[:-2], *attrs["strides"]} == {1} else None
    left, right = (attrs[flag] for flag in PRODUCT_FLAGS[y.op])
    if left or len(shape) != 2:
        return None
    return (shape[1], shape[0]) if right else (shape[0], shape[1])
