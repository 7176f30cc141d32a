"""Real work: the nodes that read or make a large tensor, so that the order they run in decides the peak memory.

A control edge from real work to real work changes no value, yet is part of the model: it keeps tensors from being live
at once, and a recomputed copy from being merged with its original.
"""

from __future__ import annotations

from ..registry.op import Effects
from ..tensors import dtypes
from ..tensors.tensor_type import MAX_ELEMENTS
from .node import Node, Value

SHAPE_READERS = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_SMALL_RESULTS = SHAPE_READERS | {"BroadcastGradientArgs"}
_FORWARDING = frozenset({"Identity", "IdentityN", "PlaceholderWithDefault", "ReadVariableOp"})


def is_work(node: Node) -> bool:
    """Whether the node computes with a tensor that may be large. Constants, Identities and shape arithmetic do not."""
    if not node.inputs or node.op in _FORWARDING or node.info.effects is Effects.CONTROL:
        return False
    if not node.is_read and node.pure and not node.preserved:  # it will not run
        return False
    if node.op == "Prod" and node.inputs[0].op == "Shape":  # TensorFlow makes it a Size, which holds the tensor
        return _may_be_large(node.inputs[0].node.inputs[0])
    return any(map(_may_be_large, node.outputs + node.inputs))


def earlier_work(node: Node) -> list[Node]:
    """The sources through which a trivial node may follow real work. Reading a size does not count."""
    inputs = () if node.op in SHAPE_READERS else node.inputs
    if not inputs:
        return [*node.controls]
    return [*[value.node for value in inputs if not value.fed and value.node.op not in SHAPE_READERS], *node.controls]


def _may_be_large(value: Value) -> bool:
    if value.op in _SMALL_RESULTS or value.dtype == dtypes.RESOURCE:
        return False
    size = value.type.size
    return not isinstance(size, int) or size > MAX_ELEMENTS
