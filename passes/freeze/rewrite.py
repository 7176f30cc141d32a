"""Turning variables into constants, and their handles and references into plain values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import Function, Node, TensorType, Value
from ...analysis import GRADIENT_OVERRIDE, control_pivot, either, overrides_gradient
from ...graph.analysis.call_site import with_values
from ...graph.ir import edits
from ...graph.ir.builder import constant_attrs
from ...graph.metadata.saver import VARIABLE_OPS
from ...graph.proto import schema
from ...graph.registry.attr_value import Attrs, encode
from ...graph.registry.op_def import Argument
from .flows import QUERIES, READS, Flow
from .saver import Stored

_OF_A_HANDLE = ("_handle_dtypes", "_handle_shapes", "_resource_arg_unique_id")
Retyped = Mapping[Value, TensorType]


def make_constant(flows: Sequence[Flow], stored: Mapping[Node, Stored]) -> None:
    retyped: dict[Value, TensorType] = {}
    for flow in flows:
        tensors = [stored[variable].tensor for variable in flow.variables]
        held = either([TensorType(tensor.dtype, tensor.shape) for tensor in tensors])
        retyped.update(dict.fromkeys((value for value in flow.values if _is_present(value.node)), held))
    nodes = dict.fromkeys(value.node for value in retyped)
    nodes.update((node, None) for value in retyped for node in value.readers if _sees_variable(node, value))
    functions = dict.fromkeys(node.graph.module.functions[node.graph.name] for node in nodes if node.graph.name)
    direct_calls = [node for node in nodes if node.op in node.graph.module.functions]
    for node in nodes:
        if node.op in VARIABLE_OPS:
            node.graph.redefine(node, attrs=node.attrs.without("_class"))
            node.graph.morph(node, "Const", (), constant_attrs(node, stored[node].tensor))
        elif node.op not in READS and node.op not in QUERIES:
            _retype(node, retyped)
    for function in functions:
        _restate_shapes(function, retyped)
        function.renew_info()
    for node in direct_calls:
        node.graph.morph(node, node.op, node.inputs, node.attrs)
    for node in [node for node in nodes if node.op in READS or node.op in QUERIES]:
        _read_plainly(node)


def _is_present(node: Node) -> bool:
    return node.alive and (not node.graph.name or node.graph.name in node.graph.module.functions)


def _sees_variable(reader: Node, value: Value) -> bool:
    """Whatever else reads a reference takes it for a value already."""
    return not value.is_reference or reader.op in QUERIES


def _retype(node: Node, retyped: Retyped) -> None:
    op_def, graph = node.info.op_def, node.graph
    assert op_def is not None
    changes: dict[str, Any] = {}
    _change_types(node, op_def.inputs, node.inputs, retyped, changes)
    _change_types(node, op_def.outputs, node.outputs, retyped, changes)
    for name in ("output_shapes", "_output_shapes"):
        if name in node.attrs.stored and len(shapes := node.attrs[name]) == len(node.outputs):
            pairs = zip(node.outputs, shapes, strict=True)
            changes[name] = [retyped[value].shape if value in retyped else shape for value, shape in pairs]
    if positions := node.attrs.get("_read_only_resource_inputs"):
        changes["_read_only_resource_inputs"] = [
            position for position, value in enumerate(node.inputs) if position in positions and value not in retyped
        ]
    stale = _OF_A_HANDLE if overrides_gradient(node) else (*_OF_A_HANDLE, GRADIENT_OVERRIDE)
    attrs = with_values(node, node.attrs.without(*stale), changes)
    # The other fields of a node or an argument describe its old type.
    extra = b""
    if node.op in ("_Arg", "_Retval"):
        arg_def = schema.message("OpDef.ArgDef")
        extra = arg_def(name=arg_def.FromString(node.extra).name).SerializeToString()
    info = (
        graph.module.op_info(node.op.removeprefix("Ref"))
        if node.outputs and node.outputs[0].is_reference
        else node.info
    )
    new = edits.Definition(node.name, info, Attrs(attrs.stored, info.defaults), node.device, extra, node.outputs)
    graph.journal.apply(edits.definition, node, None, new)


def _change_types(
    node: Node, arguments: Sequence[Argument], values: Sequence[Value], retyped: Retyped, changes: dict[str, Any]
) -> None:
    start = 0
    for argument in arguments:
        end = start + argument.length(node.attrs)
        for position, value in enumerate(values[start:end]):
            if value in retyped and argument.type_attr:
                changes[argument.type_attr] = retyped[value].dtype
            elif value in retyped and (name := argument.type_list_attr):
                if name not in changes:
                    changes[name] = node.attrs[name]
                changes[name][position] = retyped[value].dtype
        start = end


def _restate_shapes(function: Function, retyped: Retyped) -> None:
    shapes, values = function.attrs.get("_input_shapes", []), [node.outputs[0] for node in function.arguments]
    if values and len(shapes) == len(values):
        shapes = [retyped[v].shape if v in retyped else shape for v, shape in zip(values, shapes, strict=True)]
        function.module.set("attrs", function.attrs.updated({"_input_shapes": encode(shapes, "list(shape)")}), function)


def _read_plainly(node: Node) -> None:
    graph, value = node.graph, node.inputs[0]
    info = graph.module.op_info
    match node.op:
        case "ReadVariableOp":
            graph.morph(node, "Identity", node.inputs)
        case "ResourceGatherNd":
            graph.morph(node, "GatherNd", node.inputs)
        case "ResourceGather" if not node.attrs["batch_dims"] and not graph.restraints.has_op("GatherV2"):
            graph.morph(node, "Gather", node.inputs)
        case "ResourceGather":
            batch_dims = node.attrs["batch_dims"]
            pivot = [control_pivot(node.inputs[1])] if graph.frames.of_inputs(node) else []
            axis = graph.add(
                "Const",
                name=f"{node.name}/axis",
                attrs=constant_attrs(node, batch_dims),
                device=node.device,
                controls=pivot,
            )
            attrs = info("GatherV2").attrs({"batch_dims": batch_dims} if batch_dims else {})
            graph.morph(node, "GatherV2", [*node.inputs, *axis.outputs], attrs)
        case "VariableShape":
            graph.morph(node, "Shape", node.inputs, info("Shape").attrs({"out_type": node.attrs["out_type"]}))
        case "DisableCopyOnRead":
            graph.morph(node, "NoOp")
            graph.add_control(node, control_pivot(value))
        case _:
            graph.morph(node, "Const", (), constant_attrs(node, np.array(True)))
            graph.add_control(node, control_pivot(value))
