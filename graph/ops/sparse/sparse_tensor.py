"""Sparse tensors: a matrix of indices, a vector of values and the dense shape."""

import math

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import folding
from ..common.checks import axis_in, ranked, require_indices, require_rank, shape_from, small_constant
from ..common.elementwise import element_count, stored, widened


def _count_and_rank(indices: TensorType, values: TensorType, shape: TensorType) -> tuple[Dim, Dim]:
    count, rank = ranked(indices.shape, 2)
    return dims.merge(count, ranked(values.shape, 1)[0]), dims.merge(rank, ranked(shape.shape, 1)[0])


def require_sparse(indices: Array, values: Array, shape: Array) -> None:
    if values.ndim != 1 or shape.ndim != 1 or indices.shape != (values.size, shape.size):
        raise KernelError("the indices must have a row for each value and a column for each dimension")
    if not shape.size or (shape < 0).any():
        raise KernelError(f"{shape.tolist()} is not the shape of a sparse tensor")


def require_inside(indices: Array, shape: Array) -> None:
    outside = indices[((indices < 0) | (indices >= shape)).any(1)]
    if len(outside):
        raise KernelError(f"the index {outside[0].tolist()} is outside the shape {shape.tolist()}")


def require_ordered(indices: Array, *, may_repeat: bool = False) -> None:
    """Row-major order. Where TensorFlow assumes it without a check, other orders give it arbitrary results."""
    directions = np.zeros(max(len(indices) - 1, 0), np.int64)
    for column in indices.T:
        directions = np.where(directions, directions, np.diff(column))
    if (directions < 0).any():
        raise KernelError("the indices must be in row-major order")
    if not (may_repeat or directions.all()):
        raise KernelError("no index may repeat")


def _strides(shape: list[int]) -> Array:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


def to_dense_type(_indices: TensorType, shape: TensorType, values: TensorType, _default: TensorType) -> TensorType:
    return TensorType(values.dtype, shape_from(shape))


def to_dense(indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool) -> Array:
    require_rank(shape.shape, "the dense shape", 1)
    require_rank(default.shape, "the default value", 0)
    indices = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    values = values if values.ndim else np.broadcast_to(values, len(indices))
    require_sparse(indices, values, shape)
    require_inside(indices, shape)
    if validate_indices:
        require_ordered(indices)
    dense = np.full(shape.tolist(), default, values.dtype)
    dense.reshape(-1)[indices @ _strides(shape.tolist())] = values
    return dense


def fill_empty_rows_types(
    indices: TensorType, values: TensorType, shape: TensorType, _default: TensorType
) -> list[TensorType]:
    count, rank = _count_and_rank(indices, values, shape)
    rows = (shape_from(shape) or (None,))[0]
    known, filled = small_constant(indices), rows if count == 0 else None
    if known is not None and known.size and isinstance(rows, int):
        filled = len(known) + max(rows - len(np.unique(known[:, 0])), 0)
    return [
        TensorType(dtypes.INT64, (filled, rank)),
        TensorType(values.dtype, (filled,)),
        TensorType(dtypes.BOOL, (rows,)),
        TensorType(dtypes.INT64, (count,)),
    ]


def fill_empty_rows(indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
    require_sparse(indices, values, shape)
    require_rank(default.shape, "the default value", 0)
    require_indices(indices[:, 0], shape[0], "the row indices")
    empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((np.count_nonzero(empty), shape.size), np.int64)
    added[:, 0] = np.flatnonzero(empty)
    all_indices = np.concatenate([indices, added])
    all_values = np.concatenate([values, np.broadcast_to(default, len(added))])
    order = np.argsort(all_indices[:, 0], kind="stable")
    return [all_indices[order], all_values[order], empty, np.argsort(order)[: len(values)]]


def fill_gradient_types(places: TensorType, _gradient: TensorType) -> list[TensorType]:
    return [TensorType(None, ranked(places.shape, 1)), TensorType(None, ())]


def fill_gradient(places: Array, gradient: Array) -> list[Array]:
    """Of the values, and of the default."""
    require_rank(places.shape, "the reverse index map", 1)
    require_rank(gradient.shape, "the gradient", 1)
    require_indices(places, len(gradient))
    return [gradient[places], np.delete(gradient, places).sum(dtype=gradient.dtype)]


def reshape_types(indices: TensorType, shape: TensorType, new_shape: TensorType) -> list[TensorType]:
    [rank], sizes = ranked(new_shape.shape, 1), new_shape.elements
    new_indices = TensorType(dtypes.INT64, (ranked(indices.shape, 2)[0], rank))
    if sizes is None:
        return [new_indices, TensorType(dtypes.INT64, (rank,))]
    whole = dims.product(shape_from(shape) or (None,))
    rest = dims.quotient(whole, dims.product(size for size in sizes if size != -1))
    return [new_indices, TensorType.of_elements(dtypes.INT64, (rank,), (rest if s == -1 else s for s in sizes))]


def reshape(indices: Array, shape: Array, new_shape: Array) -> list[Array]:
    if shape.ndim != 1 or new_shape.ndim != 1 or indices.shape[1:] != shape.shape or (shape < 0).any():
        raise KernelError("the shapes must be vectors, and the indices must have a column for each dimension")
    whole: int = math.prod(shape.tolist())
    sizes: list[int] = new_shape.tolist()
    stated = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and stated > 0:
        sizes[sizes.index(-1)] = whole // stated
    if min(sizes, default=0) < 0 or math.prod(sizes) != whole or (indices.size and not whole):
        raise KernelError(f"a sparse tensor of shape {shape.tolist()} cannot take the shape {new_shape.tolist()}")
    if sizes == shape.tolist():
        return [indices.copy(), shape.copy()]
    if (indices < 0).any():
        raise KernelError("an index cannot be negative")
    cells = indices @ _strides(shape.tolist())
    new_indices = np.empty((len(indices), len(sizes)), np.int64)
    for axis, stride in enumerate(_strides(sizes)):
        new_indices[:, axis], cells = np.divmod(cells, stride)
    return [new_indices, np.array(sizes, np.int64)]


def reorder_types(indices: TensorType, values: TensorType, shape: TensorType) -> list[TensorType]:
    count, rank = _count_and_rank(indices, values, shape)
    return [TensorType(dtypes.INT64, (count, rank)), TensorType(values.dtype, (count,))]


def reorder(indices: Array, values: Array, shape: Array) -> list[Array]:
    require_sparse(indices, values, shape)
    order = np.lexsort(indices.T[::-1])
    return [indices[order], values[order]]  # repeats keep their order, which TensorFlow leaves open


def concat_types(indices: list[TensorType], values: list[TensorType], shapes: list[TensorType]) -> list[TensorType]:
    counts: list[Dim] = []
    rank: Dim = None
    for part in zip(indices, values, shapes, strict=True):
        part_count, part_rank = _count_and_rank(*part)
        counts.append(part_count)
        rank = dims.merge(rank, part_rank)
    count = dims.total(counts)
    return [
        TensorType(dtypes.INT64, (count, rank)),
        TensorType(values[0].dtype, (count,)),
        TensorType(dtypes.INT64, (rank,)),
    ]


def concat(indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int) -> list[Array]:
    axis = axis_in(concat_dim, shapes[0].size)
    offset = np.zeros_like(shapes[0])
    shifted: list[Array] = []
    for part_indices, part_values, part_shape in zip(indices, values, shapes, strict=True):
        require_sparse(part_indices, part_values, part_shape)
        if not np.array_equal(np.delete(part_shape, axis), np.delete(shapes[0], axis)):
            raise KernelError(f"the shapes {shapes[0].tolist()} and {part_shape.tolist()} differ off axis {axis}")
        shifted.append(part_indices + offset)
        offset[axis] += part_shape[axis]
    shape = shapes[0].copy()
    shape[axis] = offset[axis]
    return [*reorder(np.concatenate(shifted), np.concatenate(values), shape), shape]


def matmul_type(
    indices: TensorType, values: TensorType, shape: TensorType, b: TensorType, *, adjoint_a: bool, adjoint_b: bool
) -> TensorType:
    dims.merge(_count_and_rank(indices, values, shape)[1], 2)
    rows, inner = (shape_from(shape) or (None, None))[:: -1 if adjoint_a else 1]
    b_inner, columns = ranked(b.shape, 2)[:: -1 if adjoint_b else 1]
    dims.merge(inner, b_inner)
    return TensorType(b.dtype, (rows, columns))


def matmul(indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool) -> Array:
    require_sparse(indices, values, shape)
    require_rank(b.shape, "the dense matrix", 2)
    factors, dense = widened(values), widened(b).conj().T if adjoint_b else widened(b)
    if adjoint_a:
        indices, factors, shape = indices[:, ::-1], factors.conj(), shape[::-1]
    if shape.size != 2 or shape[1] != len(dense):
        raise KernelError(f"matrices of shapes {shape.tolist()} and {list(dense.shape)} cannot be multiplied")
    result = np.zeros((shape[0], dense.shape[1]), dense.dtype)
    if result.size and dense.size:
        require_inside(indices, shape)
        np.add.at(result, indices[:, 0], factors[:, None] * dense[indices[:, 1]])
    return stored(result, b.dtype)


def matmul_flops(
    _indices: TensorType, values: TensorType, _shape: TensorType, b: TensorType, *, adjoint_b: bool
) -> int:
    return 2 * element_count(values) * (dims.known(ranked(b.shape, 2)[0 if adjoint_b else 1]) or 0)


OPS = [
    Op("SparseToDense", Effects.NONE, infer=to_dense_type, kernel=to_dense, exactness=Exactness.COPIES),
    Op("SparseFillEmptyRows", Effects.NONE, infer=fill_empty_rows_types, kernel=fill_empty_rows),
    Op("SparseReshape", Effects.NONE, infer=reshape_types, kernel=reshape),
    Op("SparseReorder", Effects.NONE, infer=reorder_types, kernel=reorder, unspecified=folding.repeated_indices),
    Op("SparseConcat", Effects.NONE, infer=concat_types, kernel=concat, unspecified=folding.repeated_indices),
    Op("SparseTensorDenseMatMul", Effects.NONE, infer=matmul_type, kernel=matmul, flops=matmul_flops),
    Op("SparseFillEmptyRowsGrad", Effects.NONE, infer=fill_gradient_types, kernel=fill_gradient),
]
