"""Freezing: a variable that nothing kept writes becomes a constant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ... import Context, Module, Node, Pass, metadata
from ...analysis import listing
from ...metadata import MESSAGE_LIMIT, VARIABLE_OPS, Stored
from ...tensors import Tensor
from ..common.dead_code import remove_dead_code, remove_dead_nodes
from ..common.savers import inline_saver
from . import captures
from .flows import Flow, Flows
from .rewrite import make_constant

CONSTANT_BYTES = 2**18  # in a SavedModel; the other weights go back into its checkpoint as it is written
# What a GraphDef holds besides its constants' values is allowed this much, in all and for each node.
SPARE_BYTES, NODE_BYTES = 64 * 2**20, 1024
LARGE_BYTES = 64 * 2**20
_TOO_LARGE = "would help take the graph past protobuf's 2 GB limit"


def freeze(module: Module, context: Context) -> None:
    """Make constants of the variables that nothing kept writes, with their values from the checkpoint."""
    limit = context.size_option("constant_bytes", CONSTANT_BYTES)
    is_first = not context.memo.get("has_run")
    context.memo["has_run"] = True
    if is_first and (module.checkpoint or module.object_graph):
        with module.graph.rewrite("freeze"):
            metadata.limit_constants(module, limit)
            metadata.narrow_objects(module, methods=True, variables=False)
    _report(_freeze(module) if module.graph.has(*VARIABLE_OPS) or (is_first and module.object_graph) else [], context)


def obstacle(node: Node, context: Context) -> str | None:
    reason = context.memo.get("reasons", {}).get(node.name) if node.op in VARIABLE_OPS else None
    return reason and f"it {reason}"


def _freeze(module: Module) -> list[Flow]:
    """Returns the flows of the variables that stay."""
    graph = module.graph
    if module.checkpoint:
        remove_dead_nodes(graph)
        if (staying := _freeze_all_stored(module)) is not None:
            return staying
    if module.checkpoint or module.object_graph:
        remove_dead_code(graph)  # an initializer that never runs is no write, and cannot outlive its variable
    with graph.rewrite("freeze") as step:
        if module.checkpoint:
            inline_saver(module)
        stored = metadata.stored_variables(module)
        found, flows = _follow(module, stored)
        if not _replace(module, found, flows, stored):
            step.undo()
        metadata.make_untrainable(module, [v for flow in flows if flow.obstacle == _TOO_LARGE for v in flow.variables])
    return [flow for flow in flows if flow.obstacle]


def _freeze_all_stored(module: Module) -> list[Flow] | None:
    """The usual case, in which no saver is left, so that it need not be taken apart. Otherwise it changes nothing."""
    if not (stored := metadata.stored_by_call(module)):
        return None
    with module.graph.rewrite("freeze") as step:
        metadata.stop_saving(module)
        remove_dead_code(module.graph)
        found, flows = _follow(module, stored)
        staying = [flow for flow in flows if flow.obstacle]
        if any(variable in stored for flow in staying for variable in flow.variables):
            step.undo()
            return None
        _replace(module, found, flows, stored)
    return staying


def _follow(module: Module, stored: dict[Node, Stored]) -> tuple[Flows, list[Flow]]:
    """The flow of every variable, once the methods are gone that alone write one."""
    found = Flows(module, stored)
    if writers := found.writers(metadata.methods(module)):
        metadata.remove_traces(module, writers)
        remove_dead_code(module.graph)
        found = Flows(module, stored)
    flows = found.all()
    _keep_within_limit(module, found, [flow for flow in flows if not flow.obstacle], stored)
    return found, flows


def _replace(module: Module, found: Flows, flows: list[Flow], stored: Mapping[Node, Stored]) -> bool:
    """Put in the constants of the flows without an obstacle, and those that Python captured. Says if there are any."""
    ready = [flow for flow in flows if not flow.obstacle]
    values = {variable: stored[variable].tensor for flow in ready for variable in flow.variables}
    bindings = captures.find_bindings(module, found, ready, values)
    if ready or bindings:
        captures.release(module, bindings, found)
        metadata.remove_variables(module, values.keys())
        remove_dead_code(module.graph)
        make_constant(ready, stored)
        captures.bind(module, bindings, found)
    return bool(ready or bindings)


def _keep_within_limit(module: Module, found: Flows, flows: list[Flow], stored: Mapping[Node, Stored]) -> None:
    """If not all fit, the large ones stay: TensorFlow needs many times a constant's size to load it. Then the rest."""
    if not flows:
        return
    graphs, used = module.graphs(), set(metadata.outside_saver(module))
    used.update(c.node for trace in found.traces.values() for c in trace.captures if c.node)
    constants = (node.outputs[0].tensor for graph in graphs for node in graph.find("Const"))
    room = MESSAGE_LIMIT - SPARE_BYTES - NODE_BYTES * sum(map(len, graphs)) - sum(map(_bytes, constants))
    sizes = [sum(_bytes(stored[node].tensor) for node in flow.variables if node in used) for flow in flows]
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
    """A later round may freeze what an earlier one could not, so each run replaces the last one's notes."""
    reasons: dict[str, str] = {}
    names: defaultdict[str, list[str]] = defaultdict(list)
    for flow in flows:
        for variable in flow.variables:
            if flow.obstacle and variable.alive:
                reason = flow.obstacle + (" (or is tied to such a variable)" if len(flow.variables) > 1 else "")
                reasons[variable.name] = reason
                names[reason].append(variable.name)
    for why in dict.fromkeys([*context.memo.get("reasons", {}).values(), *names]):
        subject = "each" if len(names[why]) > 1 else "it"
        context.note(f"Not frozen, since {subject} {why}: {listing(names[why])}." if names[why] else None, key=why)
    context.memo["reasons"] = reasons
    tables = [node.name for node in context.module.graph if "HashTable" in node.op]
    context.note(
        f"Not frozen, since a table has no constant form: {listing(tables)}." if tables else None, key="tables"
    )


PASSES = [
    Pass(freeze, scope="module", after=["pruning"], before=["function", "constfold"], default=False, obstacle=obstacle)
]
