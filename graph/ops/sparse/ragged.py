"""Ragged tensors: flat values, and for each ragged axis a partition of them into rows."""

import math

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import folding
from ..common.checks import element, require_indices, require_rank, small_constant
from ..common.elementwise import stored
from ..common.row_partitions import nested_lengths, row_lengths, rows_and_columns


def _splits(lengths: Array, dtype: DType) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(dtype)


def _range_lengths(starts: Array, limits: Array, deltas: Array) -> Array:
    if max(starts.ndim, limits.ndim, deltas.ndim) > 1 or len({x.size for x in (starts, limits, deltas) if x.ndim}) > 1:
        raise ShapeError("the starts, limits and deltas must be scalars, or vectors of one length")
    starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
    if not deltas.all():
        raise ShapeError("a range cannot have a delta of 0")
    if dtypes.is_integer(starts.dtype):
        lengths = -((starts.astype(object) - limits) // deltas)  # Python's integers do not wrap
    else:
        with np.errstate(all="ignore"):
            lengths = np.ceil((limits - starts) / deltas)
    lengths = np.maximum(lengths, 0)
    if not lengths.sum() < 2**31:
        raise ShapeError("the ranges are too long")
    return lengths.astype(np.int64)


def range_types(starts: TensorType, limits: TensorType, deltas: TensorType) -> list[TensorType]:
    operands = (starts, limits, deltas)
    rows: Dim = 1 if all(x.shape == () for x in operands) else None
    for x in operands:
        rows = dims.merge(rows, x.shape[0]) if x.shape else rows
    known = [values for values in map(small_constant, operands) if values is not None]
    count = int(_range_lengths(*known).sum()) if len(known) == len(operands) else None
    return [TensorType(None, (dims.total((rows, 1)),)), TensorType(starts.dtype, (count,))]


def range_(starts: Array, limits: Array, deltas: Array, *, Tsplits: DType) -> list[Array]:
    lengths = _range_lengths(starts, limits, deltas)
    rows, columns = rows_and_columns(lengths)
    first, step = (np.broadcast_to(x, lengths.shape)[rows] for x in (starts, deltas))
    splits = _splits(lengths, Tsplits)
    if dtypes.is_integer(starts.dtype):
        return [splits, stored(first + columns * step, starts.dtype)]
    values = np.where(columns == 0, first, step)
    for row in np.split(values, splits[1:-1]):
        np.cumsum(row, out=row)  # TensorFlow adds step by step, and rounds each time
    return [splits, values]


def to_sparse_types(nested_splits: list[TensorType], values: TensorType) -> list[TensorType]:
    rank = None if values.rank is None else len(nested_splits) + values.rank
    return [
        TensorType(dtypes.INT64, (values.size, rank)),
        TensorType(values.dtype, (values.size,)),
        TensorType(dtypes.INT64, (rank,)),
    ]


def to_sparse(nested_splits: list[Array], values: Array) -> list[Array]:
    shape = [nested_splits[0].size - 1]
    indices = np.arange(shape[0])[:, None]
    for lengths in nested_lengths(nested_splits, values):
        rows, columns = rows_and_columns(lengths)
        indices = np.column_stack([indices[rows], columns])
        shape.append(lengths.max(initial=0))
    for size in values.shape[1:]:
        rows, columns = rows_and_columns(np.full(len(indices), size))
        indices = np.column_stack([indices[rows], columns])
    return [stored(indices, dtypes.INT64), values.flatten(), np.array([*shape, *values.shape[1:]], np.int64)]


def gather_types(
    nested_splits: list[TensorType], values: TensorType, indices: TensorType, *, OUTPUT_RAGGED_RANK: int
) -> list[TensorType]:
    shape = (None, *values.shape[1:]) if values.shape else None
    return [*[TensorType.of_rank(None, 1)] * OUTPUT_RAGGED_RANK, TensorType(values.dtype, shape)]


def gather(nested_splits: list[Array], values: Array, indices: Array, *, Tsplits: DType) -> list[Array]:
    results = [
        _splits(np.full(math.prod(indices.shape[:axis]), indices.shape[axis]), Tsplits)
        for axis in range(1, indices.ndim)
    ]
    counts = [*(splits.size - 1 for splits in nested_splits[1:]), len(values)]
    if any(splits.max(initial=0) > count for splits, count in zip(nested_splits, counts, strict=True)):
        raise KernelError("the row splits point past what they divide")
    chosen = indices.ravel()
    for splits in nested_splits:
        require_indices(chosen, splits.size - 1, "the indices")
        lengths = row_lengths(splits)[chosen]
        results.append(_splits(lengths, Tsplits))
        rows, columns = rows_and_columns(lengths)
        chosen = splits[chosen][rows] + columns
    return [*results, values[chosen]]


def _placed(kind: str, partition: Array, most: int) -> tuple[Array, Array]:
    """The row and the column of each value that a partition divides."""
    if kind == "ROW_SPLITS":
        lengths = row_lengths(partition)
        if partition[-1] > most:
            raise KernelError(f"the row splits end at {partition[-1]}, past all that there is to divide")
        return rows_and_columns(lengths)
    if (np.diff(partition) < 0).any():
        raise KernelError("the row ids must never fall")
    run_starts = np.flatnonzero(np.diff(partition, prepend=-1))
    return partition, rows_and_columns(np.diff(run_starts, append=partition.size))[1]


def _ragged_kinds(kinds: list[str], partitions: int) -> list[str]:
    """The kinds of partition, less the leading row count that row ids need."""
    ragged = kinds[1:] if kinds[:1] == ["FIRST_DIM_SIZE"] else kinds
    supported = ragged and set(ragged) <= {"ROW_SPLITS", "VALUE_ROWIDS"} and kinds[0] != "VALUE_ROWIDS"
    if not supported or len(kinds) != partitions:
        raise ShapeError(f"{partitions} row partitions of the types {kinds} do not make a ragged tensor")
    return ragged


def _widest_row(kind: str, partition: Array) -> int:
    if kind == "ROW_SPLITS":
        return int(np.diff(partition.ravel()).max(initial=0))
    return int(np.unique(partition, return_counts=True)[1].max(initial=0))


def to_tensor_type(
    shape: TensorType,
    values: TensorType,
    _default: TensorType,
    partitions: list[TensorType],
    *,
    row_partition_types: list[str],
) -> TensorType:
    kinds = _ragged_kinds(row_partition_types, len(partitions))
    stated = shape.elements if shape.rank == 1 else None
    if values.shape is None and stated is None:
        return TensorType(values.dtype)
    first = partitions[0]
    length = dims.known(first.size)
    natural: list[Dim] = [element(first) if len(kinds) < len(partitions) else length - 1 if length else None]
    for kind, partition in zip(kinds, map(small_constant, partitions[-len(kinds) :]), strict=True):
        natural.append(None if partition is None else _widest_row(kind, partition))
    if stated is None:
        stated = (-1 if shape.rank == 0 else None,) * (len(kinds) + (values.rank or 0))
    outer = tuple(found if size == -1 else size for size, found in zip(stated, natural, strict=False))
    inner = tuple(None if size == -1 else size for size in stated[len(natural) :])
    if len(outer) < len(natural) or any(isinstance(size, int) and size < 0 for size in outer + inner):
        raise ShapeError(f"{dims.describe(stated)} is not a shape for this ragged tensor")
    return TensorType(values.dtype, outer + (dims.merge_shapes(inner, values.shape and values.shape[1:]) or ()))


def to_tensor(
    shape: Array, values: Array, default: Array, partitions: list[Array], *, row_partition_types: list[str]
) -> Array:
    kinds = _ragged_kinds(row_partition_types, len(partitions))
    row_count = partitions[0].item() if len(kinds) < len(partitions) else partitions[0].size - 1
    levels = list(zip(kinds, partitions[-len(kinds) :], strict=True))
    for _, partition in levels:
        require_rank(partition.shape, "a row partition", 1)
    natural = [row_count, *(_widest_row(*level) for level in levels), *values.shape[1:]]
    stated: list[int] = [-1] * len(natural) if shape.tolist() == -1 else shape.tolist()
    if shape.ndim > 1 or np.shape(stated) != (len(natural),):
        raise KernelError(f"the shape must be -1 or have {len(natural)} elements")
    sizes = [found if size == -1 else size for size, found in zip(stated, natural, strict=True)]
    if tuple(sizes[len(levels) + 1 :]) != values.shape[1:]:
        raise KernelError(f"the shape {stated} does not end like that of the values, {dims.describe(values.shape)}")
    fits = dims.broadcast(default.shape, values.shape[1:]) == values.shape[1:]
    if not fits or any(a not in (1, b) for a, b in zip(default.shape, values.shape[1:], strict=False)):
        # TensorFlow checks from the first axis on, and then broadcasts from the last.
        raise KernelError(f"a default of shape {dims.describe(default.shape)} does not suit the values")
    dense = np.full(sizes, np.broadcast_to(default, values.shape[1:]), values.dtype)
    if not dense.size:
        return dense
    most = max(len(values), *(partition.size for partition in partitions))
    cells, columns = _placed(*levels[0], most)  # not from a range of all rows: their number is only a claim
    require_indices(cells, row_count, "the row partition")
    cells, inside = cells * sizes[1] + columns, (cells < sizes[0]) & (columns < sizes[1])
    for level, width in zip(levels[1:], sizes[2:], strict=False):
        rows, columns = _placed(*level, most)
        require_indices(rows, len(cells), "the row partition")
        cells, inside = cells[rows] * width + columns, inside[rows] & (columns < width)
    if len(cells) > len(values):
        raise KernelError(f"the row partitions need {len(cells)} values, and there are {len(values)}")
    dense.reshape(-1, *values.shape[1:])[cells[inside]] = values[: len(cells)][inside]
    return dense


OPS = [
    Op("RaggedRange", Effects.NONE, infer=range_types, kernel=range_, costly=folding.unsized),
    Op("RaggedGather", Effects.NONE, infer=gather_types, kernel=gather, costly=True),
    Op("RaggedTensorToSparse", Effects.NONE, infer=to_sparse_types, kernel=to_sparse),
    Op("RaggedTensorToTensor", Effects.NONE, infer=to_tensor_type, kernel=to_tensor, costly=folding.unsized),
]
