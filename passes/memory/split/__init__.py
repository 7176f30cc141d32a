"""Splitting: regions of a graph run on slices of their inputs, one slice after another."""

from __future__ import annotations

from collections.abc import Iterable

from .... import Node
from ....analysis import MemoryProfile, writes_in_place
from .dataflow import Dataflow
from .plan import Split, plan
from .spans import Spans
from .writer import Writer

_OPS = ("Slice", "ConcatV2")


def split(profile: MemoryProfile, limit: int) -> dict[Node, list[Node]]:
    """Bring the peak under `limit`, or as near as can be. Returns the copies of each node that it split."""
    if writes_in_place(profile.graph) or not all(map(profile.graph.restraints.has_op, _OPS)):
        return {}
    flow = Dataflow(profile)
    return carry_out(flow, plan(flow, limit - profile.held_bytes))


def carry_out(flow: Dataflow, splits: Iterable[Split]) -> dict[Node, list[Node]]:
    writer, copies = Writer(flow), dict[Node, list[Node]]()
    planned = [(region, Spans(region, flow.lengths, count)) for region, count in splits]
    if planned:
        with flow.graph.rewrite("shape") as step:
            step.reason = "so that no tensor is needed whole for its shape"
            writer.detach_shapes()
    for region, spans in planned:
        if not all(value.node.alive for value in region.maps):  # its only readers have borrowed it
            continue
        largest = max(region.maps, key=flow.held)
        with flow.graph.rewrite("split", largest.node) as step:
            step.reason = (
                f"so that the {flow.held(largest):,} bytes of {largest.name!r} are made in {spans.count} slices "
                f"along its axis {region.maps[largest].axis}"
            )
            for node, made in writer.write(region, spans).items():
                copies.setdefault(node, []).extend(made)
    return {node: [copy for copy in made if copy.alive] for node, made in copies.items()}
