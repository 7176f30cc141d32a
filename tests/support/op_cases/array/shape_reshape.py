import math

import numpy as np

from .. import INDICES
from .index_operands import faulty, signed_axis, tensor


def measured(draw):
    return {"input": tensor(draw), "out_type": np.dtype(draw.choice(INDICES))}


def regrouped(draw, shape):
    sizes = list(shape)
    if draw.flag(0.3):
        sizes = draw.rng.permutation(sizes).tolist()
    if draw.flag():
        start = draw.integer(0, len(sizes))
        end = draw.integer(start, len(sizes))
        sizes[start:end] = [math.prod(sizes[start:end])]
    while sizes and draw.flag(0.6 if -1 not in sizes else 0.05):
        sizes[draw.integer(0, len(sizes) - 1)] = -1
    return faulty(draw, sizes[0] if len(sizes) == 1 and draw.flag(0.2) else sizes)


def reshape(draw):
    x = tensor(draw)
    if draw.flag(0.25):
        x = np.zeros([draw.choice([0, 0, 2, 3]) for _ in range(draw.integer(1, 4))], np.float32)
    return {"tensor": x, "shape": regrouped(draw, x.shape)}


def squeeze(draw):
    x = tensor(draw, max_rank=3)
    x = np.expand_dims(x, draw.integer(0, x.ndim))
    axes = [signed_axis(draw, axis, x.ndim) for axis, size in enumerate(x.shape) if size == 1 and draw.flag(0.6)]
    return {"input": x, "axis": faulty(draw, axes).tolist()}


def expand_dims(draw):
    x = tensor(draw)
    axis = draw.integer(-x.ndim - 1, x.ndim)
    return {"input": x, "axis": faulty(draw, [axis] if draw.flag(0.2) else axis)}


def two_shapes(draw):
    shape, dtype = draw.shape(), draw.choice(INDICES)
    return {name: np.abs(faulty(draw, draw.broadcastable(shape), dtype)) for name in ("s0", "s1")}


def unravel_index(draw):
    shape, dtype = draw.shape(1), draw.choice(INDICES)
    indices = draw.rng.integers(0, max(1, math.prod(shape)), draw.shape(0, 1))
    return {"indices": faulty(draw, indices, dtype), "dims": faulty(draw, shape, dtype)}


CASES = {
    "Shape": measured,
    "Size": measured,
    "ShapeN": lambda draw: {**measured(draw), "input": [draw.array(np.float32) for _ in range(draw.integer(1, 3))]},
    "Rank": lambda draw: {"input": tensor(draw)},
    "Reshape": reshape,
    "Squeeze": squeeze,
    "ExpandDims": expand_dims,
    "BroadcastArgs": two_shapes,
    "BroadcastGradientArgs": two_shapes,
    "UnravelIndex": unravel_index,
}
