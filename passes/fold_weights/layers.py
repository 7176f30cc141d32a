"""Convolutions and matrix products, and where their channels lie."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen

from ... import Builder, Node, Value
from ...tensors import Array, Tensor
from ..common.operands import PRODUCT_FLAGS

DEPTHWISE = "DepthwiseConv2dNative"
TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2")
CONVOLUTIONS = ("Conv2D", "Conv3D", DEPTHWISE, *TRANSPOSED)
PRODUCTS = tuple(PRODUCT_FLAGS)
LAYERS = (*CONVOLUTIONS, *PRODUCTS)


@frozen
class Layer:
    """A node that is linear in its data and has constant weights. Every axis is counted from the end."""

    node: Node
    weights: Tensor
    data_position: int
    weights_position: int
    data_axis: int  # where the channels lie in the data,
    result_axis: int  # and in the result
    input_axis: int  # the axis of the weights that meets the data's channels
    output_axes: tuple[int, ...]  # those that make up the result's channels

    @property
    def data(self) -> Value:
        return self.node.inputs[self.data_position]

    @property
    def stored(self) -> Value:
        return self.node.inputs[self.weights_position]

    @property
    def input_channels(self) -> int:
        return self.weights.shape[self.input_axis]

    @property
    def output_channels(self) -> int:
        return math.prod(self.weights.shape[axis] for axis in self.output_axes)

    @property
    def meets_every_weight(self) -> bool:
        """Whether each result is a sum over all of its channel's weights, with no padding in place of data."""
        op, shape = self.node.op, self.weights.shape
        if op in PRODUCTS:
            return len(shape) == 2
        if op in TRANSPOSED:
            return False
        padding = self.node.attrs["padding"]
        return padding == "VALID" or (padding == "SAME" and math.prod(shape[:-2]) == 1)

    def spread(self, vector: Array, axes: tuple[int, ...]) -> Array:
        """A vector, or a single value, shaped to meet these axes of the weights."""
        shape = self.weights.shape
        sizes = [shape[axis] if axis in axes and vector.size > 1 else 1 for axis in range(-len(shape), 0)]
        return vector.reshape(sizes)

    def per_output(self, terms: Array) -> Array:
        """Sum an array that is shaped like the weights, for each of the result's channels."""
        others = tuple(axis for axis in range(-terms.ndim, 0) if axis not in self.output_axes)
        return np.asarray(terms.sum(others, dtype=np.float64)).reshape(-1)

    def rebuilt(self, new: Builder, data: Value, weights: Tensor) -> Value:
        """The layer and its weights keep their names, by which people know them."""
        inputs = list(self.node.inputs)
        inputs[self.data_position] = data
        if weights is not self.weights:
            inputs[self.weights_position] = new.keep_name(self.stored.node, new.constant(weights))
        return new.keep_name(self.node, new.like(self.node, *inputs))


def layer_of(node: Node) -> Layer | None:
    if node.op in PRODUCTS:
        return _product(node)
    weights = node.inputs[1].tensor if node.op in CONVOLUTIONS else None
    if weights is None or not weights.size:
        return None
    layout: str = node.attrs["data_format"]
    if layout not in ("NHWC", "NCHW", "NDHWC", "NCDHW") or len(weights.shape) != len(layout):
        return None
    axis = layout.index("C") - len(layout)
    if node.op in TRANSPOSED:
        # With groups, the result has more channels than the filter shows.
        shape = node.outputs[0].shape
        if shape is None or shape[axis] != weights.shape[-2]:
            return None
        return Layer(node, weights, 2, 1, axis, axis, -1, (-2,))
    return Layer(node, weights, 0, 1, axis, axis, -2, (-2, -1) if node.op == DEPTHWISE else (-1,))


def _product(node: Node) -> Layer | None:
    left, right = (value.tensor for value in node.inputs)
    weights = right or left
    if weights is None or not weights.size or len(weights.shape) < 2:
        return None
    if any(value.dtype != node.outputs[0].dtype for value in node.inputs):
        return None
    flags = PRODUCT_FLAGS[node.op]
    left_inner, left_outer = (-2, -1) if node.attrs[flags[0]] else (-1, -2)
    right_inner, right_outer = (-1, -2) if node.attrs[flags[1]] else (-2, -1)
    if right is not None:
        return Layer(node, weights, 0, 1, left_inner, -1, right_inner, (right_outer,))
    return Layer(node, weights, 1, 0, right_inner, -2, left_inner, (left_outer,))


def bias_layout(node: Node, axis: int) -> str | None:
    """The `data_format` of a BiasAdd along that axis of a layer's result, if there is one."""
    if axis == -1:
        return "NHWC"
    return "NCHW" if node.op in CONVOLUTIONS else None
