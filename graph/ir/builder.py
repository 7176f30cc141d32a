"""Making the nodes that will take another's place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..errors import GraphError
from ..registry.attr_value import Attrs
from .control_deps import control_pivot
from .node import PLACEMENT_ATTRS, Node, Value
from .node_attrs import constant_attrs, encoded


class Builder:
    """Names, places and types new nodes after `node`. Give the result to `Graph.replace`, or return it from a rule."""

    __slots__ = ("_controls", "_device", "_node")

    def __init__(self, node: Node, *, device: str | None = None, controls: Iterable[Node | Value] = ()) -> None:
        """The new nodes go on `device`, or else where `node` is, and wait for `controls`."""
        self._node, self._device, self._controls = node, device, tuple(controls)

    def op(self, name: str, /, *inputs: Value, **attrs: Any) -> Value:
        """Output 0 of a new node; `.node.outputs` has the rest. What the inputs imply, such as T, is filled in."""
        return self._add(name, inputs, encoded(self._node.graph.module.known_op(name), attrs))

    def like(self, model: Node, /, *inputs: Value, **changes: Any) -> Value:
        """A node with the op and attributes of `model`, but for these changes and what other inputs imply."""
        op_def, stored = model.info.op_def, model.attrs.stored
        implied = op_def.implied_attrs([value.dtype for value in model.inputs], model.attrs) if op_def else {}
        kept = {name: stored[name] for name in stored if name not in implied and not name.startswith("_")}
        return self._add(model.op, inputs, Attrs({**kept, **encoded(model.info, changes).stored}))

    def constant(self, array: Any) -> Value:
        """A Const. Python numbers become int32 and float32. One value broadcast to a shape is stored as just that."""
        return self.op("Const", **constant_attrs(array))

    def keep_name(self, old: Node, new: Value) -> Value:
        """`new`, whose node takes the name of `old` if the replacement removes that. A preserved name comes first."""
        unplaced = self._node.graph.unplaced
        if new.node not in unplaced:
            raise GraphError(f"Only a node that was just built can keep the name of {old!r}, not {new.node!r}.")
        unplaced[new.node] = old
        return new

    def _add(self, op: str, inputs: tuple[Value, ...], attrs: Attrs) -> Value:
        node, graph = self._node, self._node.graph
        graph.own_values(op, inputs)
        inherited = PLACEMENT_ATTRS if self._device is None else PLACEMENT_ATTRS - {"_class"}
        if placement := {name: value for name, value in node.attrs.stored.items() if name in inherited}:
            attrs = attrs.updated(placement)
        pivots = [control_pivot(on) if isinstance(on, Value) else on for on in self._controls]
        new = graph.build(
            f"{node.name}/{op}", op, inputs, attrs, pivots, node.device if self._device is None else self._device
        )
        graph.unplaced[new] = None
        if not new.outputs:
            raise GraphError(f"A {op} has no output to build on.")
        return new.outputs[0]
