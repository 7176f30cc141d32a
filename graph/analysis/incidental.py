"""Writes that run only because they come before an input of an If, Case or While that TensorFlow lowers.

Which outputs such a write runs for hangs on every branch and on every use of an argument, so those must stay.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..function import has_lasting_effects
from ..graph import Graph
from ..module import Module
from ..node import BRANCHINGS, MERGES, WHILES, Node
from ..op import Effects
from ..order import reachable
from ..waits import gating_inputs, is_lowered


def spared_functions(module: Module) -> set[str]:
    """Those whose bodies no pass may rewrite, since more than their values is observed."""
    names = [name for graph in module.graphs() for node in incidental_writes(graph) for name in node.callees()]
    return module.differentiated() | {function.name for function in module.called(names)}


def incidental_writes(graph: Graph) -> dict[Node, set[Node]]:
    """The lowered nodes that come after such writes, each with those writes."""
    lowered = [node for node in graph.find(*BRANCHINGS, *WHILES) if is_lowered(node)]
    if not lowered:
        return {}
    writes = [*filter(writes_state, graph.find(*(op for op in graph.by_op if not graph.module.row(op).pure)))]
    later = reachable((consumer for write in writes for consumer in write.consumers()), Node.consumers)
    if later.keys().isdisjoint(lowered):
        return {}
    bits = {node: 1 << place for place, node in enumerate(writes)}
    possible, certain = dict(bits), dict(bits)  # the writes that asking for a node may run, and is sure to
    for node in filter(later.__contains__, graph.order()):
        possible[node] = _union(possible, [node, *node.sources()])
        certain[node] = _union(certain, [node, *sure_sources(node)])
    uncertain = {node: found & ~certain[node] for node, found in possible.items()}
    always = graph.module.functions[graph.name].control_results.values() if graph.name else ()
    doubtful = _union(uncertain, (graph[name] for name in graph.preserved))
    doubtful &= ~_union(certain, (graph[name] for name in always))
    before = {node: uncertain.get(node, 0) & doubtful for node in lowered}
    return {node: {write for write in writes if bits[write] & found} for node, found in before.items() if found}


def writes_state(node: Node) -> bool:
    return has_lasting_effects(node) and bool(node.effects & (Effects.WRITES | Effects.UNKNOWN))


def sure_sources(node: Node) -> list[Node]:
    """Those that run whenever it is asked for, unless they are dead."""
    inputs = node.inputs if node.op in MERGES else gating_inputs(node)
    return [*(value.node for value in inputs), *node.controls]


def _union(sets: Mapping[Node, int], nodes: Iterable[Node]) -> int:
    bits = 0
    for node in nodes:
        bits |= sets.get(node, 0)
    return bits
