"""Tensors from serialized SequenceExample messages: a context, and features that have a value for each step."""

from itertools import chain
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar, vector, zeros
from ..common.row_partitions import by_output, row_splits, sparse_indices
from .parse_example import Examples, decoded, feature_values, parsed_types


class _Sequences:
    """Each method's tensors lack the batch axis if there is a single example."""

    def __init__(self, serialized: Array) -> None:
        self.batched = serialized.ndim == 1
        self.lists = [message.feature_lists.feature_list for message in decoded(serialized, "SequenceExample")]

    def steps(self, key: bytes, dtype: DType, may_lack: bool = True) -> list[list[list[Any]]]:
        """For each example and step, the values."""
        name = key.decode(errors="replace")
        if not may_lack and any(name not in lists for lists in self.lists):
            raise KernelError(f"an example lacks the feature list {name!r}")
        return [[feature_values(step, name, dtype) or [] for step in lists[name].feature] for lists in self.lists]

    def ragged(self, key: bytes, dtype: DType, split_type: DType) -> tuple[Array, Array, Array]:
        examples = self.steps(key, dtype)
        steps = list(chain.from_iterable(examples))
        values = np.array(list(chain.from_iterable(steps)), dtype)
        return values, row_splits(examples, split_type), row_splits(steps, split_type)

    def sparse(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        values, outer, inner = self.ragged(key, dtype, dtypes.INT64)
        step_counts, value_counts = np.diff(outer).tolist(), np.diff(inner).tolist()
        steps, places = sparse_indices(value_counts).T
        indices = np.column_stack([sparse_indices(step_counts)[steps], places])
        shape = np.array([len(step_counts), max(step_counts, default=0), max(value_counts, default=0)], np.int64)
        return (indices, values, shape) if self.batched else (indices[:, 1:].copy(), values, shape[1:])

    def dense(self, key: bytes, dtype: DType, shape: Shape | None, may_lack: bool) -> tuple[Array, Array]:
        examples, sizes = self.steps(key, dtype, may_lack), dims.static(shape)
        if sizes is None or any(len(step) != dims.product(sizes) for steps in examples for step in steps):
            raise KernelError(f"a step of the feature list {key!r} does not have the shape {dims.describe(shape)}")
        lengths = np.array([len(steps) for steps in examples], np.int64)
        padded = zeros((len(examples), lengths.max(initial=0), *sizes), dtype)
        for row, steps in enumerate(examples):
            padded[row, : len(steps)] = np.array(steps, dtype).reshape(len(steps), *sizes)
        return (padded, lengths) if self.batched else (padded[0], lengths.reshape(()))


def parse_types(
    serialized: TensorType,
    *_: object,
    Ncontext_sparse: int,
    context_dense_shapes: list[Shape | None],
    context_ragged_value_types: list[DType],
    Nfeature_list_sparse: int,
    feature_list_dense_shapes: list[Shape | None],
    feature_list_ragged_value_types: list[DType],
) -> list[TensorType]:
    batch, flat = serialized.shape, TensorType(None, (None,))
    return [
        *parsed_types(batch, Ncontext_sparse, context_dense_shapes),
        *[flat] * (2 * len(context_ragged_value_types)),
        *parsed_types(None if batch is None else (*batch, None), Nfeature_list_sparse, feature_list_dense_shapes),
        *[TensorType(None, batch)] * len(feature_list_dense_shapes),
        *[flat] * (3 * len(feature_list_ragged_value_types)),
    ]


def parse(
    serialized: Array,
    _names: Array,
    context_sparse: Array,
    context_dense: Array,
    context_ragged: Array,
    sparse: Array,
    dense: Array,
    ragged: Array,
    may_lack: Array,
    defaults: list[Array],
    *,
    context_sparse_types: list[DType],
    context_dense_shapes: list[Shape | None],
    context_ragged_value_types: list[DType],
    context_ragged_split_types: list[DType],
    feature_list_sparse_types: list[DType],
    feature_list_dense_types: list[DType],
    feature_list_dense_shapes: list[Shape | None],
    feature_list_ragged_value_types: list[DType],
    feature_list_ragged_split_types: list[DType],
) -> list[Array]:
    kinds = (context_ragged_value_types, feature_list_sparse_types, feature_list_ragged_value_types)
    if [context_ragged.size, sparse.size, ragged.size] != [*map(len, kinds)]:
        raise KernelError("there must be one key for each feature")
    if not dense.size == may_lack.size == len(feature_list_dense_types):
        raise KernelError("there must be one key, and one flag, for each dense feature list")
    context, lists = Examples(serialized), _Sequences(serialized)  # on the wire, a context is an Example's features
    context_rows = map(context.ragged, context_ragged.flat, context_ragged_value_types, context_ragged_split_types)
    rows = map(lists.ragged, ragged.flat, feature_list_ragged_value_types, feature_list_ragged_split_types)
    padded = map(lists.dense, dense.flat, feature_list_dense_types, feature_list_dense_shapes, may_lack.flat)
    return [
        *context.tensors(
            [*context_sparse.flat], context_sparse_types, [*context_dense.flat], defaults, context_dense_shapes
        ),
        *by_output(context_rows),
        *by_output(map(lists.sparse, sparse.flat, feature_list_sparse_types)),
        *by_output(padded),
        *by_output(rows),
    ]


def parse_single_types(
    *_: object,
    Ncontext_sparse: int,
    context_dense_shapes: list[Shape | None],
    Nfeature_list_sparse: int,
    feature_list_dense_shapes: list[Shape | None],
) -> list[TensorType]:
    context = parsed_types((), Ncontext_sparse, context_dense_shapes)
    return context + parsed_types((None,), Nfeature_list_sparse, feature_list_dense_shapes)


def parse_single(
    serialized: Array,
    may_lack: Array,
    context_sparse: list[Array],
    context_dense: list[Array],
    sparse: list[Array],
    dense: list[Array],
    defaults: list[Array],
    _name: Array,
    *,
    context_sparse_types: list[DType],
    context_dense_shapes: list[Shape | None],
    feature_list_sparse_types: list[DType],
    feature_list_dense_types: list[DType],
    feature_list_dense_shapes: list[Shape | None],
) -> list[Array]:
    def texts(keys: list[Array]) -> list[bytes]:
        return [scalar(key, "a key") for key in keys]

    scalar(serialized, "the example")
    context, lists = Examples(serialized), _Sequences(serialized)
    optional = [key in vector(may_lack, "the optional keys") for key in texts(dense)]
    padded = map(lists.dense, texts(dense), feature_list_dense_types, feature_list_dense_shapes, optional)
    return [
        *context.tensors(
            texts(context_sparse), context_sparse_types, texts(context_dense), defaults, context_dense_shapes
        ),
        *by_output(map(lists.sparse, texts(sparse), feature_list_sparse_types)),
        *(values for values, _ in padded),
    ]


OPS = [
    Op("ParseSequenceExampleV2", Effects.NONE, infer=parse_types, kernel=parse, costly=True),
    Op("ParseSingleSequenceExample", Effects.NONE, infer=parse_single_types, kernel=parse_single, costly=True),
]
