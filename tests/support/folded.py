"""Running `fold_weights` on a graph whose new weights are too many to write down."""

import numpy as np

from regraft.graph.ir.finalize import finalize
from regraft.passes.fold_weights import fold_weights
from regraft.testing import parse

from .identities import assert_same_results


def fold(statements):
    """The folded module, once TensorFlow has agreed with it on `y`. Semicolons may separate the statements."""
    source = statements.replace(";", "\n") + "\nreturn y"
    module, position = parse(source), -1
    while position < module.journal.position:
        position = module.journal.position
        fold_weights(module.graph)
    finalize(module)
    assert_same_results(parse(source), module)
    return module


def ops(module):
    return [node.op for node in module.graph if node.op not in ("Const", "Placeholder")]


def signed(*shape):
    """Weights of both signs in the text form, whose own `random` ones are positive."""
    return str(np.random.default_rng(shape).normal(0, 0.2, shape).tolist())
