import math

import numpy as np

from .. import ANY, COMPLEX, FLOATS, INDICES


def sparse(draw, dtype, shape, shuffled=False, stray=False):
    """Indices, values and the dense shape. With `stray`, an index is sometimes out of range."""
    indices = np.ascontiguousarray(np.argwhere(draw.rng.random(shape) < draw.choice([0.1, 0.4, 0.9])))
    if shuffled:
        indices = draw.rng.permutation(indices)
    if stray and draw.flag(0.1):
        indices[-1:, 0] = draw.choice([-1, shape[0]])
    return indices, draw.array(dtype, (len(indices),)), np.array(shape, np.int64)


def to_dense(draw):
    indices, values, shape = sparse(draw, draw.choice(ANY), draw.shape(1, 3), draw.flag(0.3), stray=True)
    if len(indices) > 1 and draw.flag(0.1):
        indices[1] = indices[0]
    if len(shape) == 1 and draw.flag():
        indices = indices.reshape(() if indices.size == 1 else -1)
    index_type = draw.choice(INDICES)
    return {
        "sparse_indices": indices.astype(index_type),
        "output_shape": shape.astype(index_type),
        "sparse_values": draw.array(values.dtype, ()) if draw.flag(0.3) else values,
        "default_value": draw.array(values.dtype, ()),
        "validate_indices": draw.flag(),
    }


def fill_empty_rows(draw):
    indices, values, shape = sparse(draw, draw.choice(ANY), draw.shape(1, 3), draw.flag(), stray=True)
    return {"indices": indices, "values": values, "dense_shape": shape, "default_value": draw.array(values.dtype, ())}


def reshape(draw):
    indices, _, shape = sparse(draw, np.float32, draw.shape(1, 4), draw.flag())
    sizes, cut = draw.rng.permutation(shape).tolist(), draw.integer(0, len(shape))
    sizes = [math.prod(sizes[:cut]) + draw.flag(0.1), *sizes[cut:]]
    for _ in range(draw.choice([0, 0, 1, 1, 2])):
        sizes[draw.integer(0, len(sizes) - 1)] = -1
    return {"input_indices": indices, "input_shape": shape, "new_shape": np.array(sizes, np.int64)}


def reorder(draw):
    indices, values, shape = sparse(draw, draw.choice(ANY), draw.shape(1, 3), draw.flag(0.8))
    return {"input_indices": indices, "input_values": values, "input_shape": shape}


def concat(draw):
    dtype, shape = draw.choice(ANY), list(draw.shape(1, 3))
    axis, parts = draw.integer(-len(shape), len(shape) - 1), []
    for _ in range(draw.integer(2, 3)):
        shape[0 if draw.flag(0.05) else axis] = draw.integer(0, 3)
        parts.append(sparse(draw, dtype, shape))
    indices, values, shapes = map(list, zip(*parts, strict=True))
    return {"indices": indices, "values": values, "shapes": shapes, "concat_dim": axis}


def matmul(draw):
    dtype, (rows, inner, columns) = draw.choice([*FLOATS, *COMPLEX, np.int32]), draw.shape(3, 3)
    adjoint_a, adjoint_b = draw.flag(), draw.flag()
    indices, values, shape = sparse(draw, dtype, (inner, rows) if adjoint_a else (rows, inner), draw.flag(), stray=True)
    inner += draw.flag(0.05)
    return {
        "a_indices": indices.astype(draw.choice(INDICES)),
        "a_values": values,
        "a_shape": shape,
        "b": draw.array(dtype, (columns, inner) if adjoint_b else (inner, columns)),
        "adjoint_a": adjoint_a,
        "adjoint_b": adjoint_b,
    }


def fill_gradient(draw):
    gradient = draw.array(np.float32, (draw.integer(0, 6),))
    places = draw.rng.permutation(len(gradient) + draw.flag(0.1))[draw.integer(0, 2) :]
    return {"reverse_index_map": places, "grad_values": gradient}


CASES = {
    "SparseToDense": to_dense,
    "SparseFillEmptyRows": fill_empty_rows,
    "SparseReshape": reshape,
    "SparseReorder": reorder,
    "SparseConcat": concat,
    "SparseTensorDenseMatMul": matmul,
    "SparseFillEmptyRowsGrad": fill_gradient,
}
