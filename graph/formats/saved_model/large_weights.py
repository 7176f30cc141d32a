"""Moving a frozen model's large weights back into the checkpoint, as variables that are not trainable.

TensorFlow copies a constant many times as it loads and optimizes a graph, and a variable not at all.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from ...analysis.call_graph import CallGraph, is_weight
from ...analysis.call_site import CallSite, body_of, with_values
from ...ir.function import Function
from ...ir.graph import Graph
from ...ir.module import Module
from ...ir.node import Node, Value
from ...ir.node_attrs import completed
from ...metadata import object_edits, object_graph, references
from ...metadata.stored_variables import add_to_saver
from ...proto import schema
from ...registry import attr_value
from ...registry.attr_value import Attrs
from ...tensors import dtypes
from ...tensors.tensor import Tensor

_STATEFUL = {
    "PartitionedCall": "StatefulPartitionedCall",
    **{f"Stateless{op}": op for op in ("If", "Case", "While")},
}


@frozen(eq=False)
class _Weight:
    tensor: Tensor
    constants: list[Node]  # all that hold it


def move_to_checkpoint(module: Module) -> list[str]:
    """Move the weights that are over the module's limit, or that several functions hold. Returns a note."""
    sites = {graph: [*filter(None, map(CallSite.of, module.calls_in(graph)))] for graph in module.graphs()}
    weights = _chosen(module, sites.keys() - _closed(module, sites))
    if not weights:
        return []
    suffix = f"/.ATTRIBUTES/{object_graph.VARIABLE_VALUE}" if module.object_graph else ""  # Python looks for it
    taken: set[object] = {key.removesuffix(suffix) for key in (*module.checkpoint, *module.packaging.shared_checkpoint)}
    taken |= module.graph.nodes.keys()
    taken |= {node.attrs.get("shared_name") for graph in sites for node in graph if not node.info.pure}
    free = (name for count in itertools.count() if (name := f"frozen/weight_{count}") not in taken)
    names = dict(zip(weights, free, strict=False))
    keys = {weight: name + suffix for weight, name in names.items()}
    needs = {
        graph: [weight for weight in weights if weight in found] for graph, found in _needs(weights, sites).items()
    }
    handles = {module.graph: {weight: _add_variable(module.graph, names[weight], weight.tensor) for weight in weights}}
    for graph in [graph for graph in needs if graph.name]:
        handles[graph] = _add_arguments(module.functions[graph.name], needs[graph])
    steps: set[Function] = set()
    for graph, site in ((graph, site) for graph, found in sites.items() for site in found):
        if passed := needs.get(body_of(site.functions[0])):
            if site.is_loop and (step := site.functions[1]) not in steps:
                steps.add(step)
                for weight in passed:
                    step.add_result(handles[body_of(step)][weight])
            _pass(site, [handles[graph][weight] for weight in passed])
    for weight in weights:
        for node in weight.constants:
            inputs, attrs = [handles[node.graph][weight]], {"_output_shapes": [weight.tensor.shape]}
            node.graph.update(node, op="ReadVariableOp", inputs=inputs, attrs=attrs)
    tensors = {keys[weight]: weight.tensor for weight in weights}
    module.checkpoint = {**module.checkpoint, **tensors}
    if objects := module.object_graph:
        traced = [graph for graph in needs if graph.name in objects.concrete_functions]
        object_edits.add_captures(module, tensors, {graph.name: [keys[w] for w in needs[graph]] for graph in traced})
    add_to_saver(module, {handles[module.graph][weight].node: keys[weight] for weight in weights})
    return [f"Large or shared weights stay in the checkpoint, as variables that are not trainable: {len(weights)}."]


def _closed(module: Module, sites: Mapping[Graph, list[CallSite]]) -> set[Graph]:
    """The bodies that cannot be given another argument, since something that must not change depends on theirs."""
    calls, early = CallGraph(module), object_graph.loader_functions(module)
    plain = {site.node for found in sites.values() for site in found if not site.node.graph.frames.of_inputs(site.node)}
    traces = module.object_graph.concrete_functions if module.object_graph else ()
    gradients = {*module.gradients, *module.gradients.values(), *module.registered_gradients.values()}
    pending: list[Function] = []
    for function in module.called():
        is_known = function.name in calls.fixed or (function.name in gradients and function.name not in traces)
        is_marked = "_implements" in function.attrs or "api_implements" in function.attrs
        callers = [node for node in calls.callers[function.name] if node.graph in sites]
        if is_known or is_marked or function.name in early or not plain.issuperset(callers):
            pending.append(function)
    closed: set[Graph] = set()
    while pending:
        body = pending.pop().body
        if body is not None and body not in closed:
            closed.add(body)
            beside = filter(None, map(CallSite.of, calls.callers[body.name]))
            pending += [function for site in (*sites.get(body, ()), *beside) for function in site.functions]
    return closed


def _chosen(module: Module, graphs: Iterable[Graph]) -> list[_Weight]:
    """The smallest weights stay constants, as far as the limit allows."""
    named = {reference.name.partition(":")[0] for reference in references.nodes(module)}
    alike: defaultdict[object, list[tuple[Tensor, Node]]] = defaultdict(list)
    for node in sorted((node for graph in graphs for node in graph.find("Const")), key=lambda node: node.serial):
        tensor = node.outputs[0].tensor
        if tensor and is_weight(tensor) and not tensor.dtype.hasobject and (node.graph.name or node.name not in named):
            # TensorFlow widens a narrowed constant once, and would widen a variable on every call.
            is_narrowed = all(reader.op in ("Cast", "Dequantize") for reader in node.outputs[0].readers)
            if not (is_narrowed or node.graph.frames.of_inputs(node)):
                alike[tensor.dtype, tensor.shape].append((tensor, node))
    weights: dict[object, _Weight] = {}
    for kind, found in alike.items():
        may_repeat = len({node.graph for _, node in found}) > 1 and len({tensor for tensor, _ in found}) > 1
        for tensor, node in found:
            key = (kind, tensor.digest()) if may_repeat else tensor
            weights.setdefault(key, _Weight(tensor, [])).constants.append(node)
    room, chosen = module.packaging.constant_bytes or 0, list[_Weight]()
    for weight in sorted(weights.values(), key=lambda weight: weight.tensor.nbytes):
        if weight.tensor.nbytes > room or len({node.graph for node in weight.constants}) > 1:
            chosen.append(weight)
        else:
            room -= weight.tensor.nbytes
    return chosen


def _needs(weights: Sequence[_Weight], sites: Mapping[Graph, list[CallSite]]) -> dict[Graph, set[_Weight]]:
    """The weights whose handles each graph must have. The functions of one node take the same arguments."""
    needs = {graph: set[_Weight]() for graph in sites}
    for weight in weights:
        for node in weight.constants:
            needs[node.graph].add(weight)
    total = 0
    while total < (total := sum(map(len, needs.values()))):
        for graph in reversed(list(sites)):
            for site in sites[graph]:
                bodies = list(map(body_of, site.functions))
                passed = {weight for body in bodies for weight in needs[body]}
                for taker in (graph, *bodies):
                    needs[taker] |= passed
    return {graph: found for graph, found in needs.items() if found}


def _add_variable(graph: Graph, name: str, tensor: Tensor) -> Value:
    attrs = {"dtype": tensor.dtype, "shape": tensor.shape, "shared_name": name}
    return graph.add("VarHandleOp", name=name, attrs=attrs).outputs[0]


def _add_arguments(function: Function, weights: Sequence[_Weight]) -> dict[_Weight, Value]:
    function.op_def.is_stateful = True
    handles = {weight: function.add_argument("weight", dtypes.RESOURCE) for weight in weights}
    for weight, handle in handles.items():
        held = {"dtype": dtypes.to_number(weight.tensor.dtype), "shape": attr_value.shape_to_proto(weight.tensor.shape)}
        arg_def = schema.message("OpDef.ArgDef")(handle_data=[held])
        handle.node.graph.redefine(handle.node, extra=arg_def.SerializeToString())
    if "_input_shapes" in function.attrs:
        shapes = [*function.attrs["_input_shapes"], *[()] * len(weights)][: len(function.arguments)]
        function.update_attrs(Attrs({"_input_shapes": attr_value.encode(shapes, "list(shape)")}))
    return handles


def _pass(site: CallSite, handles: Sequence[Value]) -> None:
    """Make a node pass more handles, which its functions only read."""
    node, count = site.node, len(site.node.inputs)
    read_only = [*node.attrs.get("_read_only_resource_inputs", ()), *range(count, count + len(handles))]
    changes: dict[str, object] = {"_read_only_resource_inputs": read_only}
    for name in ("output_shapes", "_output_shapes") if site.is_loop else ():
        if len(node.attrs.get(name, ())) == count:
            changes[name] = [*node.attrs[name], *[()] * len(handles)]
    if site.is_loop and "_num_original_outputs" in node.attrs:
        changes["_num_original_outputs"] = count + len(handles)
    info, inputs = node.graph.module.op_info(_STATEFUL.get(node.op, node.op)), [*node.inputs, *handles]
    attrs = with_values(node, node.attrs.without("Tin", "T", "_gradient_op_type"), changes)
    node.graph.set_inputs(node, inputs)
    node.graph.redefine(node, info=info, attrs=completed(info, inputs, attrs), extra=b"")
