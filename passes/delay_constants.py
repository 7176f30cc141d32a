"""Keeping TensorFlow's own optimizer from making an extra tensor long before it is needed.

When a session starts, Grappler rewrites `(x * y) * c` as `x * (y * c)`, and sums likewise, whichever of `x` and `y` is
ready first. If `y` is an activation and `x` a gradient, `y * c` then runs in the forward pass and stays live until the
backward pass. Any rewrite that exposes the pattern, or changes its names, can so raise the peak. A control edge from
the inner product to the constant rules that out.
"""

from __future__ import annotations

from .. import Graph, Node, Pass, Value
from ..analysis import is_work

MIN_LEAD = 16  # levels of the graph; a tensor that is made less early than this is not live for long
MAX_COPIED = 4096  # bytes of a shared constant
_FAMILIES = (("Mul", "Div", "RealDiv"), ("Add", "AddV2", "Sub"))


def delay_constants(graph: Graph) -> None:
    """Keep TensorFlow from applying a gradient's constant factor to an activation, in the forward pass."""
    candidates = [
        (node, position, family)
        for family in _FAMILIES
        for node in graph.find(*family)
        for position, value in enumerate(node.inputs)
        if value.tensor and _is_regrouped(node.inputs[1 - position], family)
    ]
    depths = _depths(graph) if candidates else {}
    for node, position, family in candidates:
        constant, inner = node.inputs[position], node.inputs[1 - position]
        if inner.node not in constant.node.controls and _has_early_operand(inner, family, depths):
            with graph.rewrite("delay_constant", node):
                if constant.read_once:
                    graph.add_control(constant.node, inner)
                elif constant.tensor and constant.tensor.nbytes <= MAX_COPIED:
                    copy = graph.copy(constant.node, controls=[*constant.node.controls, inner])
                    graph.set_input(node, position, copy.outputs[0])
                    graph.remove_unused([constant.node])


def _is_regrouped(value: Value, family: tuple[str, ...]) -> bool:
    """Whether Grappler would push a constant into this value's node, and find no other there to join it with."""
    return value.op in family and len(value.readers) == 1 and not any(operand.tensor for operand in value.inputs)


def _has_early_operand(inner: Value, family: tuple[str, ...], depths: dict[Node, int]) -> bool:
    """Whether an operand is ready long before, and stays live for another reader, so that its buffer is not reused."""
    pending = {inner: None}
    while pending:
        node = pending.popitem()[0].node
        for operand in node.inputs:
            late = [reader for reader in operand.readers if depths[reader] - depths[operand.node] >= MIN_LEAD]
            if node in late and len(late) > 1 and is_work(node):
                return True
            if _is_regrouped(operand, family):
                pending[operand] = None
    return False


def _depths(graph: Graph) -> dict[Node, int]:
    """The length of the longest path to each node."""
    depths: dict[Node, int] = {}
    for node in graph.order():
        depths[node] = 1 + max([depths.get(source, 0) for source in node.sources()], default=0)
    return depths


PASSES = [Pass(delay_constants, final=True)]
