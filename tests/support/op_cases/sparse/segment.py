import numpy as np

from .. import FLOATS, INDICES, NUMBERS, REALS
from ..common.elementwise import tensor


def sorted_ids(draw, length):
    """Sorted and not negative, but for a few."""
    ids = draw.rng.integers(-draw.flag(0.05), 5, length).astype(draw.choice(INDICES))
    return ids if draw.flag(0.05) else np.sort(ids)


def segment(dtypes):
    def case(draw):
        data = tensor(draw, draw.choice(dtypes), draw.shape(1, 3))
        return {"data": data, "segment_ids": sorted_ids(draw, len(data) + draw.flag(0.05))}

    return case


def unsorted_segment(dtypes):
    def case(draw):
        data, count = tensor(draw, draw.choice(dtypes), draw.shape(0, 3)), draw.integer(0, 4)
        shape = (5,) if draw.flag(0.05) else data.shape[: draw.integer(0, data.ndim)]
        ids = np.array(draw.rng.integers(-1, count + draw.flag(0.1), shape), draw.choice(INDICES))
        return {"data": data, "segment_ids": ids, "num_segments": np.array(count, draw.choice(INDICES))}

    return case


def some_indices(draw, limit, length):
    return draw.rng.integers(-draw.flag(0.05), max(limit, 1) + draw.flag(0.05), length).astype(draw.choice(INDICES))


def sparse_segment(draw):
    data, length = tensor(draw, draw.choice(FLOATS), draw.shape(1, 3)), draw.integer(0, 12)
    indices = some_indices(draw, len(data), length + draw.flag(0.05))
    return {"data": data, "indices": indices, "segment_ids": sorted_ids(draw, length)}


def counted_sparse_segment(draw):
    return {**sparse_segment(draw), "num_segments": np.array(draw.integer(4, 7), draw.choice(INDICES))}


def sparse_segment_grad(draw):
    gradients = tensor(draw, draw.choice(FLOATS), draw.shape(1, 3))
    length, rows = draw.integer(1, 6), draw.integer(0, 5)  # with no indices, TensorFlow returns uninitialized memory
    return {
        "grad": gradients,
        "indices": some_indices(draw, rows, length),
        "segment_ids": np.sort(some_indices(draw, len(gradients), length)),
        "output_dim0": np.int32(rows),
    }


def used_rows_grad(draw):
    arguments = sparse_segment_grad(draw)
    draw.shape_depends_on_data = True
    return {"dense_output_dim0": arguments.pop("output_dim0"), **arguments}


SPARSE = ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"]


def segment_join(draw):
    shape = draw.shape(1, 3, empty=False)
    ids = draw.rng.integers(0, 3, shape[: draw.integer(1, len(shape))])
    count = np.int32(draw.choice([2, 3, 4, 4]))
    return {
        "inputs": draw.array(object, shape),
        "segment_ids": ids,
        "num_segments": count,
        "separator": "-" * draw.flag(),
    }


CASES = {
    **dict.fromkeys(["SegmentSum", "SegmentMean", "SegmentProd"], segment(NUMBERS)),
    **dict.fromkeys(["SegmentMax", "SegmentMin"], segment(REALS)),
    **dict.fromkeys(["UnsortedSegmentSum", "UnsortedSegmentProd"], unsorted_segment(NUMBERS)),
    **dict.fromkeys(["UnsortedSegmentMax", "UnsortedSegmentMin"], unsorted_segment(REALS)),
    **dict.fromkeys(SPARSE, sparse_segment),
    **{f"{name}WithNumSegments": counted_sparse_segment for name in SPARSE},
    **{f"{name}Grad": sparse_segment_grad for name in SPARSE},
    "UnsortedSegmentJoin": segment_join,
    **{f"{name}GradV2": used_rows_grad for name in SPARSE},
}
