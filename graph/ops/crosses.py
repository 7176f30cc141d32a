"""Feature crosses: for each example, every way to pick one value from each column."""

from itertools import chain, product
from typing import Any

import numpy as np

from .. import dtypes
from ..dtypes import Array
from ..errors import KernelError
from ..op import Effects, Op
from ..tensor_type import TensorType
from .hashing import chained_fingerprint
from .operands import require_indices, require_rank
from .sparse import require_sparse
from .state import scalar
from .strings import sparse_indices


def _columns(indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array]) -> list[list[Any]]:
    """Each column as its values for each example."""
    columns: list[list[Any]] = []
    for places, items, shape in zip(indices, values, shapes, strict=True):
        require_sparse(places, items, shape)
        if shape.size != 2:
            raise KernelError(f"a sparse column must be a matrix, not of the shape {shape.tolist()}")
        require_indices(places[:, 0], shape[0], "a row")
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


def _joined(picked: tuple[bytes | int, ...], separator: bytes) -> bytes:
    return separator.join(item if isinstance(item, bytes) else b"%d" % item for item in picked)


def _crossed(columns: list[list[Any]]) -> tuple[Array, list[tuple[Any, ...]], Array]:
    rows = [list(product(*example)) for example in zip(*columns, strict=True)]
    lengths = [len(row) for row in rows]
    shape = np.array([len(rows), max(lengths, default=0)], np.int64)
    return sparse_indices(lengths), list(chain.from_iterable(rows)), shape


def cross_types(*_: object) -> list[TensorType]:
    return [TensorType(None, shape) for shape in ((None, 2), (None,), (2,))]


def cross(*columns: list[Array], hashed_output: bool, num_buckets: int, hash_key: int) -> list[Array]:
    indices, picks, shape = _crossed(_columns(*columns))
    if not hashed_output:
        return [indices, np.array([_joined(picked, b"_X_") for picked in picks], dtypes.STRING), shape]
    buckets = num_buckets or 2**63 - 1
    return [indices, np.array([chained_fingerprint(hash_key, picked) % buckets for picked in picks], np.int64), shape]


def cross_v2(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], separator: Array
) -> list[Array]:
    places, picks, shape = _crossed(_columns(indices, values, shapes, dense))
    between = scalar(separator, "the separator")
    return [places, np.array([_joined(picked, between) for picked in picks], dtypes.STRING), shape]


OPS = [
    Op("SparseCross", Effects.NONE, infer=cross_types, kernel=cross),
    Op("SparseCrossV2", Effects.NONE, infer=cross_types, kernel=cross_v2),
]
