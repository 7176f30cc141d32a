"""Shapes, sizes and ranks that are known before the run."""

from ... import Node
from ...tensors import ArrayTensor
from .install import install

SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank", "BroadcastGradientArgs"})


def fold_shape(node: Node) -> None:
    if node.fed or (len(node.outputs) > 1 and node.preserved):
        return
    values = [output.type.constant for output in node.outputs]
    if any(value is not None for value in values):
        install(node, [None if value is None else ArrayTensor(value) for value in values], "known_shape")
