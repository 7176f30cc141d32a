"""Feature crosses with a salted hash, and of ragged columns. Neither is folded, since a cross can be of any size."""

from itertools import chain, product
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar, vector
from ..common.row_partitions import ragged_rows, row_splits, sparse_matrix_types
from ..strings.hash_bucket import chained_fingerprint, load_farmhash, siphash
from .sparse_cross import crossed, feature_columns, joined

_ALL_BUCKETS = 2**63 - 1


def cross_hashed(
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    num_buckets: Array,
    strong_hash: Array,
    salt: Array,
) -> tuple[Array, ...]:
    buckets: int = max(scalar(num_buckets, "num_buckets"), 0) or _ALL_BUCKETS
    strong, key, farmhash = scalar(strong_hash, "strong_hash"), vector(salt, "the salt"), load_farmhash()
    if len(key) != 2:
        raise KernelError(f"the salt must be two numbers, not {len(key)}")
    if strong and any(matrix.dtype != dtypes.STRING for matrix in dense):
        raise KernelError("TensorFlow has no strong hash of a dense column of integers")

    def hashed(item: bytes | int, is_sparse: bool) -> int:
        """TensorFlow hashes only the low four bytes of a sparse integer, and takes a dense one as its own hash."""
        if isinstance(item, int):
            if not is_sparse:
                return item % 2**64
            item = (item % 2**32).to_bytes(4, "little")
        return siphash(key, item) if strong else farmhash(item)

    columns = [
        [[hashed(item, position < len(indices)) for item in row] for row in column]
        for position, column in enumerate(feature_columns(indices, values, shapes, dense))
    ]
    return crossed(columns, lambda picked: chained_fingerprint(picked[0], picked[1:]) % buckets, dtypes.INT64)


def ragged_cross_types(*_: object) -> list[TensorType]:
    return [TensorType(None, (None,))] * 2


def ragged_cross(
    ragged_values: list[Array],
    ragged_splits: list[Array],
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    *,
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> list[Array]:
    """The type of the result, and not `hashed_output`, decides whether TensorFlow hashes."""
    by_kind = {
        "R": [ragged_rows(*parts) for parts in zip(ragged_values, ragged_splits, strict=True)],
        "S": feature_columns(indices, values, shapes, []),
        "D": feature_columns([], [], [], dense),
    }
    if sorted(input_order) != sorted(kind for kind, columns in by_kind.items() for _ in columns):
        raise KernelError(f"the order {input_order!r} must have an R, S or D for each column")
    columns = [by_kind[kind].pop(0) for kind in input_order]
    if len(set(map(len, columns))) > 1:
        raise KernelError("the columns must have the same number of rows")

    def combined(picked: tuple[Any, ...]) -> bytes | int:
        if out_values_type == dtypes.STRING:
            return joined(picked, b"_X_")
        return chained_fingerprint(hash_key, picked) % (num_buckets or _ALL_BUCKETS)

    rows = [list(map(combined, product(*example))) for example in zip(*columns, strict=True)]
    return [np.array(list(chain.from_iterable(rows)), out_values_type), row_splits(rows, out_row_splits_type)]


OPS = [
    Op("SparseCrossHashed", Effects.NONE, infer=sparse_matrix_types, kernel=cross_hashed, foldable=False),
    Op("RaggedCross", Effects.NONE, infer=ragged_cross_types, kernel=ragged_cross, foldable=False),
]
