"""Nodes whose gradient does not follow from the value that they compute. A rewrite must leave them in place."""

from __future__ import annotations

from collections.abc import Collection

from ..tensors import dtypes
from .node import Node, Value
from .topological import reachable

GRADIENT_STOPS = ("StopGradient", "PreventGradient")
GRADIENT_OVERRIDE = "_gradient_op_type"  # set by tf.custom_gradient and gradient_override_map
_ORDINARY_CALL = "PartitionedCall"  # tf.function names a call's ordinary gradient with this prefix
MAX_MATCHED = 64  # nodes that one rewrite is taken to look at


def carries_gradient(value: Value) -> bool:
    dtype = value.dtype
    return dtype is None or dtype.kind == "c" or dtypes.is_float(dtype) or dtypes.is_handle(dtype)


def overrides_gradient(node: Node) -> bool:
    """Whether the model gives the node a gradient function of its own, and gradients are to be kept."""
    module = node.graph.module
    if GRADIENT_OVERRIDE in node.attrs.stored:
        is_ordinary = node.info.may_call and str(node.attrs[GRADIENT_OVERRIDE]).startswith(_ORDINARY_CALL)
        if not is_ordinary:
            return module.keeps_gradients and any(map(carries_gradient, node.outputs))
    return bool(module.gradients) and module.keeps_gradients and any(n in module.gradients for n in node.callees())


def alters_gradient(node: Node) -> bool:
    """Whether the node stops or overrides the gradient, and gradients are to be kept."""
    if node.op in GRADIENT_STOPS and GRADIENT_OVERRIDE not in node.attrs.stored:
        return node.graph.module.keeps_gradients and carries_gradient(node.outputs[0])
    return overrides_gradient(node)


def applies_custom_gradient(node: Node) -> bool:
    """Whether the node, or one in a function that it runs, overrides the gradient."""
    if overrides_gradient(node):
        return True
    names = node.callees()
    return bool(names) and any(overrides_gradient(n) for f in node.graph.module.called(names) for n in f.body or ())


def bypasses_gradient(node: Node, reads: Collection[Value]) -> bool:
    """Whether computing `node` afresh from `reads` would leave out a node that alters the gradient on its way there."""
    if not node.graph.module.keeps_gradients:
        return False
    matched, seen = [node], {node}
    for step in matched:
        for value in step.inputs if len(matched) < MAX_MATCHED else ():
            if value.node not in seen and not value.fed and value not in reads:
                seen.add(value.node)
                matched.append(value.node)
    altering = [step for step in matched if alters_gradient(step)]
    if not altering or altering[0] is node:
        return bool(altering)

    def sources(step: Node) -> list[Node]:
        return [v.node for v in step.inputs if v.node in seen and v not in reads and carries_gradient(v)]

    on_the_way = reachable([node], sources) if any(map(carries_gradient, node.outputs)) else ()
    behind = reachable([step for step in altering if step in on_the_way], sources)
    return any(v in reads and v.op != "Const" and carries_gradient(v) for step in behind for v in step.inputs)
