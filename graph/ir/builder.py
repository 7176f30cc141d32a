"""Making the nodes that will take another's place."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import GraphError
from ..registry.attr_value import Attrs
from ..tensors import dtypes
from ..tensors.tensor import ArrayTensor, Tensor, is_splat
from .node import PLACEMENT_ATTRS, Node, Value


class Builder:
    """Names, places and types new nodes after `node`. Give the result to `Graph.replace`, or return it from a rule."""

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    def op(self, name: str, /, *inputs: Value, **attrs: Any) -> Value:
        """Output 0 of a new node; `.node.outputs` has the rest. What the inputs imply, such as T, is filled in."""
        info = self._node.graph.module.op_info(name)
        if not info.known:
            raise GraphError(f"There is no op {name!r}.")
        return self._add(name, inputs, info.attrs(attrs))

    def like(self, model: Node, /, *inputs: Value, **changes: Any) -> Value:
        """A node with the op and attributes of `model`, but for these changes and what other inputs imply."""
        op_def, stored = model.info.op_def, model.attrs.stored
        implied = op_def.implied_attrs([value.dtype for value in model.inputs], model.attrs) if op_def else {}
        kept = {name: stored[name] for name in stored if name not in implied and not name.startswith("_")}
        return self._add(model.op, inputs, Attrs({**kept, **model.info.attrs(changes).stored}))

    def constant(self, array: Any) -> Value:
        """A Const. Python numbers become int32 and float32. One value broadcast to a shape is stored as just that."""
        return self._add("Const", (), constant_attrs(self._node, array))

    def _add(self, op: str, inputs: tuple[Value, ...], attrs: Attrs) -> Value:
        node, graph = self._node, self._node.graph
        for value in inputs:
            if type(value) is not Value or not value.node.alive or value.node.graph is not graph:
                raise GraphError(f"The inputs of a new {op} must be values of the same graph, not {value!r}.")
        if placement := {name: value for name, value in node.attrs.stored.items() if name in PLACEMENT_ATTRS}:
            attrs = attrs.updated(placement)
        new = graph.add(f"{node.name}/{op}", op, inputs, attrs, device=node.device)
        graph.unplaced.add(new)
        if not new.outputs:
            raise GraphError(f"A {op} has no output to build on.")
        return new.outputs[0]


def constant_attrs(near: Node, value: Any) -> Attrs:
    """The attributes of a Const that holds an array, a Tensor or a Python value."""
    if not isinstance(value, Tensor):
        array = dtypes.as_array(value)
        # The caller may go on to write to its array.
        value = ArrayTensor(np.array(array) if array.flags.writeable and not is_splat(array) else array)
    return near.graph.module.op_info("Const").attrs({"dtype": value.dtype, "value": value})
