"""Sums, products, reductions and slices of sparse tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import folding
from ..common.checks import axis_in, ranked, require_length, scalar, shape_from, vector
from ..common.elementwise import stored, widened
from ..common.row_partitions import by_output
from ..math.binary import divide
from .sparse_tensor import reorder, require_inside, require_ordered, require_sparse


def _require_valid(indices: Array, values: Array, shape: Array) -> None:
    require_sparse(indices, values, shape)
    require_inside(indices, shape)


def _grouped(indices: Array) -> tuple[Array, Array]:
    """The distinct rows in order, and which of them each row is."""
    distinct, groups = np.unique(indices, axis=0, return_inverse=True)
    return np.ascontiguousarray(distinct), groups.reshape(-1)


def _combined(ufunc: np.ufunc, values: Array, groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return ufunc.reduceat(values[order], starts).astype(values.dtype)


def sparse_types(indices: TensorType, *_: TensorType) -> list[TensorType]:
    rank = ranked(indices.shape, 2, "the indices")[1]
    return [TensorType(None, shape) for shape in ((None, rank), (None,), (rank,))]


def values_type(_indices: TensorType, values: TensorType, *_: TensorType) -> TensorType:
    return TensorType(values.dtype, ranked(values.shape, 1, "the values"))


def add(*inputs: Array) -> list[Array]:
    a_indices, a_values, shape, b_indices, b_values, b_shape, threshold = inputs
    require_sparse(a_indices, a_values, shape)
    require_sparse(b_indices, b_values, b_shape)
    if not np.array_equal(shape, b_shape):
        raise KernelError(f"the shapes {shape.tolist()} and {b_shape.tolist()} differ")
    require_ordered(a_indices)
    require_ordered(b_indices)
    indices, groups = _grouped(np.concatenate([a_indices, b_indices]))
    sums = _combined(np.add, np.concatenate([a_values, b_values]), groups)
    kept = (np.bincount(groups) == 1) | (np.abs(sums) >= scalar(threshold, "the threshold"))
    return [indices[kept], sums[kept], shape.copy()]


def add_dense_type(_indices: TensorType, _values: TensorType, _shape: TensorType, dense: TensorType) -> TensorType:
    return dense.plain()


def add_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    _require_valid(indices, values, shape)
    if tuple(shape.tolist()) != dense.shape:
        raise KernelError(f"the shapes {shape.tolist()} and {list(dense.shape)} differ")
    result = dense.copy()
    np.add.at(result, tuple(indices.T), values)
    return result


def _with_dense(name: str, combine: Callable[[Array, Array], Array], **facts: Any) -> Op:
    def kernel(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        _require_valid(indices, values, shape)
        sizes = tuple(shape.tolist())
        if dense.size > math.prod(sizes) or dims.broadcast(sizes, dense.shape) != sizes:
            raise KernelError("the dense tensor cannot be larger than the sparse one")
        others = np.broadcast_to(dense, shape.tolist())[tuple(indices.T)]
        if combine is divide and not others.all():
            raise KernelError("a value would be divided by zero")
        return stored(combine(values, others), values.dtype)

    return Op(name, Effects.NONE, infer=values_type, kernel=kernel, **facts)


def reduced_type(
    _indices: TensorType, values: TensorType, shape: TensorType, axes: TensorType, *, keep_dims: bool
) -> TensorType:
    sizes, listed = shape_from(shape), axes.constant
    if sizes is None or listed is None:
        return TensorType(values.dtype)
    gone = {axis_in(axis, len(sizes)) for axis in listed.reshape(-1).tolist()}
    left = [1 if axis in gone else size for axis, size in enumerate(sizes) if keep_dims or axis not in gone]
    return TensorType(values.dtype, tuple(left))


def _reduction(name: str, ufunc: np.ufunc) -> Op:
    def kernel(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool) -> Array:
        """Only the stored values take part, and a place that has none gives zero."""
        _require_valid(indices, values, shape)
        if ufunc is np.maximum and np.isnan(values).any():
            raise KernelError("TensorFlow's maximum of values with a NaN depends on their order")
        gone = sorted({axis_in(axis, shape.size) for axis in vector(axes, "the axes", or_scalar=True)})
        indices, shape = indices.copy(), shape.copy()
        indices[:, gone], shape[gone] = 0, 1
        places, groups = _grouped(indices)
        result = np.zeros(shape.tolist(), values.dtype)
        result[tuple(places.T)] = _combined(ufunc, values, groups)
        return result if keep_dims else result.squeeze(tuple(gone))

    return Op(name, Effects.NONE, infer=reduced_type, kernel=kernel)


def softmax(indices: Array, values: Array, shape: Array) -> Array:
    """The results are in row-major order, whatever the order of the indices."""
    if shape.size < 2:
        raise KernelError("it needs a tensor of rank 2 or more")
    indices, ordered = reorder(indices, widened(values), shape)
    _, rows = _grouped(indices[:, :-1])
    powers = np.exp(ordered - _combined(np.maximum, ordered, rows)[rows])
    return stored(powers / _combined(np.add, powers, rows)[rows], values.dtype)


def slice_(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> list[Array]:
    require_sparse(indices, values, shape)
    require_length(vector(start, "the start"), "the start", shape.size)
    require_length(vector(size, "the size"), "the size", shape.size)
    inside = ((indices >= start) & (indices - start < size)).all(1)
    return [indices[inside] - start, values[inside], np.minimum(size, shape - start).clip(0)]


def split_types(_axis: TensorType, indices: TensorType, *_: TensorType, num_split: int) -> list[TensorType]:
    return [part for part in sparse_types(indices) for _ in range(num_split)]


def split(split_dim: Array, indices: Array, values: Array, shape: Array, *, num_split: int) -> list[Array]:
    axis = axis_in(scalar(split_dim, "the axis"), shape.size)
    _require_valid(indices, values, shape)
    if not 0 < num_split <= shape[axis]:
        raise KernelError(f"a dimension of {shape[axis]} cannot be split in {num_split}")
    least, longer = divmod(int(shape[axis]), num_split)
    start, size = np.zeros_like(shape), shape.copy()
    parts: list[list[Array]] = []
    for part in range(num_split):
        size[axis] = least + (part < longer)
        parts.append(slice_(indices, values, shape, start, size))
        start[axis] += size[axis]
    return by_output(parts)


OPS = [
    Op("SparseAdd", Effects.NONE, infer=sparse_types, kernel=add),
    Op("SparseTensorDenseAdd", Effects.NONE, infer=add_dense_type, kernel=add_dense),
    _with_dense("SparseDenseCwiseAdd", np.add),
    _with_dense("SparseDenseCwiseMul", np.multiply),
    _with_dense("SparseDenseCwiseDiv", divide, shows_zero_sign=(3,)),
    _reduction("SparseReduceSum", np.add),
    _reduction("SparseReduceMax", np.maximum),
    Op("SparseSoftmax", Effects.NONE, infer=values_type, kernel=softmax, unspecified=folding.repeated_indices),
    Op("SparseSlice", Effects.NONE, infer=sparse_types, kernel=slice_),
    Op("SparseSplit", Effects.NONE, infer=split_types, kernel=split),
]
