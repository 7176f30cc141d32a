"""Algebraic identities. The exact ones always apply; those in `loose` only under AGGRESSIVE."""

from ... import Context, Graph, Pass, apply_rules
from . import casts, dropout, idioms, integral, joins, loose, neutral, padding, reductions, reshapes, signs, transposes

_GROUPS = (neutral, signs, integral, idioms, casts, transposes, reshapes, joins, reductions, padding, dropout, loose)
RULES = [item for group in _GROUPS for item in group.RULES]


def arithmetic(graph: Graph, context: Context) -> None:
    """Apply algebraic identities: neutral operands, casts, transposes, joins, reductions and padding."""
    apply_rules(graph, [item for item in RULES if context.aggressive or not item.aggressive])


PASSES = [
    Pass(
        arithmetic,
        after=["pruning", "function", "constfold", "loop", "shape"],
        before=["fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
