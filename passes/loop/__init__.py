"""Control flow whose course is known beforehand."""

from ... import Graph, Pass
from ...analysis import FRAME_OPS, MERGES, TWO_WAY, overrides_gradient
from ...tensors import dims
from ..function.functional import simplify_functional
from .branches import remove_dead_branches, unwrap_merges
from .iterations import simplify_loops


def loop(graph: Graph) -> None:
    """Remove untaken branches, loops that never run, and unused or invariant loop variables."""
    began = graph.journal.position
    simplify_functional(graph)
    start, is_plain = -1, not any(map(overrides_gradient, graph.find(*TWO_WAY, *MERGES, *FRAME_OPS)))
    # One cond's result may be the next one's predicate.
    while is_plain and graph.has("Merge", *TWO_WAY) and start < graph.journal.position:
        start = graph.journal.position
        remove_dead_branches(graph)
        simplify_loops(graph)
        unwrap_merges(graph)
    if began < graph.journal.position and not graph.name:
        _drop_false_hints(graph)


def _drop_false_hints(graph: Graph) -> None:
    """A recorded shape may hold only for a branch that is gone, and TensorFlow would then refuse to load the graph."""
    for node in graph:
        if "_output_shapes" in node.attrs.stored:
            pairs = zip(node.attrs["_output_shapes"], node.outputs, strict=False)
            if not all(dims.compatible(hint, value.shape) for hint, value in pairs):
                graph.redefine(node, attrs=node.attrs.without("_output_shapes"))
                graph.journal.commit("false_shape_hint", node)


PASSES = [
    Pass(
        loop,
        after=["pruning", "function", "constfold"],
        before=["shape", "arithmetic", "fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
