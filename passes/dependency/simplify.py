"""The dependency optimizer's local rules."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from ... import Graph, Node
from ...analysis import (
    BRANCHINGS,
    MERGES,
    NEXT_ITERATIONS,
    Barriers,
    control_pivot,
    gating_inputs,
    is_lowered,
    needs_pivot,
    overrides_gradient,
    reads_from,
)
from ..common.operands import VARIABLE_READS

RELAYS = frozenset({"NoOp", "Identity", "IdentityN"})
_SNAPSHOT_SOURCES = frozenset({"VarHandleOp", "ReadVariableOp", "_Recv", "_HostRecv", "Recv"})
# Control flow and checks declare effects, and so are never converted. Nor are these, whatever a plugin says.
_NEVER_CONVERTED = ("_TPUCompile", "_TPUExecute", "TPUCompile", "TPUExecute", "_ParallelConcatUpdate", "Submodel")


def simplify(graph: Graph, nodes: Iterable[Node]) -> None:
    """Apply the rules to these nodes, and to any that this affects."""
    barriers = Barriers(graph)
    nodes = [node for node in nodes if node.alive]
    for node in nodes:
        if node.controls:
            _drop_duplicates(node)
    # Relays of one input go sources first, and the others consumers first, so that no edge is moved over and over.
    narrow = [node for node in nodes if node.op in RELAYS and len(node.inputs) + len(node.controls) <= 1]
    pending = [
        *(node for node in nodes if node.op in RELAYS or not node.is_read or node.control_users),
        *reversed(narrow),
    ]
    while pending:
        node = pending.pop()
        if node.alive:
            pending += _visit(node, barriers)


def why_it_stays(node: Node) -> str | None:
    if node.op not in RELAYS:
        return None
    consumers = node.consumers()
    if node.inputs and (reason := _why_identity_stays(node, consumers)):
        return reason
    if not _pays(node, consumers):
        return "bypassing it would add more edges than it removes"
    return "bypassing it would add edges between devices" if _adds_transfers(node, consumers) else None


def _visit(node: Node, barriers: Barriers) -> list[Node]:
    """Apply a rule, if one fits. Returns the nodes to look at again."""
    graph = node.graph
    if node.op == "Const" and not node.controls and node.control_users:
        control_users = list(node.control_users)
        with graph.rewrite("constant_is_ready", node):
            graph.move_controls(node, ())
        return [*control_users, node]
    if not node.is_read and _is_convertible(node):
        sources = node.sources()
        if not node.control_users:
            with graph.rewrite("unused", node):
                graph.remove(node)
            return sources
        if node.op != "NoOp":
            with graph.rewrite("unread_becomes_noop", node):
                inputs = gating_inputs(node) if node.op in BRANCHINGS else node.inputs
                pivots = [control_pivot(value, other_than=node) for value in inputs]
                graph.update(node, op="NoOp", inputs=())
                for pivot in pivots:
                    graph.add_control(node, pivot)
            return [*sources, node]
    if node.op in RELAYS:
        consumers = node.consumers()
        if consumers and _can_bypass(node, consumers, barriers):
            sources = node.sources()
            with graph.rewrite("bypass", node) as step:
                step.replacement = node.inputs[0] if node.inputs else None
                _bypass(node, consumers)
            return [*sources, *consumers]
    return []


def _drop_duplicates(node: Node) -> None:
    graph = node.graph
    if repeated := [source for source, count in node.controls.items() if count > 1 or reads_from(node, source)]:
        with graph.rewrite("duplicate_control", node):
            for source in repeated:
                graph.remove_control(node, source)
                graph.add_control(node, source)  # once, and only if no data edge implies it


def _is_convertible(node: Node) -> bool:
    if not (node.pure or node.op in VARIABLE_READS) or node.preserved or node.op.startswith(_NEVER_CONVERTED):
        return False
    return (
        node.op != "Identity" or not node.control_users or _why_identity_stays(node, list(node.control_users)) is None
    )


def _can_bypass(node: Node, consumers: list[Node], barriers: Barriers) -> bool:
    if not _pays(node, consumers) or _adds_transfers(node, consumers):
        return False
    if node.inputs and _why_identity_stays(node, consumers):
        return False
    # A reader of one output of an IdentityN no longer depends on the other inputs, so they must make no difference.
    return len(node.inputs) < 2 or len({barriers.of_value(value) for value in node.inputs}) == 1


def _why_identity_stays(node: Node, consumers: list[Node]) -> str | None:
    if node.preserved:
        return "it is preserved"
    if node.is_read and overrides_gradient(node):
        return "it has a custom gradient"
    for value in node.inputs:
        if value.node.op in _SNAPSHOT_SOURCES or value.node.op in NEXT_ITERATIONS or value.is_reference:
            return f"it takes a snapshot of {value.name!r}"
        if node.control_users and needs_pivot(value):
            return f"it is how other nodes wait for {value.name!r}"
    if len(node.inputs) + len(node.controls) > 1 and any(c.op in MERGES or c.op == "_Retval" for c in consumers):
        return "its consumer cannot take over its control inputs"
    if node.controls and any(_may_not_need(consumer, node) for consumer in consumers):
        return "its consumer may not need it, and would always wait for its control inputs"
    return None


def _may_not_need(consumer: Node, node: Node) -> bool:
    if not is_lowered(consumer) or node in consumer.controls:
        return False
    return all(value.node is not node for value in gating_inputs(consumer))


def _pays(node: Node, consumers: list[Node]) -> bool:
    """Whether bypassing the node would leave no more edges than before."""
    data, controls, outs = len(node.inputs), len(node.controls), len(consumers)
    ins = data + controls
    if data < 2:
        return ins * outs <= ins + outs
    reads = sum(sum(value.readers.values()) for value in node.outputs)
    return data + outs * controls + reads + ins * len(node.control_users) <= ins + outs


def _adds_transfers(node: Node, consumers: list[Node]) -> bool:
    sources, here = node.sources(), node.device
    crossing_in = sum(source.device != here for source in sources)
    crossing_out = sum(consumer.device != here for consumer in consumers)
    if not crossing_in and not crossing_out:
        return False
    if (len(sources) == 1 and crossing_in and len(consumers) > 1) or (
        len(consumers) == 1 and crossing_out and len(sources) > 1
    ):
        return True
    after = sum(source.device != consumer.device for source in sources for consumer in consumers)
    return after > crossing_in + crossing_out or bool(node.inputs and crossing_in and crossing_out and after)


def _bypass(node: Node, consumers: list[Node]) -> None:
    graph, inputs = node.graph, node.inputs
    for old, new in zip(node.outputs, inputs, strict=True):
        graph.replace_uses(old, new)
    graph.move_controls(node, [value.node for value in inputs])
    producers = dict.fromkeys(value.node for value in inputs).keys()
    for consumer in consumers:
        for source in node.controls:
            graph.add_control(consumer, source)
        shared = consumer.controls.keys() & producers  # it walks the smaller of the two
        for source in sorted(shared, key=attrgetter("serial")):
            if reads_from(consumer, source):
                graph.remove_control(consumer, source)
    if not node.preserved:
        graph.remove(node)
