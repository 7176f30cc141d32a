"""Keeping TensorFlow's own optimizer from making an extra tensor long before it is needed.

When a session starts, Grappler rewrites `(x * y) * c` as `x * (y * c)`, and sums likewise, whichever of `x` and `y` is
ready first. If `y` is an activation and `x` a gradient, `y * c` then runs in the forward pass and stays live until the
backward pass. Any rewrite that exposes the pattern, or changes its names, can so raise the peak. A control edge from
the inner product to the constant rules that out.
"""

from __future__ import annotations

from ... import Graph, Node, Value
from ...analysis import is_work
from ..common.regrouping import REGROUPED, takes_constant

MIN_LEAD = 16  # levels of the graph; a tensor that is made less early than this is not live for long
MAX_COPIED = 4096  # bytes of a shared constant


def delay_constants(graph: Graph) -> None:
    """Keep TensorFlow from applying a gradient's constant factor to an activation, in the forward pass."""
    candidates = [
        (node, position)
        for node in graph.find(*REGROUPED)
        for position, value in enumerate(node.inputs)
        if value.tensor and takes_constant(node.inputs[1 - position], node)
    ]
    depths = _depths(graph) if candidates else {}
    for node, position in candidates:
        constant, inner = node.inputs[position], node.inputs[1 - position]
        if inner.node not in constant.node.controls and is_work(inner.node) and _has_early_operand(inner, depths):
            with graph.rewrite("delay_constant", node):
                if constant.read_once:
                    graph.add_control(constant.node, inner)
                elif constant.tensor and constant.tensor.nbytes <= MAX_COPIED:
                    copy = graph.copy(constant.node, controls=[*constant.node.controls, inner])
                    graph.set_input(node, position, copy.outputs[0])
                    graph.remove_unused([constant.node])


def _has_early_operand(inner: Value, depths: dict[Node, int]) -> bool:
    """Whether an operand is ready long before, and stays live for another reader, so that its buffer is not reused."""
    pending = {inner: None}
    while pending:
        node = pending.popitem()[0].node
        for operand in node.inputs:
            late = [reader for reader in operand.readers if depths[reader] - depths[operand.node] >= MIN_LEAD]
            if node in late and len(late) > 1:
                return True
            if takes_constant(operand, node):
                pending[operand] = None
    return False


def _depths(graph: Graph) -> dict[Node, int]:
    """The length of the longest path to each node."""
    depths: dict[Node, int] = {}
    for node in graph.order():
        depths[node] = 1 + max([depths.get(source, 0) for source in node.sources()], default=0)
    return depths
