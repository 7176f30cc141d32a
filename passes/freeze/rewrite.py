"""Turning variables into constants, and their handles and references into plain values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import Function, Node, TensorType, Value
from ...analysis import BOUNDARY_OPS, GRADIENT_OVERRIDE, either, overrides_gradient
from ...metadata import VARIABLE_OPS, Stored
from ..common.operands import VARIABLE_READS
from .flows import QUERIES, Flow

Retyped = Mapping[Value, TensorType]


def make_constant(flows: Sequence[Flow], stored: Mapping[Node, Stored]) -> None:
    """Freeze the variables of these flows, which the saver must have let go of."""
    retyped: dict[Value, TensorType] = {}
    for flow in flows:
        tensors = [stored[variable].tensor for variable in flow.variables]
        held = either([TensorType(tensor.dtype, tensor.shape) for tensor in tensors])
        retyped.update(dict.fromkeys((value for value in flow.values if _is_present(value.node)), held))
    nodes = dict.fromkeys(value.node for value in retyped)
    # Whatever else reads a reference takes it for a value already.
    nodes.update((node, None) for v in retyped for node in v.readers if not v.is_reference or node.op in QUERIES)
    readers = [node for node in nodes if node.op in VARIABLE_READS or node.op in QUERIES]
    boundaries = defaultdict[Function, dict[Node, Any]](dict)
    for node in nodes:
        if node.op in VARIABLE_OPS:
            tensor = stored[node].tensor
            node.graph.update(node, op="Const", attrs={"value": tensor, "dtype": tensor.dtype}, remove_attrs="_class")
        elif node.op in BOUNDARY_OPS:
            held = retyped[(node.outputs or node.inputs)[0]]
            boundaries[node.graph.module.functions[node.graph.name]][node] = held.dtype, held.shape
    for function, types in boundaries.items():
        function.retype_all(types)
    for node in nodes:
        if node.op not in ("Const", *BOUNDARY_OPS, *VARIABLE_READS, *QUERIES):
            _retype(node, retyped)
    for node in readers:
        _read_plainly(node)


def _is_present(node: Node) -> bool:
    return node.alive and (not node.graph.name or node.graph.name in node.graph.module.functions)


def _retype(node: Node, retyped: Retyped) -> None:
    """Restate the types and shapes of a node that hands values on: an Identity, control flow or a call."""
    attrs, changes = node.attrs, dict[str, Any]()

    def restated(name: str, values: Sequence[Value], field: str) -> None:
        if isinstance(attrs.get(name), list) and len(attrs[name]) == len(values):
            pairs = zip(values, attrs[name], strict=True)
            changes[name] = [getattr(retyped[value], field) if value in retyped else old for value, old in pairs]

    restated("Tin", node.inputs[len(node.inputs) - len(attrs.get("Tin", ())) :], "dtype")
    for name, field in (("T", "dtype"), ("Tout", "dtype"), ("output_shapes", "shape"), ("_output_shapes", "shape")):
        restated(name, node.outputs, field)
    if "T" in attrs and "T" not in changes:
        changes["T"] = retyped[node.inputs[0]].dtype
    if positions := attrs.get("_read_only_resource_inputs"):
        changes["_read_only_resource_inputs"] = [
            position for position, value in enumerate(node.inputs) if position in positions and value not in retyped
        ]
    op = node.op.removeprefix("Ref") if node.outputs and node.outputs[0].is_reference else None
    node.graph.update(node, op=op, attrs=changes, remove_attrs=() if overrides_gradient(node) else GRADIENT_OVERRIDE)


def _read_plainly(node: Node) -> None:
    """Give an op that takes a handle the op that does the same with a value."""
    graph, value = node.graph, node.inputs[0]
    match node.op:
        case "ReadVariableOp":
            graph.update(node, op="Identity")
        case "ResourceGatherNd":
            graph.update(node, op="GatherNd")
        case "ResourceGather" if not node.attrs["batch_dims"] and not graph.restraints.has_op("GatherV2"):
            graph.update(node, op="Gather", remove_attrs="validate_indices")
        case "ResourceGather":
            batch_dims = node.attrs["batch_dims"]
            axis = graph.constant(batch_dims, name=f"{node.name}/axis", device=node.device)
            graph.update(
                node, op="GatherV2", inputs=[*node.inputs, axis], remove_attrs=() if batch_dims else "batch_dims"
            )
        case "VariableShape":
            graph.update(node, op="Shape")
        case "DisableCopyOnRead":
            graph.update(node, op="NoOp", inputs=[])
            graph.add_control(node, value)
        case _:
            graph.update(node, op="Const", inputs=[], attrs={"value": np.array(True), "dtype": np.dtype(bool)})
            graph.add_control(node, value)
