"""Computing only what is used: a slice, a stride or a gather moves upstream, and the work before it shrinks."""

from __future__ import annotations

import heapq
from collections import Counter

from ... import Graph, Node, Pass, Value, apply_rules
from ...analysis import writes_in_place
from .merging import merge_slices
from .readers import candidates, demands
from .region import Region, Sweep

MAX_SWEEPS = 8  # each cuts one more axis of a value


def slicing(graph: Graph) -> None:
    """Compute only the part of a value that its slices, strides and gathers read."""
    if any(node.inputs[0].op == "Slice" for node in graph.find("Slice")):
        apply_rules(graph, [merge_slices])
    for _ in range(MAX_SWEEPS):
        values = candidates(graph)
        if not values or writes_in_place(graph) or not _sweep(graph, values):
            return


def _sweep(graph: Graph, values: list[Value]) -> bool:
    """Go from the outputs to the inputs, so that slices which arrive at one value move on together."""
    place = {node: index for index, node in enumerate(graph.order())}
    sweep, changed = Sweep(place, graph.restraints.spared(), Counter[Node]()), False
    queued = set(values)
    queue = sorted((-place[value.node], value.index, value) for value in queued)
    while queue:
        *_, value = heapq.heappop(queue)
        for readers, demand in demands(value) if value.node.alive else ():
            edge = Region(sweep, value, demand).narrow(readers)
            if edge is not None:
                changed = True
                for source in edge:
                    if source not in queued and source.node in place:
                        queued.add(source)
                        heapq.heappush(queue, (-place[source.node], source.index, source))
                break
    return changed


PASSES = [Pass(slicing, after=["shape", "arithmetic", "fold_weights", "common_subgraph_elimination"])]
