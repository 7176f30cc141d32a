"""Taking arguments and results away from the functions that one node runs."""

from __future__ import annotations

from collections.abc import Sequence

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
    keep_control_deps,
    reachable,
    unawaited_inputs,
)


def effects_of(function: Function) -> list[Node]:
    """The nodes that a call must run, whichever results are wanted."""
    return [n for n in function.running() if n.op not in BOUNDARY_OPS and (n.preserved or has_lasting_effects(n))]


def narrow(site: CallSite, arguments: Sequence[int], ports: Sequence[int], barriers: Barriers) -> None:
    """Keep only these arguments and outputs of an unshared site. What is left of its functions must need no others."""
    node, unawaited, kept = site.node, unawaited_inputs(site, ports), set(arguments)
    dropped = [value for index, value in enumerate(site.arguments) if index not in kept]
    for function in site.functions:
        if function in site.producers and len(ports) < len(node.outputs):
            _keep_results(function, ports, keeps_effects=not is_lowered(node))
        _prune(function)
        function.keep_arguments(arguments)
    site.keep(arguments, ports)
    keep_control_deps(node, [value for value in dropped if value not in unawaited], barriers, gating_inputs(node))
    node.graph.remove_unused(value.node for value in dropped)


def _keep_results(function: Function, ports: Sequence[int], *, keeps_effects: bool) -> None:
    """An effect that only the other results waited for becomes a control result."""
    body, effects = body_of(function), effects_of(function) if keeps_effects else []
    function.keep_results(ports)
    needed = reachable(node for node in body if node.preserved)
    if stranded := [node for node in effects if node not in needed]:
        function.set_control_results([*(body[name] for name in function.control_results.values()), *stranded])


def _prune(function: Function) -> None:
    body, running = body_of(function), function.running()
    unneeded = [node for node in body if node not in running]
    body.remove(unneeded)
    CallGraph.of(function.module).remove_uncalled(name for node in unneeded for name in node.callees())
