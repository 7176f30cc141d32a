"""Valid spellings that TensorFlow's own optimizer breaks. Any pass may bring one about, so they are mended last."""

from __future__ import annotations

from itertools import pairwise

from ...graph import Graph, Module, Node, Value
from ...graph.ir.buffers import is_volatile
from ...graph.ir.node import DO_NOT_REMOVE
from ...graph.ir.shape_inference.rounding import rearranges

MAX_FOLLOWED = 256  # nodes; Grappler is taken not to fold more into one operand
_INVOLUTIONS = ("Neg", "LogicalNot", "Invert", "Conj", "Reciprocal")


def guard_against_grappler(module: Module) -> None:
    for graph in module.graphs():
        _guard_concats(graph)
        _guard_involutions(graph)


def _guard_involutions(graph: Graph) -> None:
    """Grappler cancels `-(-x)`, and loses its control inputs and its copy of a variable. A marked Identity stops it."""
    for node in graph.find(*_INVOLUTIONS):
        [value] = node.inputs
        while rearranges(value) and DO_NOT_REMOVE not in value.node.attrs.stored:
            value = value.inputs[0]
        if value.op == node.op and (node.controls or value.node.controls or is_volatile(value.inputs[0])):
            with graph.rewrite("keep_involutions", node):
                name, attrs = f"{node.name}/input", {DO_NOT_REMOVE: True}
                between = graph.add("Identity", node.inputs, name=name, attrs=attrs, device=node.device)
                graph.set_input(node, 0, between.outputs[0])


def _guard_concats(graph: Graph) -> None:
    """Where Grappler merges adjacent constant operands, it counts control inputs as operands. So the axis waits."""
    for node in graph.find("Concat", "ConcatV2"):
        position = 0 if node.op == "Concat" else len(node.inputs) - 1
        parts = [value for at, value in enumerate(node.inputs) if at != position] if node.controls else []
        if len(parts) > 2 and any(a and b for a, b in pairwise(map(_may_fold, parts))):
            with graph.rewrite("wait_by_axis", node):
                _wait_by_input(node, position)


def _may_fold(value: Value) -> bool:
    """Whether it needs only constants and shapes, of which TensorFlow may know more by the time that it runs."""
    pending, seen = [value.node], {value.node}
    for node in pending:
        if not node.pure or len(pending) > MAX_FOLLOWED:
            return False
        for source in () if node.info.shape_only else node.inputs:
            if source.node not in seen:
                seen.add(source.node)
                pending.append(source.node)
    return True


def _wait_by_input(node: Node, position: int) -> None:
    """An Identity takes no memory, so a budget that was met still is."""
    graph, axis, controls = node.graph, node.inputs[position], list(node.controls)
    waiting = graph.add("Identity", [axis], name=f"{node.name}/axis", device=node.device, controls=controls)
    graph.set_input(node, position, waiting.outputs[0])
    for source in controls:
        graph.remove_control(node, source)
