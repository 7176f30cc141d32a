"""Counts and sums of values in bins."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import require_rank, size_operand, stated_size
from ..common.elementwise import per_input_element
from .sparse_tensor import require_inside, require_sparse


def _binned(values: Array, rows: Array | int, row_count: int, size: Array, weights: Array, binary: bool) -> Array:
    """A matrix with, for each row, the weight of its values in each bin. Values past the last bin are left out."""
    bins = size_operand(size, "the number of bins")
    if weights.size and weights.shape != values.shape:
        raise KernelError("the weights must be empty or have the shape of the values")
    if (values < 0).any():
        raise KernelError("a negative value has no bin")
    inside = values < bins
    cells = (rows * bins + values.astype(np.int64))[inside]
    result = np.zeros(row_count * bins, weights.dtype)
    if binary:
        result[cells] = 1
    else:
        np.add.at(result, cells, weights[inside] if weights.size else 1)
    return result.reshape(row_count, bins)


def bincount_type(_values: TensorType, size: TensorType, weights: TensorType) -> TensorType:
    return TensorType(weights.dtype, (stated_size(size),))


def bincount(values: Array, size: Array, weights: Array) -> Array:
    return _binned(values, 0, 1, size, weights, binary=False)[0]


def dense_bincount_type(values: TensorType, size: TensorType, weights: TensorType) -> TensorType:
    return TensorType(weights.dtype, None if values.shape is None else (*values.shape[:-1], stated_size(size)))


def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    if values.ndim < 2:
        return _binned(values, 0, 1, size, weights, binary_output)[0]
    require_rank(values.shape, "the input", 2)
    return _binned(values, np.arange(len(values))[:, None], len(values), size, weights, binary_output)


def ragged_bincount_type(splits: TensorType, _values: TensorType, size: TensorType, weights: TensorType) -> TensorType:
    length = dims.known(splits.size)
    return TensorType(weights.dtype, (length - 1 if length else None, stated_size(size)))


def ragged_bincount(splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    require_rank(splits.shape, "the splits", 1)
    if not splits.size or splits[0] != 0 or splits[-1] != values.size or (np.diff(splits) < 0).any():
        raise KernelError("the splits must run from 0 to the number of values")
    rows = np.repeat(np.arange(splits.size - 1), np.diff(splits))
    return _binned(values.ravel(), rows, splits.size - 1, size, weights.ravel(), binary_output)


def sparse_bincount_type(
    _indices: TensorType, _values: TensorType, shape: TensorType, size: TensorType, weights: TensorType
) -> TensorType:
    sizes = shape.elements
    return TensorType(weights.dtype, None if sizes is None else (*sizes[:-1][:1], stated_size(size)))


def sparse_bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    require_sparse(indices, values, shape)
    require_inside(indices, shape)
    if shape.size == 1:
        return _binned(values, 0, 1, size, weights, binary_output)[0]
    return _binned(values, indices[:, 0], int(shape[0]), size, weights, binary_output)


def histogram_type(_values: TensorType, _bounds: TensorType, bins: TensorType) -> TensorType:
    return TensorType(None, (stated_size(bins),))


def histogram(values: Array, bounds: Array, count: Array, *, dtype: DType) -> Array:
    """Values beyond the bounds go into the first and last bins."""
    bins = size_operand(count, "the number of bins")
    if bounds.shape != (2,) or not bounds[0] < bounds[1] or not bins or np.isnan(values).any():
        raise KernelError("it needs two rising bounds, at least one bin, and no NaN")
    low, high = bounds.astype(np.float64)
    places = (np.maximum(values, bounds[0]).astype(np.float64) - low) / (high / bins - low / bins)
    return np.bincount(np.minimum(places, bins - 1).astype(np.intp).ravel(), minlength=bins).astype(dtype)


OPS = [
    Op("Bincount", Effects.NONE, infer=bincount_type, kernel=bincount, flops=per_input_element(1)),
    Op("DenseBincount", Effects.NONE, infer=dense_bincount_type, kernel=dense_bincount, flops=per_input_element(1)),
    Op("RaggedBincount", Effects.NONE, infer=ragged_bincount_type, kernel=ragged_bincount),
    Op("SparseBincount", Effects.NONE, infer=sparse_bincount_type, kernel=sparse_bincount),
    Op("HistogramFixedWidth", Effects.NONE, infer=histogram_type, kernel=histogram, flops=per_input_element(3)),
]
