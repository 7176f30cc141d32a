import numpy as np

from .. import ANY, FLOATS, INDICES, NUMBERS
from .index_operands import any_type, faulty, tensor


def fill(draw):
    shape = draw.integer(0, 4) if draw.flag(0.1) else draw.shape()
    return {"dims": faulty(draw, shape), "value": draw.array(any_type(draw), draw.choice([()] * 8 + [(1,), (2,)]))}


def empty(draw):
    dtype = np.dtype(draw.choice([np.float32, np.float64, np.int32, np.bool_, object]))
    return {"shape": faulty(draw, draw.shape(), np.int32), "dtype": dtype, "init": True}


def range_(draw):
    dtype = draw.choice([*INDICES, *INDICES, *FLOATS])
    unit = 1 if dtype in INDICES else draw.choice([1, 0.1, 0.3, 0.01])
    start, delta = draw.choice([0, draw.integer(-9, 9)]), draw.choice([1, draw.integer(-3, 3)])
    limit = start + draw.integer(-2, 40) * (-1 if delta < 0 else 1)
    return {
        name: np.array(x * unit).astype(dtype) for name, x in {"start": start, "limit": limit, "delta": delta}.items()
    }


def lin_space(draw):
    dtype = draw.choice(FLOATS)
    return {"start": draw.array(dtype, ()), "stop": draw.array(dtype, ()), "num": faulty(draw, draw.integer(0, 9))}


def one_hot(draw):
    indices, dtype = draw.array(draw.choice([*INDICES, np.uint8, np.int8]), draw.shape(0, 3)), draw.choice(ANY)
    return {
        "indices": indices,
        "depth": faulty(draw, draw.integer(0, 8), np.int32),
        "on_value": draw.array(dtype, ()),
        "off_value": draw.array(dtype, ()),
        "axis": faulty(draw, draw.integer(-1, indices.ndim)).item(),
    }


def tile(draw):
    x = tensor(draw)
    return {"input": x, "multiples": faulty(draw, [draw.integer(1, 3) for _ in range(x.ndim + draw.flag(0.05))])}


def broadcast_to(draw):
    shape = draw.shape()
    return {"input": draw.array(any_type(draw), draw.broadcastable(shape)), "shape": faulty(draw, shape, chance=0.2)}


CASES = {
    "Fill": fill,
    "ZerosLike": lambda draw: {"x": tensor(draw)},
    "OnesLike": lambda draw: {"x": tensor(draw, dtypes=[*NUMBERS, np.bool_])},
    "Empty": empty,
    "Range": range_,
    "LinSpace": lin_space,
    "OneHot": one_hot,
    "Tile": tile,
    "BroadcastTo": broadcast_to,
}
