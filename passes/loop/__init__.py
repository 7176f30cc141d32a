"""Control flow whose course is known beforehand."""

from ...graph import Graph
from ...graph.node import TWO_WAY
from ...optimizer.hooks import Pass
from ..function.functional import simplify_functional
from .branches import remove_dead_branches, unwrap_merges
from .iterations import simplify_loops


def loop(graph: Graph) -> None:
    """Remove untaken branches, loops that never run, and unused or invariant loop variables."""
    simplify_functional(graph)
    start = -1
    # One cond's result may be the next one's predicate.
    while graph.has("Merge", *TWO_WAY) and start < graph.journal.position:
        start = graph.journal.position
        remove_dead_branches(graph)
        simplify_loops(graph)
        unwrap_merges(graph)


PASSES = [
    Pass(
        loop,
        after=["pruning", "function", "constfold"],
        before=["shape", "arithmetic", "fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
