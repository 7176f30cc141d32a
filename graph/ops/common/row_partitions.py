"""Rows of differing lengths, in the forms that sparse and ragged tensors give them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from ...errors import KernelError
from ...tensors import dims
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from .resources import vector


def rows_and_columns(lengths: Array) -> tuple[Array, Array]:
    """Where each value stands, in rows of these lengths."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def sparse_indices(lengths: list[int]) -> Array:
    return np.stack(rows_and_columns(np.array(lengths, np.int64)), axis=1)


def sparse_matrix(rows: Sequence[list[Any]], dtype: DType) -> tuple[Array, Array, Array]:
    """Its indices, values and dense shape."""
    lengths = [len(row) for row in rows]
    shape = np.array([len(rows), max(lengths, default=0)], np.int64)
    return sparse_indices(lengths), np.array(list(chain.from_iterable(rows)), dtype), shape


def sparse_matrix_types(*_: object) -> list[TensorType]:
    return [TensorType(None, shape) for shape in ((None, 2), (None,), (2,))]


def row_splits(rows: Iterable[list[Any]], dtype: DType) -> Array:
    return np.array(list(accumulate(map(len, rows), initial=0)), dtype)


def row_lengths(splits: Array) -> Array:
    if splits.ndim != 1 or not splits.size or splits[0] != 0 or (np.diff(splits) < 0).any():
        raise KernelError("the row splits must be a vector that starts at 0 and never falls")
    return np.diff(splits)


def nested_lengths(nested_splits: list[Array], values: Array) -> list[Array]:
    """The lengths of the rows at each level of a ragged tensor, outermost first."""
    levels = [row_lengths(splits) for splits in nested_splits]
    for lengths, divided in pairwise([*levels, values]):
        if divided.shape[:1] != (lengths.sum(),):
            raise KernelError("each row splits must end at the number of rows in the next, or of values")
    return levels


def ragged_rows(values: Array, splits: Array) -> list[list[Any]]:
    nested_lengths([splits], values)
    items = vector(values, "the values")
    return [items[start:end] for start, end in pairwise(splits.tolist())]


def pieces(value: Array, lengths: Array) -> list[Array]:
    """Copies of consecutive runs along the first axis."""
    counts: list[int] = vector(lengths, "the lengths")
    if min(counts, default=0) < 0 or value.shape[:1] != (sum(counts),):
        raise KernelError(f"the lengths do not divide up the rows of {dims.describe(value.shape)}")
    return [value[start:end].copy() for start, end in pairwise(accumulate(counts, initial=0))]


def by_output(tensors: Iterable[Sequence[Array]]) -> list[Array]:
    """Several sparse or ragged tensors as an op gives them: the first part of each, then the second, and so on."""
    return list(chain.from_iterable(zip(*tensors, strict=True)))
