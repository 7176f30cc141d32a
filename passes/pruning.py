"""Dropping what no fetch needs."""

from ..graph import Effects, Function, Graph, Node
from ..graph.order import reachable
from ..optimizer.hooks import Context, Pass

# In a function's body these run even when no result needs them.
_LASTING = Effects.WRITES | Effects.RANDOM | Effects.RAISES | Effects.UNKNOWN


def pruning(graph: Graph, context: Context) -> None:
    """Drop the nodes and functions that nothing preserved needs."""
    needed = reachable(node for node in graph if node.preserved or (graph.name and _runs_regardless(node)))
    if len(needed) < len(graph):
        for node in graph:
            if node not in needed:
                graph.remove(node)
        graph.journal.commit("unneeded")
    if graph is context.module.graph:
        _drop_functions(context)


def _runs_regardless(node: Node) -> bool:
    return not node.pure and bool(node.effects & _LASTING)


def _drop_functions(context: Context) -> None:
    module = context.module
    kept = module.called()
    while more := [name for name in _companions(context, kept) if module.functions[name] not in kept]:
        kept = module.called([*(function.name for function in kept), *more])
    if len(kept) < len(module.functions):
        names = {function.name for function in kept}
        module.set("functions", {name: function for name, function in module.functions.items() if name in names})
        module.set("gradients", {a: b for a, b in module.gradients.items() if a in names and b in names})
        module.set("registered_gradients", {a: b for a, b in module.registered_gradients.items() if b in names})
        module.journal.commit("uncalled_functions")


def _companions(context: Context, kept: list[Function]) -> list[str]:
    """Functions that are chosen by a mark rather than called: gradients, and other implementations of one interface."""
    module = context.module
    interfaces = {function.attrs.get("api_implements") for function in kept} - {None}
    names = [name for name, function in module.functions.items() if function.attrs.get("api_implements") in interfaces]
    for function in kept:
        names += [module.gradients.get(function.name, "")]
        names += [function.attrs.get(mark, "") for mark in ("forward_function_name", "backward_function_name")]
    return [name for name in names if name in module.functions]


PASSES = [Pass(pruning)]
