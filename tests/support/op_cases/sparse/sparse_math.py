import numpy as np

from .sparse_tensor import sparse

NUMBERS = [np.float32, np.float64, np.int32, np.int64]


def named(prefix, parts):
    return dict(zip([prefix + part for part in ("indices", "values", "shape")], parts, strict=True))


def add(draw):
    draw.shape_depends_on_data = True
    dtype, shape = draw.choice(NUMBERS), draw.shape(1, 3, empty=False)
    a, b = (named(prefix, sparse(draw, dtype, shape)) for prefix in ("a_", "b_"))
    return a | b | {"thresh": dtype(draw.choice([0, 2]))}


def add_dense(draw):
    dtype, shape = draw.choice(NUMBERS), draw.shape(1, 3)
    return named("a_", sparse(draw, dtype, shape, draw.flag(), stray=True)) | {"b": draw.array(dtype, shape)}


def with_dense(draw):
    dtype, shape = draw.choice(NUMBERS), draw.shape(1, 3, empty=False)
    return named("sp_", sparse(draw, dtype, shape, draw.flag())) | {
        "dense": draw.array(dtype, draw.broadcastable(shape))
    }


def reduction(draw):
    shape = draw.shape(1, 3, empty=False)
    axes = draw.rng.permutation(len(shape))[: draw.integer(1, 3)] - len(shape) * draw.flag()
    tensor = named("input_", sparse(draw, draw.choice(NUMBERS), shape, draw.flag()))
    return tensor | {"reduction_axes": axes.astype(np.int32), "keep_dims": draw.flag()}


def softmax(draw):
    return named("sp_", sparse(draw, draw.choice(NUMBERS[:2]), draw.shape(1, 3), draw.flag()))


def slice_(draw):
    draw.shape_depends_on_data = True
    shape = draw.shape(1, 3)
    start, size = draw.rng.integers(0, 3, len(shape)), draw.rng.integers(0, 5, len(shape))
    return named("", sparse(draw, draw.choice([*NUMBERS, object]), shape, draw.flag())) | {"start": start, "size": size}


def split(draw):
    draw.shape_depends_on_data = True
    shape = draw.shape(1, 3)
    tensor = named("", sparse(draw, draw.choice([*NUMBERS, object]), shape, draw.flag()))
    return tensor | {"split_dim": np.int64(draw.integer(-len(shape), len(shape) - 1)), "num_split": draw.integer(1, 3)}


CASES = {
    "SparseAdd": add,
    "SparseTensorDenseAdd": add_dense,
    **{f"SparseDenseCwise{name}": with_dense for name in ("Add", "Mul", "Div")},
    **dict.fromkeys(["SparseReduceSum", "SparseReduceMax"], reduction),
    "SparseSoftmax": softmax,
    "SparseSlice": slice_,
    "SparseSplit": split,
}
