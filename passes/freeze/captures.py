"""Putting frozen values inside the functions that Python calls, in place of the arguments that captured them."""

from __future__ import annotations

from collections.abc import Mapping

from ... import Function, Module, Node
from ...analysis import Barriers, CallGraph, body_of, is_weight, keep_control_deps
from ...metadata import loader_functions, release_captures
from ...tensors import Tensor, dtypes
from .flows import Flow, Flows

Bindings = dict[Function, dict[Node, Tensor]]  # the arguments of each function that are to become constants


def find_bindings(module: Module, flows: Flows, frozen: list[Flow], values: Mapping[Node, Tensor]) -> Bindings:
    """The arguments that always get one frozen variable, or one constant that Python captured.

    Only the functions that will stay count. The others get their constants as they are inlined.
    """
    if not module.entry_points:
        return {}
    calls, for_loader = CallGraph.of(module), loader_functions(module)
    constants: dict[Node, Tensor] = {}
    for capture in (capture for trace in flows.traces.values() for capture in trace.captures):
        tensor = capture.node.attrs.tensor("value") if capture.node and capture.kind == "constant" else None
        if capture.node and tensor and not (tensor.dtype == dtypes.STRING and is_weight(tensor)):
            constants[capture.node] = tensor
    only = {value: flow.variables[0] for flow in frozen if len(flow.variables) == 1 for value in flow.values}
    mixed = {value for flow in frozen if len(flow.variables) > 1 for value in flow.values}
    bindings: Bindings = {}
    for function in module.called():
        stays = function.name in module.entry_points or not calls.can_repeat(function)
        for argument in function.arguments if stays and flows.can_narrow(function) else ():
            [value] = argument.outputs
            if value in only or value in mixed:
                source = only.get(value) or flows.source(value)
                tensor = values[source] if source else None
            else:
                may_be_constant = constants and not dtypes.is_handle(value.dtype) and function.name not in for_loader
                source = flows.source(value) if may_be_constant and not value.fetched else None
                tensor = constants.get(source) if source else None
            if tensor:
                bindings.setdefault(function, {})[argument] = tensor
    return bindings


def release(module: Module, bindings: Bindings, flows: Flows) -> None:
    """Tell the object graph that these arguments are captures no more."""
    positions: dict[str, set[int]] = {}
    for name, trace in flows.traces.items():
        indices = [argument.attrs["index"] - len(trace.inputs) for argument in bindings.get(trace.function, ())]
        if indices:
            positions[name] = set(indices)
    if positions:
        release_captures(module, positions)


def bind(module: Module, bindings: Bindings, flows: Flows) -> None:
    """Replace the arguments by constants, and stop passing them."""
    for function, tensors in bindings.items():
        if module.functions.get(function.name) is not function:
            continue
        body, sites = body_of(function), flows.sites(function)
        for argument, tensor in tensors.items():
            if argument.is_read:
                body.replace_uses(argument.outputs[0], body.constant(tensor, name=f"{argument.name}/value"))
            body.move_controls(argument, ())
        kept = [index for index, argument in enumerate(function.arguments) if argument not in tensors]
        function.keep_arguments(kept)
        for site in sites or ():
            if site.node.alive:
                dropped = [site.arguments[int(argument.attrs["index"])] for argument in tensors]
                site.keep(kept, range(len(site.node.outputs)))
                keep_control_deps(site.node, dropped, Barriers(site.node.graph), site.node.inputs)
                site.node.graph.remove_unused(value.node for value in dropped)
