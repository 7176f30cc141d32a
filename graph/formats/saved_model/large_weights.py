"""Moving a frozen model's large weights back into the checkpoint, as variables that are not trainable.

TensorFlow copies a constant many times as it loads and optimizes a graph, and a variable not at all.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...analysis.call_graph import CallGraph, is_weight
from ...analysis.call_site import CallSite
from ...ir.finalize import finalize
from ...ir.function import Function
from ...ir.graph import Graph
from ...ir.module import Module
from ...ir.node import Node, Value
from ...metadata import collection_defs, endpoints, object_edits, object_graph, references
from ...metadata.stored_variables import add_to_saver
from ...tensors.tensor import Tensor
from .weight_arguments import Weight, supply_variables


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
    endpoints.keep(module.graph, _known_names(module))
    variables = {weight: _add_variable(module.graph, names[weight], weight.tensor) for weight in weights}
    taken_by = supply_variables(module, variables, sites)
    tensors = {keys[weight]: weight.tensor for weight in weights}
    module.checkpoint = {**module.checkpoint, **tensors}
    if objects := module.object_graph:
        captures = {
            name: [keys[w] for w in found] for name, found in taken_by.items() if name in objects.concrete_functions
        }
        object_edits.add_captures(module, tensors, captures)
    add_to_saver(module, {handle.node: keys[weight] for weight, handle in variables.items()})
    finalize(module)  # other nodes may be colocated with a constant that is gone
    return [f"Large or shared weights stay in the checkpoint, as variables that are not trainable: {len(weights)}."]


def _known_names(module: Module) -> list[str]:
    """The tensors and nodes that signatures and collections name."""
    names = [*module.outputs, *module.targets, *endpoints.offered_names(module, "outputs")]
    names += collection_defs.named_in(module, *module.packaging.collections)
    return [name for name in names if endpoints.exists(module.graph, name)]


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


def _chosen(module: Module, graphs: Iterable[Graph]) -> list[Weight]:
    """The smallest weights stay constants, as far as the limit allows."""
    named = {reference.name.partition(":")[0] for reference in references.nodes(module)}
    named |= {name.partition(":")[0] for name in (*module.inputs, *endpoints.offered_names(module, "inputs"))}
    alike: defaultdict[object, list[tuple[Tensor, Node]]] = defaultdict(list)
    for node in sorted((node for graph in graphs for node in graph.find("Const")), key=lambda node: node.serial):
        tensor = node.outputs[0].tensor
        if tensor and is_weight(tensor) and not tensor.dtype.hasobject and (node.graph.name or node.name not in named):
            # TensorFlow widens a narrowed constant once, and would widen a variable on every call.
            is_narrowed = all(reader.op in ("Cast", "Dequantize") for reader in node.outputs[0].readers)
            if not (is_narrowed or node.graph.frames.of_inputs(node)):
                alike[tensor.dtype, tensor.shape].append((tensor, node))
    weights: dict[object, Weight] = {}
    for kind, found in alike.items():
        may_repeat = len({node.graph for _, node in found}) > 1 and len({tensor for tensor, _ in found}) > 1
        for tensor, node in found:
            key = (kind, tensor.digest()) if may_repeat else tensor
            weights.setdefault(key, Weight(tensor, [])).constants.append(node)
    room, chosen = module.packaging.constant_bytes or 0, list[Weight]()
    for weight in sorted(weights.values(), key=lambda weight: weight.tensor.nbytes):
        if weight.tensor.nbytes > room or len({node.graph for node in weight.constants}) > 1:
            chosen.append(weight)
        else:
            room -= weight.tensor.nbytes
    return chosen


def _add_variable(graph: Graph, name: str, tensor: Tensor) -> Value:
    attrs = {"dtype": tensor.dtype, "shape": tensor.shape, "shared_name": name}
    return graph.add("VarHandleOp", name=name, attrs=attrs).outputs[0]
