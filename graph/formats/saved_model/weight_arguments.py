"""Leading new variables from the main graph, through calls, branches and loops, to the constants that they replace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from ...analysis.call_site import CallSite, body_of, with_values
from ...ir.function import Function
from ...ir.graph import Graph
from ...ir.module import Module
from ...ir.node import Node, Value
from ...ir.node_attrs import completed
from ...proto import schema
from ...registry import attr_value
from ...registry.attr_value import Attrs
from ...tensors import dtypes
from ...tensors.tensor import Tensor

_STATEFUL = {"PartitionedCall": "StatefulPartitionedCall", **{f"Stateless{op}": op for op in ("If", "Case", "While")}}


@frozen(eq=False)
class Weight:
    tensor: Tensor
    constants: list[Node]  # all that hold it


def supply_variables(
    module: Module, variables: Mapping[Weight, Value], sites: Mapping[Graph, list[CallSite]]
) -> dict[str, list[Weight]]:
    """Replace each weight's constants by its variable. Returns the weights that each function now takes last.

    A function that Python calls captures the handle. Others get the value where they can, since TensorFlow cannot
    take the gradient of a branch inside a loop that was given a handle.
    """
    traces = module.object_graph.concrete_functions if module.object_graph else ()
    needs = _spread(((node.graph, weight) for weight in variables for node in weight.constants), sites)
    handles = _spread(((graph, weight) for graph in needs if graph.name in traces for weight in needs[graph]), sites)
    taken = {graph: [weight for weight in variables if weight in found] for graph, found in needs.items() if graph.name}
    given = {(module.graph, weight): handle for weight, handle in variables.items()}
    for graph, weights in taken.items():
        function = module.functions[graph.name]
        given |= {(graph, weight): _add_argument(function, weight, weight in handles[graph]) for weight in weights}
    values = {key: value for key, value in given.items() if value.dtype != dtypes.RESOURCE}

    def value_in(graph: Graph, weight: Weight) -> Value:
        if (graph, weight) not in values:
            attrs = {"dtype": weight.tensor.dtype, "_output_shapes": [weight.tensor.shape]}
            name = f"{weight.constants[0].name}/read"
            [values[graph, weight]] = graph.add(
                "ReadVariableOp", [given[graph, weight]], name=name, attrs=attrs
            ).outputs
        return values[graph, weight]

    calls = [site for found in sites.values() for site in found if taken[body_of(site.functions[0])]]
    for step in dict.fromkeys(site.functions[1] for site in calls if site.is_loop):
        for weight in taken[body_of(step)]:
            step.add_result(given[body_of(step), weight])
    for site in calls:
        graph, body = site.node.graph, body_of(site.functions[0])
        passed = [
            given[graph, weight] if weight in handles[body] else value_in(graph, weight) for weight in taken[body]
        ]
        _pass(site, passed, [_shape(weight, weight in handles[body]) for weight in taken[body]])
    for weight in variables:
        for node in weight.constants:
            graph, value = node.graph, value_in(node.graph, weight)
            if node.preserved or node.controls or node.control_users:
                graph.update(node, op="Identity", inputs=[value])
            else:
                graph.replace_uses(node.outputs[0], value)
                graph.remove(node)
    return {graph.name: weights for graph, weights in taken.items() if weights}


def _spread(uses: Iterable[tuple[Graph, Weight]], sites: Mapping[Graph, list[CallSite]]) -> dict[Graph, set[Weight]]:
    """The weights that each graph must have for these uses. The functions of one node take the same arguments."""
    needs = {graph: set[Weight]() for graph in sites}
    for graph, weight in uses:
        needs[graph].add(weight)
    total = 0
    while total < (total := sum(map(len, needs.values()))):
        for graph in reversed(list(sites)):
            for site in sites[graph]:
                bodies = list(map(body_of, site.functions))
                passed = {weight for body in bodies for weight in needs[body]}
                for taker in (graph, *bodies):
                    needs[taker] |= passed
    return needs


def _shape(weight: Weight, is_handle: bool) -> tuple[int, ...]:
    return () if is_handle else weight.tensor.shape


def _add_argument(function: Function, weight: Weight, is_handle: bool) -> Value:
    tensor, body = weight.tensor, body_of(function)
    function.op_def.is_stateful |= is_handle
    value = function.add_argument("weight", dtypes.RESOURCE if is_handle else tensor.dtype)
    if is_handle:
        held = {"dtype": dtypes.to_number(tensor.dtype), "shape": attr_value.shape_to_proto(tensor.shape)}
        body.redefine(value.node, extra=schema.message("OpDef.ArgDef")(handle_data=[held]).SerializeToString())
    else:
        body.update(value.node, attrs={"_output_shapes": [tensor.shape]})
    if len(shapes := function.attrs.get("_input_shapes", [])) == value.node.attrs["index"] and shapes:
        stored = attr_value.encode([*shapes, _shape(weight, is_handle)], "list(shape)")
        function.update_attrs(Attrs({"_input_shapes": stored}))
    elif "_input_shapes" in function.attrs and len(shapes) <= value.node.attrs["index"]:
        function.update_attrs({}, remove=["_input_shapes"])
    return value


def _pass(site: CallSite, values: Sequence[Value], shapes: Sequence[tuple[int, ...]]) -> None:
    """Make a node pass more values. Its functions only read a handle among them."""
    node, count = site.node, len(site.node.inputs)
    handles = [count + offset for offset, value in enumerate(values) if value.dtype == dtypes.RESOURCE]
    changes: dict[str, object] = {}
    if handles:
        changes["_read_only_resource_inputs"] = [*node.attrs.get("_read_only_resource_inputs", ()), *handles]
    for name in ("output_shapes", "_output_shapes") if site.is_loop else ():
        if len(node.attrs.get(name, ())) == count:
            changes[name] = [*node.attrs[name], *shapes]
    if site.is_loop and "_num_original_outputs" in node.attrs:
        changes["_num_original_outputs"] = count + len(values)
    info = node.graph.module.op_info(_STATEFUL.get(node.op, node.op) if handles else node.op)
    attrs, inputs = with_values(node, node.attrs.without("Tin", "T"), changes), [*node.inputs, *values]
    node.graph.set_inputs(node, inputs)
    node.graph.redefine(node, info=info, attrs=completed(info, inputs, attrs), extra=b"")
