"""Inlining calls, and specializing the functions that stay."""

from ... import Context, Graph, Node, Pass
from ...analysis import (
    Barriers,
    CallSite,
    callers_in,
    incidental_effects,
    inline_calls,
    is_saver,
    spared_functions,
    why_not_inlined,
)
from ..common.savers import inline_saver
from ..common.specialize import specialize
from .shapes import declare_shapes
from .sharing import share_traces


def function(graph: Graph, context: Context) -> None:
    """Inline calls; give the functions that stay their constants, and drop their unused arguments and results."""
    module = graph.module
    if graph.name or not (module.callees(graph) or module.entry_points):
        return  # bodies are reached from the main graph, so that none is worked on only to be inlined and dropped
    if module.entry_points:
        inline_saver(module)  # Python imports every function, and nothing of the main graph
        share_traces(module)
    # An entry point takes in its own callees before it can be copied into a caller, which would make them shared.
    entry_points = [callee for callee in reversed(module.called()) if callee.name in module.entry_points]
    pending, seen = [*(callee.body for callee in entry_points if callee.body is not None), graph], set(entry_points)
    spared = spared_functions(module)
    for current in pending:
        if is_saver(current) or current.name in spared or (current.name and current.name not in module.functions):
            continue
        incidental = _simplify(current)
        spared.update(callee.name for callee in module.called(name for node in incidental for name in node.callees()))
        fresh = [callee for name in module.callees(current) if (callee := module.functions[name]) not in seen]
        seen.update(fresh)
        pending += [callee.body for callee in fresh if callee.body is not None]
    declare_shapes(module, quietly=context.since is None)


def obstacle(node: Node, context: Context) -> str | None:
    site = CallSite.of(node)
    return why_not_inlined(site) if site and site.is_call else None


def _simplify(graph: Graph) -> list[Node]:
    """Inline or specialize the calls of a graph, and return the nodes whose functions must stay as they are."""
    inline_calls(callers_in(graph), Barriers(graph))
    barriers, incidental = Barriers(graph), incidental_effects(graph)
    for node in callers_in(graph):
        if node.alive and node not in incidental and (site := CallSite.of(node)):
            specialize(site, barriers)
    return list(incidental)


_LATER = ["constfold", "loop", "shape", "arithmetic", "fold_weights", "common_subgraph_elimination", "dependency"]
PASSES = [Pass(function, after=["pruning", "freeze"], before=_LATER, obstacle=obstacle)]
