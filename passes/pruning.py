"""Dropping what no fetch needs."""

from .. import Context, Effects, Function, Graph, Node, Pass
from ..analysis import GRADIENT_OVERRIDE, has_branches, has_lasting_effects, overrides_gradient, reachable


def pruning(graph: Graph, context: Context) -> None:
    """Drop the nodes and functions that nothing preserved needs."""
    if graph.name:
        function = context.module.functions[graph.name]
        _release_control_results(function, graph)
        needed = function.running()
    else:
        needed = reachable(graph[name] for name in graph.preserved)
    if len(needed) < len(graph):
        for node in graph:
            if node not in needed:
                graph.discard(node)
        graph.journal.commit("unneeded")
    if not graph.name:
        _drop_functions(context)


def _release_control_results(function: Function, body: Graph) -> None:
    """A control result that does nothing worth waiting for gives way to whatever it waits for that does."""
    results = [body[name] for name in function.control_results.values()]
    if all(map(has_lasting_effects, results)):
        return
    if has_branches(body):
        return  # what it waits for may be dead, or inside a loop
    used = reachable([*function.results, *filter(has_lasting_effects, function.running())])

    def is_idle(node: Node) -> bool:
        return node.pure or node not in used or node.info.effects in (Effects.INPUT, Effects.HANDLE)

    if any(map(is_idle, results)):
        behind = reachable(results, lambda node: node.sources() if is_idle(node) else ())
        function.set_control_results(node for node in behind if not is_idle(node))
        body.journal.commit("idle_control_results")


def _drop_functions(context: Context) -> None:
    module = context.module
    kept = module.called()
    while more := [name for name in _companions(context, kept) if module.functions[name] not in kept]:
        kept = module.called([*(function.name for function in kept), *more])
    if len(kept) < len(module.functions):
        names = {function.name for function in kept}
        for function in [function for name, function in module.functions.items() if name not in names]:
            module.remove_function(function)
        module.journal.commit("uncalled_functions")


def _companions(context: Context, kept: list[Function]) -> list[str]:
    """Functions that are chosen by a mark rather than called: gradients, and other implementations of one interface."""
    module = context.module
    interfaces = {function.attrs.get("api_implements") for function in kept} - {None}
    names = [name for name, function in module.functions.items() if function.attrs.get("api_implements") in interfaces]
    for function in kept:
        names += [module.gradients.get(function.name, "")]
        names += [function.attrs.get(mark, "") for mark in ("forward_function_name", "backward_function_name")]
    if module.registered_gradients:
        nodes = [*module.graph, *(node for function in kept for node in function.body or ())]
        marks = [str(node.attrs.get(GRADIENT_OVERRIDE)) for node in nodes if overrides_gradient(node)]
        names += [module.registered_gradients.get(mark, "") for mark in marks]
    return [name for name in names if name in module.functions]


PASSES = [Pass(pruning)]
