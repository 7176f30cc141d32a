"""Algebraic identities. The exact ones always apply; those in `loose` only under AGGRESSIVE."""

from ...optimizer.hooks import Pass
from . import casts, idioms, integral, joins, loose, neutral, padding, reductions, reshapes, signs, transposes

_GROUPS = (neutral, signs, integral, idioms, casts, transposes, reshapes, joins, reductions, padding, loose)
RULES = [item for group in _GROUPS for item in group.RULES]

PASSES = [
    Pass.from_rules(
        "arithmetic",
        RULES,
        description="Apply algebraic identities: neutral operands, casts, transposes, joins, reductions and padding.",
        after=["pruning", "function", "constfold", "loop", "shape"],
        before=["fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
