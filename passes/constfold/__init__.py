"""Constant folding, with the executor's own kernels."""

from ... import Config, Context, Graph, Node, Pass
from ...analysis import (
    MERGES,
    Barriers,
    Ordering,
    SensitiveReader,
    Unfoldable,
    evaluate,
    has_constant_inputs,
    listing,
    random_shapes,
)
from ...tensors import ArrayTensor, Tensor
from ..common.operands import QUANTIZERS
from .control_flow import fold_merge, fold_switch
from .install import install

SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank", "BroadcastGradientArgs"})


def constfold(graph: Graph, context: Context) -> None:
    """Replace nodes by their values, where their inputs are constants."""
    _take_defaults(graph, context)
    barriers, ordering, delaying = Barriers(graph), Ordering(graph), random_shapes(graph)
    for node in graph.order():
        if not node.inputs or not node.alive:
            continue
        if node.op in SHAPE_OPS:
            _fold_shape(node, barriers, None if node in delaying else ordering)
        elif node.op == "Switch":
            with graph.rewrite("constant_switch", node):
                fold_switch(node)
        elif node.op in MERGES:
            with graph.rewrite("constant_merge", node):
                fold_merge(node)
        elif has_constant_inputs(node):
            _fold(node, context)


def obstacle(node: Node, context: Context) -> str | None:
    if not node.inputs or not node.outputs:
        return None
    if node.op in SHAPE_OPS and node.outputs[0].type.constant is None:
        return f"the shape of {node.inputs[0].name!r} is not fully known"
    try:
        return None if not has_constant_inputs(node) or _evaluate(node, context.config) else "nothing reads it"
    except Unfoldable as reason:
        return str(reason)


def _evaluate(node: Node, config: Config) -> list[Tensor]:
    if node.op in ("Fill", "ZerosLike", "OnesLike") and config.experimental_disable_compressed_tensor_optimization:
        raise Unfoldable("the configuration keeps Fill, ZerosLike and OnesLike")
    if node.op in QUANTIZERS and config.experimental_disable_folding_quantization_emulation:
        raise Unfoldable("the configuration keeps quantization emulation")
    if not node.graph.restraints.may_fold(node):
        raise Unfoldable("another runtime needs it, as converters do the fake quantization of weights")
    return evaluate(node)


def _fold_shape(node: Node, barriers: Barriers, ordering: Ordering | None) -> None:
    """Without `ordering`, the constant gets a control edge from every input."""
    if node.fed or (len(node.outputs) > 1 and node.preserved):
        return
    values = [output.type.constant for output in node.outputs]
    if any(value is not None for value in values):
        # A control edge from real work would pass for an order that the model asks for.
        ignored = [v for v in node.inputs if ordering and ordering.follows_work(v.node) and not barriers.of_value(v)]
        install(node, [None if value is None else ArrayTensor(value) for value in values], "known_shape", ignored)


def _fold(node: Node, context: Context) -> None:
    # An attempt can be costly, so one that failed is made again only when its inputs, or their readers, have changed.
    attempt = node.op, len(node.control_users), [(value, len(value.readers)) for value in node.inputs]
    if context.memo.get(node) == attempt:
        return
    try:
        install(node, _evaluate(node, context.config), "fold")
    except SensitiveReader:
        pass
    except Unfoldable:
        context.memo[node] = attempt


def _take_defaults(graph: Graph, context: Context) -> None:
    """Make an Identity of each PlaceholderWithDefault that is not fed. All count as fed unless the feeds were named."""
    unfed = [node for node in graph.find("PlaceholderWithDefault") if not node.fed and not node.preserved]
    names = [node.name for node in unfed]
    for node in unfed:
        with graph.rewrite("take_default", node):
            # A feed by the old name must fail, since it would reach only the readers that were not folded.
            graph.update(node, op="Identity", name=graph.unique_name(f"{node.name}/default"))
    if unfed and not graph.name:
        context.note(f"Not among the feeds, so fixed at their defaults: {listing(names)}.")


PASSES = [Pass(constfold, after=["pruning", "function"], obstacle=obstacle)]
