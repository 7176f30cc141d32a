"""Tensors from serialized Example messages."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ...errors import KernelError
from ...proto import schema
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar, vector
from ..common.row_partitions import by_output, row_splits, sparse_indices
from ..strings.split_join import raw

_LISTS = {dtypes.FLOAT32: "float_list", dtypes.INT64: "int64_list", dtypes.STRING: "bytes_list"}


def decoded(serialized: Array, kind: str) -> list[schema.Message]:
    try:
        return [schema.message(kind).FromString(item) for item in serialized.flat]
    except (DecodeError, UnicodeDecodeError):
        raise KernelError(f"an input is not a serialized {kind}") from None


def feature_values(feature: schema.Message, name: str, dtype: DType) -> list[Any] | None:
    kind = feature.WhichOneof("kind")
    if kind not in (None, _LISTS[dtype]):
        raise KernelError(f"the feature {name!r} is a {kind}, not a {_LISTS[dtype]}")
    return None if kind is None else list(getattr(feature, kind).value)


class Examples:
    """A batch of examples, or a single one, whose tensors then have no batch axis."""

    def __init__(self, serialized: Array) -> None:
        if serialized.ndim > 1:
            raise KernelError(f"the examples must be a scalar or a vector, not {dims.describe(serialized.shape)}")
        self.batched = serialized.ndim == 1
        self.features = [message.features.feature for message in decoded(serialized, "Example")]
        self.taken: set[bytes] = set()

    def column(self, key: bytes, dtype: DType) -> list[list[Any] | None]:
        """Each example's values, or None where it lacks the feature."""
        if key in self.taken:
            raise KernelError(f"the feature {key!r} is asked for twice")
        self.taken.add(key)
        name = key.decode(errors="replace")
        return [feature_values(found[name], name, dtype) if name in found else None for found in self.features]

    def ragged(self, key: bytes, dtype: DType, split_type: DType) -> tuple[Array, Array]:
        rows = [row or [] for row in self.column(key, dtype)]
        splits = row_splits(rows, split_type) if self.batched else np.zeros(0, split_type)
        return np.array(list(chain.from_iterable(rows)), dtype), splits

    def sparse(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        values, splits = self.ragged(key, dtype, dtypes.INT64)
        lengths: list[int] = np.diff(splits).tolist() if self.batched else [len(values)]
        indices, shape = sparse_indices(lengths), np.array([len(lengths), max(lengths, default=0)], np.int64)
        return (indices, values, shape) if self.batched else (indices[:, 1:].copy(), values, shape[1:])

    def dense(self, key: bytes, default: Array, shape: Shape | None) -> Array:
        rows = self.column(key, default.dtype)
        fixed, step = dims.static(shape), dims.static(shape and shape[1:])
        if fixed is not None:
            result = _fixed_length(key, rows, default, fixed)
        elif step is not None:
            result = _padded(key, rows, default, step)
        else:
            raise KernelError(f"in the shape {dims.describe(shape)} of {key!r}, only the first size may be unknown")
        return result if self.batched else result[0, ...]

    def tensors(
        self,
        sparse_keys: Sequence[bytes],
        sparse_types: list[DType],
        dense_keys: Sequence[bytes],
        defaults: list[Array],
        dense_shapes: list[Shape | None],
    ) -> list[Array]:
        if (len(sparse_keys), len(dense_keys)) != (len(sparse_types), len(defaults)):
            raise KernelError("there must be one key for each feature")
        sparse = map(self.sparse, sparse_keys, sparse_types)
        return [*by_output(sparse), *map(self.dense, dense_keys, defaults, dense_shapes)]


def _fixed_length(key: bytes, rows: list[list[Any] | None], default: Array, shape: tuple[int, ...]) -> Array:
    if default.size and default.shape != shape:
        raise KernelError(f"the default of {key!r} does not have the shape {dims.describe(shape)}")
    for row in rows:
        if row is None and not default.size:
            raise KernelError(f"an example lacks the feature {key!r}, which has no default")
        if row is not None and len(row) != math.prod(shape):
            raise KernelError(f"the feature {key!r} has {len(row)} values, not the shape {dims.describe(shape)}")
    fallback = default.reshape(-1).tolist()
    return np.array([fallback if row is None else row for row in rows], default.dtype).reshape(len(rows), *shape)


def _padded(key: bytes, rows: list[list[Any] | None], padding: Array, step: tuple[int, ...]) -> Array:
    if padding.size != 1:
        raise KernelError(f"the feature {key!r} varies in length, so its default must be one value to pad with")
    lists, stride = [row or [] for row in rows], math.prod(step)
    if not stride or any(len(row) % stride for row in lists):
        raise KernelError(f"the number of values of the feature {key!r} is not a multiple of {stride}")
    longest = max(map(len, lists), default=0)
    padded = [row + [padding.item()] * (longest - len(row)) for row in lists]
    return np.array(padded, padding.dtype).reshape(len(rows), longest // stride, *step)


def parsed_types(batch: Shape | None, sparse_count: int, dense_shapes: list[Shape | None]) -> list[TensorType]:
    rank = None if batch is None else len(batch) + 1
    sparse = [shape for shape in ((None, rank), (None,), (rank,)) for _ in range(sparse_count)]
    dense = [None if batch is None or shape is None else batch + shape for shape in dense_shapes]
    return [TensorType(None, shape) for shape in (*sparse, *dense)]


def _check_names(names: Array, serialized: Array) -> None:
    if names.size and names.shape != serialized.shape:
        raise KernelError("there must be one name for each example, or none")


def parse_types(serialized: TensorType, *_: object, Nsparse: int, dense_shapes: list[Shape | None]) -> list[TensorType]:
    return parsed_types((serialized.size,), Nsparse, dense_shapes)


def parse(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    *,
    sparse_types: list[DType],
    dense_shapes: list[Shape | None],
) -> list[Array]:
    vector(serialized, "the examples")
    _check_names(names, serialized)
    sparse, dense = ([scalar(key, "a key") for key in keys] for keys in (sparse_keys, dense_keys))
    return Examples(serialized).tensors(sparse, sparse_types, dense, defaults, dense_shapes)


def parse_v2_types(
    serialized: TensorType,
    *_: object,
    num_sparse: int,
    dense_shapes: list[Shape | None],
    ragged_value_types: list[DType],
) -> list[TensorType]:
    splits = 0 if serialized.rank == 0 else dims.total([serialized.size, 1])
    ragged = [TensorType(None, (size,)) for size in (None, splits) for _ in ragged_value_types]
    return [*parsed_types(serialized.shape, num_sparse, dense_shapes), *ragged]


def parse_v2(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    sparse_types: list[DType],
    dense_shapes: list[Shape | None],
    ragged_value_types: list[DType],
    ragged_split_types: list[DType],
) -> list[Array]:
    _check_names(names, serialized)
    if ragged_keys.size != len(ragged_value_types):
        raise KernelError("there must be one key for each ragged feature")
    examples = Examples(serialized)
    ragged = map(examples.ragged, ragged_keys.flat, ragged_value_types, ragged_split_types)
    others = examples.tensors([*sparse_keys.flat], sparse_types, [*dense_keys.flat], defaults, dense_shapes)
    return [*others, *by_output(ragged)]


def parse_single_types(*_: object, num_sparse: int, dense_shapes: list[Shape | None]) -> list[TensorType]:
    return parsed_types((), num_sparse, dense_shapes)


def parse_single(
    serialized: Array,
    defaults: list[Array],
    *,
    sparse_keys: list[str],
    dense_keys: list[str],
    sparse_types: list[DType],
    dense_shapes: list[Shape | None],
) -> list[Array]:
    scalar(serialized, "the example")
    sparse, dense = ([raw(key) for key in keys] for keys in (sparse_keys, dense_keys))
    return Examples(serialized).tensors(sparse, sparse_types, dense, defaults, dense_shapes)


OPS = [
    Op("ParseExample", Effects.NONE, infer=parse_types, kernel=parse, costly=True),
    Op("ParseExampleV2", Effects.NONE, infer=parse_v2_types, kernel=parse_v2, costly=True),
    Op("ParseSingleExample", Effects.NONE, infer=parse_single_types, kernel=parse_single, costly=True),
]
