"""The built-in passes: a plugin like any other."""

from .. import Pass, Target, hookimpl
from . import (
    arithmetic,
    attributes,
    common_subgraph_elimination,
    constfold,
    debug_stripper,
    dependency,
    fold_weights,
    freeze,
    function,
    linear,
    loop,
    memory,
    pruning,
    shape,
    slicing,
    targets,
    weights,
)


@hookimpl
def regraft_passes() -> list[Pass]:
    """The passes in running order, except that final ones run last and `before` may move one up."""
    return [
        *pruning.PASSES,
        *freeze.PASSES,
        *function.PASSES,
        *debug_stripper.PASSES,
        *constfold.PASSES,
        *loop.PASSES,
        *shape.PASSES,
        *arithmetic.PASSES,
        *attributes.PASSES,
        *fold_weights.PASSES,
        *common_subgraph_elimination.PASSES,
        *slicing.PASSES,
        *linear.PASSES,
        *dependency.PASSES,
        *targets.PASSES,
        *weights.PASSES,
        *memory.PASSES,
    ]


@hookimpl
def regraft_targets() -> list[Target]:
    return targets.TARGETS
