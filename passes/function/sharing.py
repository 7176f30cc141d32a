"""Storing once the traces that come out the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping

from ... import Function, Module, Node
from ...analysis import (
    BOUNDARY_OPS,
    GRADIENT_OVERRIDE,
    CallGraph,
    CallSite,
    body_of,
    has_branches,
    is_marked,
    overrides_gradient,
    topological,
)
from ...metadata import Trace, merge_traces, traces
from ...tensors import Tensor

_CALL_COST = 8  # a body of no more nodes is kept, since a call would be no quicker to import
# These say how a node was traced, and nothing of what it computes.
_INCIDENTAL = ("_user_specified_name", "_read_only_resource_inputs", "_collective_manager_ids", "_class")


def share_traces(module: Module) -> None:
    """Of traces that compute the same, keep one. Python calls it in place of the others, or else they call it."""
    if len(module.entry_points) < 2:
        return
    found, calls = traces(module), CallGraph.of(module)
    functions = [function for function in reversed(module.called()) if function.body is not None]
    sizes = Counter(len(body_of(function)) for function in functions)
    firsts: dict[Hashable, list[Function]] = {}
    equal: dict[str, Function] = {}  # the first function that is equal to each
    for function in functions:
        if sizes[len(body_of(function))] > 1 and _may_share(function, calls):
            alike = firsts.setdefault(_outline(function, equal), [])
            equal[function.name] = next((other for other in alike if _same_tensors(other, function)), function)
            alike += [function] if equal[function.name] is function else []
    kept: dict[Hashable, Trace] = {}
    for name, trace in found.items():
        if name in equal and (first := kept.setdefault((equal[name], trace.captures), trace)) is not trace:
            with module.graph.rewrite("share_traces"):
                _share(trace.function, first.function, calls)


def _may_share(function: Function, calls: CallGraph) -> bool:
    is_known = function.name in calls.fixed or function.name in function.module.registered_gradients.values()
    has_captured_nodes = bool(function.module.entry_points.get(function.name))
    is_special = is_marked(function.attrs) or has_branches(body_of(function)) or calls.has_private_state(function)
    return not (is_known or has_captured_nodes or is_special)


def _in_order(function: Function) -> list[Node]:
    """The nodes of a body, in an order that does not depend on their names."""
    body = body_of(function)
    effects = [body[name] for name in function.control_results.values()]
    return topological([*function.arguments, *function.results, *effects, *function.running()])


def _outline(function: Function, equal: Mapping[str, Function]) -> Hashable:
    """Equal for two functions that differ only in their names and in the values of their tensors."""
    places = {node: place for place, node in enumerate(_in_order(function))}
    rows: list[Hashable] = []
    for node in places:
        names = [
            name for name in node.attrs if name not in _INCIDENTAL and (name != "_output_shapes" or node.op == "_Arg")
        ]
        names = [name for name in names if name != GRADIENT_OVERRIDE or overrides_gradient(node)]
        attrs = [(name, repr(node.attrs.tensor(name) or node.attrs[name])) for name in sorted(names)]
        for callee in node.callees():
            attrs = [(name, text.replace(repr(callee), repr(equal.get(callee, callee)))) for name, text in attrs]
        edges = (
            [(places[value.node], value.index) for value in node.inputs],
            sorted(map(places.__getitem__, node.controls)),
        )
        rows.append((node.op, node.device, node.preserved, *attrs, repr(edges)))
    return repr(sorted(function.attrs.items())), *rows


def _same_tensors(first: Function, second: Function) -> bool:
    def tensors(function: Function) -> list[Tensor]:
        return [t for node in _in_order(function) for name in sorted(node.attrs) if (t := node.attrs.tensor(name))]

    pairs = sorted(zip(tensors(first), tensors(second), strict=True), key=lambda pair: pair[0].size)
    return all(a is b or a.digest() == b.digest() for a, b in pairs)


def _share(function: Function, first: Function, calls: CallGraph) -> None:
    body, sites = body_of(function), [CallSite.of(node) for node in calls.callers[function.name]]
    if all(site and site.is_call and not site.is_direct for site in sites) and merge_traces(function, first):
        for node in list(calls.callers[function.name]):
            node.graph.update(node, attrs={"f": first.name}, remove_attrs=GRADIENT_OVERRIDE)
        calls.remove_uncalled([function.name])
        return
    old = [node for node in body if node.op not in BOUNDARY_OPS]
    work = sum(node.op not in ("Identity", "NoOp") for node in old)
    effects = set(function.control_results.values())
    if work <= _CALL_COST or any(node.preserved and node.name not in effects for node in old):
        return
    results, arguments = function.results, [argument.outputs[0] for argument in function.arguments]
    op = "PartitionedCall" if all(node.pure for node in old) else "StatefulPartitionedCall"
    attrs = {"f": first.name, "Tout": [result.attrs["T"] for result in results]}
    call = body.add(op, arguments, attrs=attrs)
    for result, value in zip(results, call.outputs, strict=True):
        body.set_input(result, 0, value)
    function.set_control_results([] if call.pure else [call])
    body.remove(old)
    calls.remove_uncalled(name for node in old for name in node.callees())
