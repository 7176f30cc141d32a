"""Scales and offsets, batch norms above all, go into the weights and biases of convolutions and matrix products."""

from ... import Graph, Pass, apply_rules
from .affine import BATCH_NORMS
from .folding import fold_into_next_layer, fold_into_previous_layer, offset_as_bias
from .layers import LAYERS
from .merging import merge_layers
from .standalone import shorten_normalization

RULES = [fold_into_previous_layer, offset_as_bias, shorten_normalization, fold_into_next_layer, merge_layers]


def fold_weights(graph: Graph) -> None:
    """Fold batch norms, scales and offsets into weights and biases. This changes rounding."""
    if graph.has(*LAYERS, *BATCH_NORMS):
        apply_rules(graph, RULES)


PASSES = [
    Pass(
        fold_weights,
        after=["pruning", "function", "constfold", "loop", "shape", "arithmetic"],
        before=["common_subgraph_elimination", "dependency"],
    )
]
