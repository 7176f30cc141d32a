"""What follows from symbolic shapes, and from knowing what a control edge really depends on."""

from ... import Context, Graph, Pass, apply_rules
from ...analysis import is_work, random_shapes, reachable
from . import idle, reshapes, sizes
from .edges import drop_needless_controls
from .origins import take_sizes_from_their_origin

RULES = [*sizes.RULES, *idle.RULES, *reshapes.RULES]
_BYPASSED = {"Sum", *(op for item in RULES for op in item.ops)}  # the ops that a rule may remove


def shape(graph: Graph, context: Context) -> None:
    """Collapse shape arithmetic, and drop ops and control edges that do nothing."""
    drop_needless_controls(graph)
    changes, ordered = graph.changes(), _ordered_names(graph)
    keeps_fills = context.config.experimental_disable_compressed_tensor_optimization
    rules = [item for item in RULES if not (keeps_fills and item is sizes.filled_like_a_known_shape)]
    apply_rules(graph, rules)
    take_sizes_from_their_origin(graph, {*graph.restraints.spared(), *random_shapes(graph)})
    if changes.take():
        drop_needless_controls(graph, {node for node in graph if node.control_users and node.name not in ordered})
    idle.give_outputs_their_names(graph)


def _ordered_names(graph: Graph) -> set[str]:
    """The nodes that have control users, and those that may inherit them as the rules remove nodes."""
    sources = [node for node in graph if node.control_users]
    found = reachable(sources, lambda node: node.sources() if node.op in _BYPASSED or not is_work(node) else ())
    return {node.name for node in found}


PASSES = [Pass(shape, after=["constfold", "loop"], before=["arithmetic", "common_subgraph_elimination", "dependency"])]
