"""Dropping what no fetch needs."""

from .. import Effects, Function, Graph, Node, Pass
from ..analysis import has_branches, has_lasting_effects, reachable
from .common.dead_code import remove_dead_code


def pruning(graph: Graph) -> None:
    """Drop the nodes and functions that nothing preserved needs."""
    if graph.name:
        _release_control_results(graph.module.functions[graph.name], graph)
    remove_dead_code(graph)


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
        with body.rewrite("idle_control_results"):
            function.set_control_results(node for node in behind if not is_idle(node))


PASSES = [Pass(pruning)]
