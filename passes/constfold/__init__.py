"""Constant folding, with the executor's own kernels."""

from ... import Context, Graph, Node, Pass
from ...analysis import MERGES
from ...graph.errors import listing
from .control_flow import fold_merge, fold_switch
from .evaluate import Unfoldable, WouldShow, evaluate, has_constant_inputs
from .install import install
from .shapes import SHAPE_OPS, fold_shape


def constfold(graph: Graph, context: Context) -> None:
    """Replace nodes by their values, where their inputs are constants."""
    _take_defaults(graph, context)
    for node in graph.order():
        if not node.inputs or not node.alive:
            continue
        if node.op in SHAPE_OPS:
            fold_shape(node)
        elif node.op == "Switch":
            fold_switch(node)
        elif node.op in MERGES:
            fold_merge(node)
        elif has_constant_inputs(node):
            _fold(node, context)


def obstacle(node: Node, context: Context) -> str | None:
    if not node.inputs or not node.outputs:
        return None
    if node.op in SHAPE_OPS and node.outputs[0].type.constant is None:
        return f"the shape of {node.inputs[0].name!r} is not fully known"
    try:
        return None if not has_constant_inputs(node) or evaluate(node, context.config) else "nothing reads it"
    except Unfoldable as reason:
        return str(reason)


def _fold(node: Node, context: Context) -> None:
    # An attempt can be costly, so one that failed is made again only when its inputs, or their readers, have changed.
    attempt = node.op, len(node.control_users), [(value, len(value.readers)) for value in node.inputs]
    if context.memo.get(node) == attempt:
        return
    try:
        install(node, evaluate(node, context.config), "fold")
    except WouldShow:
        pass
    except Unfoldable:
        context.memo[node] = attempt


def _take_defaults(graph: Graph, context: Context) -> None:
    """One that may be fed is marked so, which all are unless the feeds were named."""
    unfed = [node for node in graph.find("PlaceholderWithDefault") if not node.fed and not node.preserved]
    names = [node.name for node in unfed]
    for node in unfed:
        graph.morph(node, "Identity", node.inputs)
        # A feed by the old name must fail, since it would reach only the readers that were not folded.
        graph.update(node, name=graph.unique_name(f"{node.name}/default"))
        graph.journal.commit("take_default", node)
    if unfed and not graph.name:
        context.note(f"Not among the feeds, so fixed at their defaults: {listing(names)}.")


PASSES = [Pass(constfold, after=["pruning", "function"], obstacle=obstacle)]
