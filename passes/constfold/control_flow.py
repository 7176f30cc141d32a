"""Constants that pass through Switch and Merge. Removing a branch is the `loop` pass's job."""

import numpy as np

from ... import Node, Value
from ...analysis import SIZE_CAP, control_pivot
from ...tensors import ArrayTensor, Tensor
from .install import constant_for, controls_for


def fold_switch(node: Node) -> None:
    graph, (data, predicate) = node.graph, node.inputs
    taken = predicate.constant
    if node.fed or (taken is not None and taken.shape):
        return
    if data.tensor and taken is not None:
        # Readers of the other port stay on the Switch, and so stay dead.
        port = node.outputs[int(taken)]
        if port.readers and not node.controls and not predicate.node.controls:
            graph.replace_uses(port, data)
        elif port.readers and _is_small(data.tensor):
            graph.replace_uses(port, constant_for(port, data.tensor, controls_for(node)))
    elif data is predicate:
        for port in node.outputs:
            _fold_predicate(port)


def fold_merge(node: Node) -> None:
    """A Const without control inputs is always live, so the Merge may as well have taken it."""
    ready = [(index, v.tensor) for index, v in enumerate(node.inputs) if v.tensor and not v.node.controls]
    if ready and not node.fed and _is_small(ready[0][1]):
        index, tensor = ready[0]
        for port, value in zip(node.outputs, [tensor, ArrayTensor(np.array(index, np.int32))], strict=True):
            if port.readers:
                node.graph.replace_uses(port, constant_for(port, value, [node]))


def _fold_predicate(port: Value) -> None:
    """Inside a branch, the predicate is a constant."""
    if len(port.readers) > 1 or any(
        reader.op != "Identity" or reader.controls or reader.fed for reader in port.readers
    ):
        pivot = control_pivot(port)
        constant = constant_for(port, ArrayTensor(np.array(bool(port.index))), [pivot])
        pivot.graph.replace_uses(port, constant, where=lambda reader, _: reader is not pivot)


def _is_small(tensor: Tensor) -> bool:
    return tensor.nbytes < SIZE_CAP
