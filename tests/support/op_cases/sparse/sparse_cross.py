import numpy as np

from .sparse_tensor import sparse


def columns(draw):
    rows, kinds = draw.integer(0, 3), [object, np.int64]
    parts = [sparse(draw, draw.choice(kinds), (rows, 3)) for _ in range(draw.integer(1, 2))]
    indices, values, shapes = map(list, zip(*parts, strict=True))
    dense = [draw.array(draw.choice(kinds), (rows + draw.flag(0.05), 2)) for _ in range(draw.integer(0, 2))]
    draw.shape_depends_on_data = True
    return {"indices": indices, "values": values, "shapes": shapes, "dense_inputs": dense}


def cross(draw):
    hashed = draw.flag(0.7)
    dtype = np.dtype(np.int64 if hashed else object)
    hashing = {
        "hashed_output": hashed,
        "num_buckets": draw.choice([0, 100]),
        "hash_key": draw.choice([0xDECAFCAFFE, -5]),
    }
    return columns(draw) | hashing | {"out_type": dtype, "internal_type": np.dtype(np.int64)}


CASES = {"SparseCross": cross, "SparseCrossV2": lambda draw: columns(draw) | {"sep": draw.array(object, ())}}
