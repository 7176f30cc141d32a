"""Ops that take the last axis of a tensor for a set, or for a sequence."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import require_min_rank, shape_from
from .sparse_tensor import require_inside, require_ordered, require_sparse

Rows: TypeAlias = defaultdict[tuple[int, ...], list[Any]]

_OPERATIONS: Mapping[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "a-b": lambda a, b: a - b,
    "b-a": lambda a, b: b - a,
    "intersection": lambda a, b: a & b,
    "union": lambda a, b: a | b,
}


def _sparse_rows(indices: Array, values: Array, shape: Array) -> Rows:
    require_sparse(indices, values, shape)
    require_min_rank(tuple(shape.tolist()), "the tensor", 2)
    require_inside(indices, shape)
    require_ordered(indices[:, :-1], may_repeat=True)
    rows: Rows = defaultdict(list)
    for index, value in zip(indices.tolist(), values.tolist(), strict=True):
        rows[tuple(index[:-1])].append(value)
    return rows


def _sets(tensor: tuple[Array, ...], validate_indices: bool) -> tuple[Rows, tuple[int, ...]]:
    """Of a dense tensor or a sparse one, its rows and the shape that they are arranged in."""
    if len(tensor) == 1:
        [dense] = tensor
        require_min_rank(dense.shape, "the tensor", 2)
        return defaultdict(list, {at: dense[at].tolist() for at in np.ndindex(dense.shape[:-1])}), dense.shape[:-1]
    indices, values, shape = tensor
    rows = _sparse_rows(indices, values, shape)
    if validate_indices:
        require_ordered(indices)
    return rows, tuple(shape[:-1].tolist())


def set_types(*_: TensorType) -> list[TensorType]:
    return [TensorType(None, shape) for shape in ((None, None), (None,), (None,))]


def _set_operation(name: str, first_inputs: int) -> Op:
    def kernel(*inputs: Array, set_operation: str, validate_indices: bool, T: DType) -> list[Array]:
        a, shape = _sets(inputs[:first_inputs], validate_indices)
        b, other_shape = _sets(inputs[first_inputs:], validate_indices)
        operation = _OPERATIONS.get(set_operation.lower())
        if operation is None or shape != other_shape:
            raise KernelError(f"{set_operation!r} cannot be taken of {list(shape)} sets and {list(other_shape)} sets")
        rows = {at: sorted(operation(set(a[at]), set(b[at]))) for at in sorted({*a, *b})}
        indices = [(*at, place) for at, row in rows.items() for place in range(len(row))]
        return [
            np.array(indices, np.int64).reshape(-1, len(shape) + 1),
            np.array([item for row in rows.values() for item in row], T),
            np.array([*shape, max(map(len, rows.values()), default=0)], np.int64),
        ]

    return Op(name, Effects.NONE, infer=set_types, kernel=kernel)


def set_size_type(_indices: TensorType, _values: TensorType, shape: TensorType) -> TensorType:
    sizes = shape_from(shape)
    return TensorType(None, sizes and sizes[:-1])


def set_size(*tensor: Array, validate_indices: bool) -> Array:
    rows, shape = _sets(tensor, validate_indices)
    sizes = np.zeros(shape, np.int32)
    for at, row in rows.items():
        sizes[at] = len(set(row))
    return sizes


def _levenshtein(a: list[Any], b: list[Any]) -> int:
    costs = list(range(len(b) + 1))
    for length, item in enumerate(a, 1):
        above, costs = costs, [length]
        for place, other in enumerate(b):
            costs.append(min(above[place] + (item != other), above[place + 1] + 1, costs[-1] + 1))
    return costs[-1]


def edit_distance(*inputs: Array, normalize: bool) -> Array:
    guesses, truths = _sparse_rows(*inputs[:3]), _sparse_rows(*inputs[3:])
    distances = np.zeros(np.maximum(inputs[2], inputs[5])[:-1].tolist(), np.float32)
    for at in {*guesses, *truths}:
        distances[at] = np.float32(_levenshtein(guesses[at], truths[at])) / (len(truths[at]) if normalize else 1)
    return distances


def edit_distance_type(*inputs: TensorType) -> TensorType:
    guess, truth = inputs[2].constant, inputs[5].constant
    if guess is None or truth is None or guess.ndim != 1 or guess.shape != truth.shape:
        return TensorType(None)
    return TensorType(None, tuple(np.maximum(guess, truth)[:-1].tolist()))


OPS = [
    _set_operation("DenseToDenseSetOperation", 1),
    _set_operation("DenseToSparseSetOperation", 1),
    _set_operation("SparseToSparseSetOperation", 3),
    Op("SetSize", Effects.NONE, infer=set_size_type, kernel=set_size),
    Op("EditDistance", Effects.NONE, infer=edit_distance_type, kernel=edit_distance, costly=True),
]
