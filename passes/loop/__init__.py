"""Control flow whose course is known beforehand."""

from ... import Graph, Pass
from ...analysis import FRAME_OPS, MERGES, TWO_WAY, overrides_gradient
from ...tensors import dims
from .branches import remove_dead_branches, unwrap_merges
from .functional import simplify_functional
from .hoisting import hoist_invariants
from .iterations import simplify_loops


def loop(graph: Graph) -> None:
    """Remove untaken branches, loops that never run, and unused or invariant loop variables."""
    changes = graph.changes()
    simplify_functional(graph)
    hoist_invariants(graph)
    is_plain = not any(map(overrides_gradient, graph.find(*TWO_WAY, *MERGES, *FRAME_OPS)))
    # One cond's result may be the next one's predicate.
    while is_plain and graph.has("Merge", *TWO_WAY):
        latest = graph.changes()
        remove_dead_branches(graph)
        simplify_loops(graph)
        unwrap_merges(graph)
        if not latest.take():
            break
    if changes.take() and not graph.name:
        _drop_false_hints(graph)


def _drop_false_hints(graph: Graph) -> None:
    """A recorded shape may fit only a branch that is gone, and TensorFlow would then refuse to load the graph."""
    for node in graph:
        if "_output_shapes" in node.attrs:
            pairs = zip(node.attrs["_output_shapes"], node.outputs, strict=False)
            if not all(dims.compatible(hint, value.shape) for hint, value in pairs):
                with graph.rewrite("false_shape_hint", node):
                    graph.update(node, remove_attrs="_output_shapes")


PASSES = [
    Pass(
        loop,
        after=["pruning", "function", "constfold"],
        before=["shape", "arithmetic", "fold_weights", "common_subgraph_elimination", "dependency"],
    )
]
