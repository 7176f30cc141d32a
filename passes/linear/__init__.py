"""Products and the linear ops around them, in the order and the form that take least time."""

from ... import Graph, Pass, apply_rules
from ..common.operands import PRODUCT_FLAGS, QUANTIZERS
from . import commuting, lookups, products, scales

RULES = [*lookups.RULES, *commuting.RULES, *scales.RULES, *products.RULES]


def linear(graph: Graph) -> None:
    """Do linear algebra the cheaper way: gathers for one-hot products, pools before layers. This changes rounding."""
    # A converter takes each layer's ranges from the fake quantization around it, so those layers stay as they are.
    if graph.has("Conv2D", "Conv3D", *PRODUCT_FLAGS) and not graph.restraints.needs(*QUANTIZERS):
        apply_rules(graph, RULES)


# Equal constants are merged first, so that weights that are tied are seen to be shared.
PASSES = [Pass(linear, after=["fold_weights", "common_subgraph_elimination"], before=["dependency"])]
