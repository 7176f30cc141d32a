"""Keeping control inputs off a Concat that Grappler would break. Any pass may put them there, so this comes last.

When Grappler merges adjacent constant operands, it counts the control inputs as operands, and the run fails.
"""

from __future__ import annotations

from itertools import pairwise

from ...graph import Module, Node, Value

MAX_FOLLOWED = 256  # nodes; Grappler is taken not to fold more into one operand


def guard_concats(module: Module) -> None:
    """Have each such Concat wait by way of its axis."""
    for node in [node for graph in module.graphs() for node in graph.find("Concat", "ConcatV2")]:
        position = 0 if node.op == "Concat" else len(node.inputs) - 1
        parts = [value for at, value in enumerate(node.inputs) if at != position] if node.controls else []
        if len(parts) > 2 and any(a and b for a, b in pairwise(map(_may_fold, parts))):
            with node.graph.rewrite("wait_by_axis", node):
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
