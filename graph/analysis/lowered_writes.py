"""Writes and checks that run only because they come before an input of an If, Case or While that TensorFlow lowers.

Whether such an effect runs depends on which branches use which arguments, so passes must not change these functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..ir.control_deps import gating_inputs, is_lowered
from ..ir.function import Function, has_lasting_effects
from ..ir.graph import Graph
from ..ir.module import Module
from ..ir.node import BRANCHINGS, MERGES, WHILES, Node
from ..ir.topological import reachable


def spared_functions(module: Module) -> set[str]:
    """The functions whose bodies no pass may rewrite, since more than their values is observed."""
    graphs = module.graphs()
    nodes = [node for graph in graphs for node in incidental_effects(graph)]
    nodes += [node for graph in graphs for node in graph.find(*WHILES) if _carries_loose_effects(node)]
    names = [name for node in nodes for name in node.callees()]
    return module.differentiated() | {function.name for function in module.called(names)}


def incidental_effects(graph: Graph) -> dict[Node, set[Node]]:
    """The lowered nodes that come after such effects, each with those effects."""
    lowered = [node for node in graph.find(*BRANCHINGS, *WHILES) if is_lowered(node)]
    if not lowered:
        return {}
    effects = [
        *filter(has_lasting_effects, graph.find(*(op for op in graph.by_op if not graph.module.op_info(op).pure)))
    ]
    later = reachable((consumer for effect in effects for consumer in effect.consumers()), Node.consumers)
    if later.keys().isdisjoint(lowered):
        return {}
    bits = {node: 1 << place for place, node in enumerate(effects)}
    possible, certain = dict(bits), dict(bits)  # the effects that asking for a node may run, and is sure to
    for node in filter(later.__contains__, graph.order()):
        possible[node] = _union(possible, [node, *node.sources()])
        certain[node] = _union(certain, [node, *sure_sources(node)])
    uncertain = {node: found & ~certain[node] for node, found in possible.items()}
    always = graph.module.functions[graph.name].control_results.values() if graph.name else ()
    doubtful = _union(uncertain, (graph[name] for name in graph.preserved))
    doubtful &= ~_union(certain, (graph[name] for name in always))
    before = {node: uncertain.get(node, 0) & doubtful for node in lowered}
    return {node: {item for item in effects if bits[item] & found} for node, found in before.items() if found}


def loose_effects(function: Function) -> list[Node]:
    """The effects in the function's body that no control result depends on."""
    body = function.body
    if body is None:
        return []
    ordered = reachable((body[name] for name in function.control_results.values()), sure_sources)
    return [node for node in function.running() if has_lasting_effects(node) and node not in ordered]


def _carries_loose_effects(loop: Node) -> bool:
    """Whether a variable of this lowered While may run an effect only by reading another variable."""
    if not is_lowered(loop) or loop.pure:
        return False
    for function in loop.graph.module.called(loop.callees()):
        for effect in loose_effects(function):
            later = reachable([effect], Node.consumers)
            if 0 < sum(result in later for result in function.results) < len(function.results):
                return True
    return False


def sure_sources(node: Node) -> list[Node]:
    """The sources that run whenever the node is asked for, unless they are dead."""
    inputs = node.inputs if node.op in MERGES else gating_inputs(node)
    return [*(value.node for value in inputs), *node.controls]


def _union(sets: Mapping[Node, int], nodes: Iterable[Node]) -> int:
    bits = 0
    for node in nodes:
        bits |= sets.get(node, 0)
    return bits
