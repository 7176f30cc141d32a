"""Ragged tensors packed into variants, which is how they pass through map_fn and TensorLists."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from attrs import frozen

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import box, check_dtype, zeros
from ..common.row_partitions import nested_lengths


@frozen(eq=False)
class Ragged:
    splits: tuple[Array, ...]  # outermost first
    values: Array

    def held(self) -> Iterable[Array]:
        return (*self.splits, self.values)

    def rows(self, start: int, end: int) -> "Ragged":
        splits: list[Array] = []
        for level in self.splits:
            splits.append(level[start : end + 1] - level[start])
            start, end = level[start], level[end]
        return Ragged(tuple(splits), self.values[start:end].copy())

    @property
    def row_count(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)


def packed_type(splits: list[TensorType], values: TensorType, *, batched_input: bool) -> TensorType:
    if not batched_input:
        return TensorType(dtypes.VARIANT, ())
    size = splits[0].size if splits else values.shape[0] if values.shape else None
    return TensorType(dtypes.VARIANT, (size - bool(splits) if isinstance(size, int) else None,))


def pack(splits: list[Array], values: Array, *, batched_input: bool) -> Array:
    nested_lengths(splits, values)
    whole = Ragged(tuple(level.copy() for level in splits), values.copy())
    if not batched_input:
        return box(whole, dtypes.VARIANT)
    result = zeros((whole.row_count,), dtypes.VARIANT)
    inner = Ragged(whole.splits[1:], whole.values)
    for row, bounds in enumerate(pairwise(splits[0].tolist() if splits else range(len(values) + 1))):
        result["variant"][row] = inner.rows(*bounds) if splits else Ragged((), values[row, ...].copy())
    return result


def unpacked_types(_packed: TensorType, *, output_ragged_rank: int) -> list[TensorType]:
    return [*[TensorType(None, (None,))] * output_ragged_rank, TensorType(None)]


def unpack(packed: Array, *, output_ragged_rank: int, Tvalues: DType, Tsplits: DType) -> list[Array]:
    parts: list[Ragged] = packed["variant"].reshape(-1).tolist()
    depth = max(output_ragged_rank - packed.ndim, 0)
    for part in parts:
        if type(part) is not Ragged or len(part.splits) != depth:
            raise KernelError(f"an element is not a ragged tensor with {depth} ragged dimensions")
        check_dtype(part.values.dtype, Tvalues, "the ragged tensor")
    if not packed.ndim:
        return [*(level.astype(Tsplits) for level in parts[0].splits), parts[0].values.copy()]
    if not output_ragged_rank and packed.ndim == 1 and parts:
        return [np.stack([part.values for part in parts])]
    lengths = [np.full(math.prod(packed.shape[:axis]), packed.shape[axis]) for axis in range(1, packed.ndim)]
    lengths.append(np.array([part.row_count for part in parts], np.int64))
    lengths += [
        np.concatenate([np.zeros(0, np.int64), *(np.diff(part.splits[level]) for part in parts)])
        for level in range(depth)
    ]
    filled = [part.values for part in parts if len(part.values)] or [part.values for part in parts[:1]]
    values = np.concatenate(filled) if filled else zeros((0,), Tvalues)
    return [*(np.concatenate([[0], level.cumsum()]).astype(Tsplits) for level in lengths), values]


OPS = [
    Op("RaggedTensorToVariant", Effects.NONE, infer=packed_type, kernel=pack),
    Op("RaggedTensorFromVariant", Effects.NONE, infer=unpacked_types, kernel=unpack),
]
