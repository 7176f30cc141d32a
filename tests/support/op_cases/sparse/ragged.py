import numpy as np

from .. import ANY, INDICES


def ragged(draw):
    """The row splits of each ragged axis, and the values."""
    count, nested_splits, dtype = draw.integer(0, 4), [], draw.choice(INDICES)
    for _ in range(draw.integer(1, 3)):
        nested_splits.append(np.cumsum([0, *draw.rng.integers(0, 4, count)]).astype(dtype))
        count = int(nested_splits[-1][-1])
    return nested_splits, draw.array(draw.choice(ANY), (count, *draw.shape(0, 2)))


def range_(draw):
    dtype, rows = draw.choice([np.float32, np.float64, *INDICES]), draw.integer(0, 4)
    starts, limits, deltas = (draw.array(dtype, draw.choice([(), (), (rows,), (rows,), (2,)])) for _ in range(3))
    return {"starts": starts, "limits": limits, "deltas": deltas, "Tsplits": np.dtype(draw.choice(INDICES))}


def gather(draw):
    draw.shape_depends_on_data = True
    nested_splits, values = ragged(draw)
    indices = draw.rng.integers(-draw.flag(0.1), max(nested_splits[0].size - 1, 1), draw.shape(1, 3))
    return {
        "params_nested_splits": nested_splits,
        "params_dense_values": values,
        "indices": indices.astype(draw.choice(INDICES)),
        "OUTPUT_RAGGED_RANK": len(nested_splits) + indices.ndim - 1,
    }


def to_sparse(draw):
    nested_splits, values = ragged(draw)
    if draw.flag(0.1):
        nested_splits[0] += 1
    return {"rt_nested_splits": nested_splits, "rt_dense_values": values}


def to_tensor(draw):
    partitions, values = ragged(draw)
    shape = [draw.choice([-1, draw.integer(0, 5)]) for _ in range(len(partitions) + 1)]
    shape += [draw.choice([-1, size + draw.flag(0.1)]) for size in values.shape[1:]]
    kinds = ["ROW_SPLITS"] * len(partitions)
    if draw.flag():
        kinds = ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(partitions)
        row_ids = [np.repeat(np.arange(splits.size - 1, dtype=splits.dtype), np.diff(splits)) for splits in partitions]
        partitions = [np.array(partitions[0].size - 1, partitions[0].dtype), *row_ids]
    return {
        "shape": np.array(draw.choice([-1, -1, shape, shape, shape, shape[1:]]), draw.choice(INDICES)),
        "values": values,
        "default_value": draw.array(values.dtype, draw.broadcastable(values.shape[1:])),
        "row_partition_tensors": partitions,
        "row_partition_types": kinds,
    }


CASES = {
    "RaggedRange": range_,
    "RaggedGather": gather,
    "RaggedTensorToSparse": to_sparse,
    "RaggedTensorToTensor": to_tensor,
}
