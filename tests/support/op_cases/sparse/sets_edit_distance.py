import numpy as np

from .sparse_math import named
from .sparse_tensor import sparse

ITEMS = [np.int8, np.int64, object]


def operation(*are_sparse):
    def case(draw):
        draw.shape_depends_on_data = True
        dtype, rows = draw.choice(ITEMS), draw.shape(1, 2, empty=False)
        arguments = {"set_operation": draw.choice(["a-b", "b-a", "intersection", "union"])}
        for name, is_sparse in zip(("set1", "set2"), are_sparse, strict=True):
            shape = (*rows, draw.integer(1, 6))
            arguments |= (
                named(f"{name}_", sparse(draw, dtype, shape)) if is_sparse else {name: draw.array(dtype, shape)}
            )
        return arguments

    return case


def edit_distance(draw):
    dtype, rows = draw.choice(ITEMS), draw.shape(1, 2, empty=False)
    guess, truth = (named(name, sparse(draw, dtype, (*rows, draw.integer(1, 6)))) for name in ("hypothesis_", "truth_"))
    return guess | truth | {"normalize": draw.flag()}


CASES = {
    "DenseToDenseSetOperation": operation(False, False),
    "DenseToSparseSetOperation": operation(False, True),
    "SparseToSparseSetOperation": operation(True, True),
    "SetSize": lambda draw: named("set_", sparse(draw, draw.choice(ITEMS), draw.shape(1, 3, empty=False))),
    "EditDistance": edit_distance,
}
