import numpy as np

from .. import INDICES
from .sparse_tensor import sparse

WEIGHTS = [np.float32, np.float64, *INDICES]


def binned(draw, dtype, shape):
    values = np.array(draw.rng.integers(-draw.flag(0.1), 7, shape), dtype)
    weights = draw.array(draw.choice(WEIGHTS), draw.choice([shape, (0,)]))
    return values, {"size": np.array(draw.integer(-1, 8), dtype), "weights": weights}


def bincount(draw):
    values, rest = binned(draw, np.int32, draw.shape(0, 3))
    return {"arr": values, **rest}


def dense_bincount(draw):
    values, rest = binned(draw, draw.choice(INDICES), draw.shape(1, 2))
    return {"input": values, **rest, "binary_output": draw.flag()}


def ragged_bincount(draw):
    splits = np.cumsum([0, *draw.rng.integers(0, 4, draw.integer(0, 4))])
    values, rest = binned(draw, draw.choice(INDICES), (splits[-1] + draw.flag(0.05),))
    return {"splits": splits, "values": values, **rest, "binary_output": draw.flag()}


def sparse_bincount(draw):
    indices, _, shape = sparse(draw, np.int32, draw.shape(1, 2, empty=False))
    values, rest = binned(draw, draw.choice(INDICES), (len(indices),))
    return {"indices": indices, "values": np.abs(values), "dense_shape": shape, **rest, "binary_output": draw.flag()}


def histogram(draw):
    dtype = draw.choice([np.float32, np.float64, np.int32])
    bounds = np.array([draw.integer(-4, 0), draw.integer(0, 5)], dtype)
    return {"values": draw.array(dtype), "value_range": bounds, "nbins": np.int32(draw.integer(0, 7))}


CASES = {
    "Bincount": bincount,
    "DenseBincount": dense_bincount,
    "RaggedBincount": ragged_bincount,
    "SparseBincount": sparse_bincount,
    "HistogramFixedWidth": histogram,
}
