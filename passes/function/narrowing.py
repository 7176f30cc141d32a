"""Taking arguments and results away from the functions that one node runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ... import Function, Node
from ...analysis import (
    BOUNDARY_OPS,
    Barriers,
    CallGraph,
    CallSite,
    body_of,
    gating_inputs,
    has_lasting_effects,
    is_lowered,
    keep_waits,
    reachable,
)
from ...graph.analysis.call_site import narrowed_attrs, with_values
from ...graph.ir.function import change_preserved
from ...graph.registry.attr_value import encode
from .lowered import unawaited_inputs


def owned(site: CallSite, library: CallGraph) -> CallSite:
    """The same node, calling functions that nothing else calls."""
    node = site.node
    functions = [library.copy(f) if library.is_shared(f) else f for f in site.functions]
    if tuple(functions) == site.functions:
        return site
    op, attrs = site.calling(functions, node.attrs)
    node.graph.morph(node, op, node.inputs, attrs)
    library.add(node)
    library.release(node, [function.name for function in site.functions])
    return CallSite(node, tuple(functions))


def effects_of(function: Function) -> list[Node]:
    """What its body must run whichever results are wanted."""
    return [n for n in function.running() if n.op not in BOUNDARY_OPS and (n.preserved or has_lasting_effects(n))]


def narrow(
    site: CallSite, arguments: Sequence[int], ports: Sequence[int], library: CallGraph, barriers: Barriers
) -> None:
    """Keep only these arguments and outputs of an `owned` site. What is left of its functions must need no others."""
    node, graph, unawaited = site.node, site.node.graph, unawaited_inputs(site, ports)
    for function in site.functions:
        if function in site.producers:
            _keep_results(function, set(ports), keeps_effects=not is_lowered(node))
        _keep_arguments(function, arguments, library)
    positions = [*range(site.first), *(site.first + index for index in arguments)]
    dropped = [node.inputs[position] for position in sorted({*range(len(node.inputs))} - {*positions})]
    op, attrs = site.calling(site.functions, narrowed_attrs(site, positions, list(ports)))
    for new, old in enumerate(ports):
        if new != old:
            graph.replace_uses(node.outputs[old], node.outputs[new])
    if site.is_direct:
        site.functions[0].renew_info()
    graph.morph(node, op, [node.inputs[position] for position in positions], attrs)
    keep_waits(node, [value for value in dropped if value not in unawaited], barriers, gating_inputs(node))
    graph.remove_unused(value.node for value in dropped)


def _keep_results(function: Function, ports: Collection[int], *, keeps_effects: bool) -> None:
    body, results = body_of(function), function.results
    if len(ports) == len(results):
        return
    effects = effects_of(function) if keeps_effects else []
    _keep_numbered(results, ports)
    needed = reachable(body[name] for name in body.preserved)
    if stranded := [node for node in effects if node not in needed]:
        function.set_control_results([*(body[name] for name in function.control_results.values()), *stranded])


def _keep_arguments(function: Function, indices: Sequence[int], library: CallGraph) -> None:
    body, arguments, running = body_of(function), function.arguments, function.running()
    for node in body:
        if node not in running:
            body.discard(node)
            if callees := node.callees():
                library.release(node, callees)
    if len(indices) == len(arguments):
        return
    _keep_numbered(arguments, set(indices))
    shapes, attrs = function.attrs.get("_input_shapes", []), function.attrs.without("_input_shapes")
    if len(shapes) == len(arguments):
        attrs = attrs.updated({"_input_shapes": encode([shapes[index] for index in indices], "list(shape)")})
    function.module.set("attrs", attrs, function)


def _keep_numbered(boundary: list[Node], indices: Collection[int]) -> None:
    body = boundary[0].graph
    gone = [node.name for index, node in enumerate(boundary) if index not in indices]
    change_preserved(body, gone)
    for name in gone:
        body.discard(body[name])
    for index, node in enumerate(node for node in boundary if node.alive):
        if node.attrs["index"] != index:
            body.redefine(node, attrs=with_values(node, node.attrs, {"index": index}))
