"""Freezing: a variable that nothing kept writes becomes a constant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ... import Context, Graph, Module, Node, Pass
from ...analysis import CallGraph, reachable
from ...graph.errors import listing
from ...graph.metadata.collection_defs import keep_queue_runners
from ...graph.metadata.saver import VARIABLE_OPS
from ...graph.proto import wire
from ...tensors import Tensor
from ..pruning import pruning
from .flows import Flow, Flows
from .rewrite import make_constant
from .saver import Stored, flatten, leave_saver, saver_names, stored_values

# What a GraphDef holds besides its constants' values is allowed this much, in all and for each node.
SPARE_BYTES, NODE_BYTES = 64 * 2**20, 1024
LARGE_BYTES = 64 * 2**20
_TOO_LARGE = "would help take the graph past protobuf's 2 GB limit"


def freeze(graph: Graph, context: Context) -> None:
    """Make constants of the variables that nothing kept writes, with their values from the checkpoint."""
    if graph.name:
        return
    flows = _freeze(graph, context) if graph.has(*VARIABLE_OPS) else []
    _report(flows, context)


def obstacle(node: Node, context: Context) -> str | None:
    reason = context.memo.get("reasons", {}).get(node.name) if node.op in VARIABLE_OPS else None
    return reason and f"it {reason}"


def _freeze(graph: Graph, context: Context) -> list[Flow]:
    """Returns the flows of the variables that stay."""
    module, journal = graph.module, graph.journal
    if module.checkpoint:
        keep_queue_runners(module)
        pruning(graph, context)  # an initializer that never runs is no write, and cannot outlive its variable
    start, library, savers = journal.position, CallGraph(module), saver_names(module)
    kept = reachable(graph[name] for name in graph.preserved if name not in savers)
    with journal.group("freeze"):
        if module.checkpoint:
            flatten(module, kept)
        stored = stored_values(module, kept)
        flows = Flows(module, library, stored).all()
        _keep_within_limit(module, [flow for flow in flows if not flow.obstacle], stored, kept)
        if ready := [flow for flow in flows if not flow.obstacle]:
            leave_saver(module, {variable: stored[variable] for flow in ready for variable in flow.variables})
            pruning(graph, context)
            make_constant(ready, stored)
        else:
            journal.rollback(start)
    return [flow for flow in flows if flow.obstacle]


def _keep_within_limit(module: Module, flows: list[Flow], stored: dict[Node, Stored], kept: Collection[Node]) -> None:
    """If not all fit, the large ones stay: TensorFlow needs many times a constant's size to load it. Then the rest."""
    graphs = module.graphs()
    constants = (node.attrs.tensor("value") for graph in graphs for node in graph.find("Const")) if flows else ()
    room = wire.MESSAGE_LIMIT - SPARE_BYTES - NODE_BYTES * sum(map(len, graphs)) - sum(map(_bytes, constants))
    sizes = [sum(_bytes(stored[node].tensor) for node in flow.variables if node in kept) for flow in flows]
    too_many = sum(sizes) > room
    for size, flow in sorted(zip(sizes, flows, strict=True), key=lambda pair: pair[0]):
        room -= size
        if size and (room < 0 or (too_many and size > LARGE_BYTES)):
            flow.obstacle = _TOO_LARGE


def _bytes(tensor: Tensor | None) -> int:
    if tensor is None or (tensor.size > NODE_BYTES and tensor.compact):
        return 0
    return tensor.nbytes


def _report(flows: list[Flow], context: Context) -> None:
    """A later round may freeze what an earlier one could not, so each run takes back what the last one said."""
    said: list[str] = context.memo.get("notes", [])
    context.notes[:] = [note for note in context.notes if note not in said]
    reasons: dict[str, str] = {}
    names: defaultdict[str, list[str]] = defaultdict(list)
    for flow in flows:
        for variable in flow.variables:
            if flow.obstacle and variable.alive:
                reason = flow.obstacle + (" (or is tied to such a variable)" if len(flow.variables) > 1 else "")
                reasons[variable.name] = reason
                names[reason].append(variable.name)
    notes = [f"Not frozen, since {'each' if len(n) > 1 else 'it'} {why}: {listing(n)}." for why, n in names.items()]
    graph = context.module.graph
    if tables := [node.name for op in graph.by_op if "HashTable" in op for node in graph.find(op)]:
        notes.append(f"Not frozen, since a table has no constant form: {listing(tables)}.")
    context.memo.update(notes=notes, reasons=reasons)
    for note in notes:
        context.note(note)


PASSES = [Pass(freeze, after=["pruning"], before=["function", "constfold"], default=False, obstacle=obstacle)]
