"""Feature crosses: for each example, every way to pick one value from each column."""

from collections.abc import Callable
from itertools import product
from typing import Any

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ..common.checks import require_indices, require_rank
from ..common.resources import scalar
from ..common.row_partitions import sparse_matrix, sparse_matrix_types
from ..strings.hash_bucket import chained_fingerprint
from .sparse_tensor import require_ordered, require_sparse


def feature_columns(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array]
) -> list[list[Any]]:
    """Each column as its values for each example."""
    columns: list[list[Any]] = []
    for places, items, shape in zip(indices, values, shapes, strict=True):
        require_sparse(places, items, shape)
        if shape.size != 2:
            raise KernelError(f"a sparse column must be a matrix, not of the shape {shape.tolist()}")
        require_indices(places[:, 0], shape[0], "a row")
        require_ordered(places[:, :1], may_repeat=True)
        rows: list[list[Any]] = [[] for _ in range(shape[0])]
        for row, item in zip(places[:, 0].tolist(), items.tolist(), strict=True):
            rows[row].append(item)
        columns.append(rows)
    for matrix in dense:
        require_rank(matrix.shape, "a dense column", 2)
        columns.append(matrix.tolist())
    if len(set(map(len, columns))) > 1:
        raise KernelError("the columns must have the same number of rows")
    return columns


def joined(picked: tuple[bytes | int, ...], separator: bytes) -> bytes:
    return separator.join(item if isinstance(item, bytes) else b"%d" % item for item in picked)


def crossed(columns: list[list[Any]], combine: Callable[[tuple[Any, ...]], Any], dtype: DType) -> tuple[Array, ...]:
    return sparse_matrix([list(map(combine, product(*example))) for example in zip(*columns, strict=True)], dtype)


def cross(*inputs: list[Array], hashed_output: bool, num_buckets: int, hash_key: int) -> tuple[Array, ...]:
    if not hashed_output:
        return crossed(feature_columns(*inputs), lambda picked: joined(picked, b"_X_"), dtypes.STRING)
    buckets = num_buckets or 2**63 - 1
    return crossed(
        feature_columns(*inputs), lambda picked: chained_fingerprint(hash_key, picked) % buckets, dtypes.INT64
    )


def cross_v2(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], separator: Array
) -> tuple[Array, ...]:
    between = scalar(separator, "the separator")
    return crossed(
        feature_columns(indices, values, shapes, dense), lambda picked: joined(picked, between), dtypes.STRING
    )


OPS = [
    Op("SparseCross", Effects.NONE, infer=sparse_matrix_types, kernel=cross, costly=True),
    Op("SparseCrossV2", Effects.NONE, infer=sparse_matrix_types, kernel=cross_v2, costly=True),
]
