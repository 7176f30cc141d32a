import numpy as np

from .sparse_tensor import sparse


def ragged_fill(draw):
    draw.shape_depends_on_data = True
    dtype, rows = draw.choice([np.float32, np.int64, object]), draw.rng.integers(0, 4, draw.integer(0, 5))
    return {
        "value_rowids": np.sort(rows) if draw.flag() else rows,
        "values": draw.array(dtype, rows.shape),
        "nrows": np.int64(draw.integer(3, 6)),
        "default_value": draw.array(dtype, ()),
    }


def ragged_fill_gradient(draw):
    places = draw.rng.permutation(5)[: draw.integer(0, 5)]
    return {"reverse_index_map": places, "grad_values": draw.array(np.float32, (5,))}


def two_tensors(draw):
    draw.shape_depends_on_data = True
    dtype, shape = draw.choice([np.float32, np.int32]), draw.shape(1, 3, empty=False)
    parts = [*sparse(draw, dtype, shape), *sparse(draw, dtype, (shape[0] + draw.flag(0.1), *shape[1:]))]
    return dict(zip([f"{x}_{part}" for x in "ab" for part in ("indices", "values", "shape")], parts, strict=True))


CASES = {
    "RaggedFillEmptyRows": ragged_fill,
    "RaggedFillEmptyRowsGrad": ragged_fill_gradient,
    **dict.fromkeys(["SparseSparseMaximum", "SparseSparseMinimum"], two_tensors),
}
