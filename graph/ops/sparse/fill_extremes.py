"""Filling a ragged tensor's empty rows, and the element-wise maximum and minimum of two sparse tensors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import ranked, require_rank, stated_size
from .sparse_tensor import fill_empty_rows, fill_gradient, fill_gradient_types, require_ordered, require_sparse


def ragged_fill_types(rows: TensorType, _values: TensorType, count: TensorType, *_: TensorType) -> list[TensorType]:
    return [TensorType(None, shape) for shape in ((None,), (None,), (stated_size(count),), ranked(rows.shape, 1))]


def ragged_fill(rows: Array, values: Array, count: Array, default: Array) -> list[Array]:
    require_rank(rows.shape, "the row ids", 1)
    require_rank(count.shape, "the number of rows", 0)
    indices, *rest = fill_empty_rows(rows[:, None], values, count.reshape(1), default)
    return [indices.reshape(-1), *rest]


def union_types(indices: TensorType, *_: TensorType) -> list[TensorType]:
    return [TensorType(None, (None, ranked(indices.shape, 2)[1])), TensorType(None, (None,))]


def over_union(choose: Callable[[Array, Array], Array], *parts: Array) -> list[Array]:
    """An index that only one of the two tensors has is a zero in the other."""
    operands = parts[:3], parts[3:]
    for indices, values, shape in operands:
        require_sparse(indices, values, shape)
        require_ordered(indices)
    if parts[2].tolist() != parts[5].tolist():
        raise KernelError(f"the shapes {parts[2].tolist()} and {parts[5].tolist()} differ")
    union, places = np.unique(np.concatenate([parts[0], parts[3]]), axis=0, return_inverse=True)
    spread = np.zeros((2, len(union)), parts[1].dtype)
    for row, at, (_, values, _) in zip(spread, np.split(places.reshape(-1), [len(parts[0])]), operands, strict=True):
        row[at] = values
    return [np.ascontiguousarray(union), choose(*spread)]


# A number in the model sets the size of a fill. Which of a NaN and a number wins differs between TensorFlow's builds.
OPS = [
    Op(name, Effects.NONE, infer=infer, kernel=kernel, foldable=False)
    for name, infer, kernel in (
        ("RaggedFillEmptyRows", ragged_fill_types, ragged_fill),
        ("RaggedFillEmptyRowsGrad", fill_gradient_types, fill_gradient),
        ("SparseSparseMaximum", union_types, partial(over_union, np.maximum)),
        ("SparseSparseMinimum", union_types, partial(over_union, np.minimum)),
    )
]
