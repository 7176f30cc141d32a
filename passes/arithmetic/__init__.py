"""Algebraic identities. The exact ones always apply; those in `loose` only under AGGRESSIVE."""

from ... import Context, Graph, Pass, apply_rules
from . import casts, dropout, idioms, integral, joins, loose, neutral, padding, reductions, reshapes, signs, transposes

_GROUPS = (neutral, signs, integral, idioms, casts, transposes, reshapes, joins, reductions, padding, dropout, loose)
RULES = [item for group in _GROUPS for item in group.RULES]
# These rules are tried on most nodes, but only a graph with one of the ops can match them.
_NEEDED_OPS = {transposes.sink_transpose: ("Transpose",), dropout.drop_idle_draw: dropout.DRAWS}


def arithmetic(graph: Graph, context: Context) -> None:
    """Apply algebraic identities: neutral operands, casts, transposes, joins, reductions and padding."""
    idle = [item for item, ops in _NEEDED_OPS.items() if not graph.has(*ops)]
    apply_rules(graph, [item for item in RULES if item not in idle and (context.aggressive or not item.aggressive)])


PASSES = [
    Pass(
        arithmetic,
        after=["pruning", "function", "constfold", "loop", "shape"],
        before=["fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
