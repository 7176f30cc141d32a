import numpy as np

from .. import BFLOAT16, COMPLEX, FLOATS, INDICES, NUMBERS, REALS
from ..common.elementwise import tensor
from ..math.reduce import some_axis


def orderable(draw, dtype, shape):
    """Without NaN, which C++'s sorting leaves anywhere."""
    x = tensor(draw, dtype, shape)
    x[x != x] = 1
    return x


def rows_and_count(draw):
    x = orderable(draw, draw.choice(REALS), draw.shape(0, 3))
    return x, draw.integer(0, (x.shape[-1] if x.ndim else 0) + draw.flag(0.2))


def top_k_v2(draw):
    x, k = rows_and_count(draw)
    k = np.array(k - draw.flag(0.05), draw.choice(INDICES))
    return {"input": x, "k": k, "index_type": np.dtype(draw.choice(INDICES))}


def nth_element(draw):
    x, n = rows_and_count(draw)
    return {"input": x, "n": np.int32(n - draw.flag(0.8)), "reverse": draw.flag()}


def in_top_k(draw):
    predictions = np.round(tensor(draw, np.float32, draw.shape(2, 2)))
    batch, classes = predictions.shape
    targets = draw.rng.integers(-1, classes + 1, batch + draw.flag(0.05)).astype(draw.choice(INDICES))
    return {"predictions": predictions, "targets": targets, "k": draw.integer(0, 3)}


def in_top_k_v2(draw):
    arguments = in_top_k(draw)
    return {**arguments, "k": np.array(arguments["k"], arguments["targets"].dtype)}


def bound(draw):
    dtype, (rows, columns) = draw.choice(REALS), draw.shape(2, 2)
    ordered = tensor(draw, dtype, (rows, columns * draw.integer(1, 5)))
    if draw.flag():  # nothing checks the order
        ordered = np.take_along_axis(ordered, np.argsort(ordered.astype(float)), -1)
    values = tensor(draw, dtype, (rows + draw.flag(0.05), draw.integer(0, 5)))
    return {"sorted_inputs": ordered, "values": values, "out_type": np.dtype(draw.choice(INDICES))}


def repetitive(draw, dtype, shape):
    draw.shape_depends_on_data = dtype in FLOATS
    pool = draw.array(dtype, (3,), special=True)
    if dtype is BFLOAT16:
        pool[pool == 0] = 0  # its two zeros hash apart, so TensorFlow merges them only by chance
    return draw.rng.choice(pool, shape)


def unique(draw):
    shape = (2, 2) if draw.flag(0.05) else (draw.integer(0, 9),)
    x = repetitive(draw, draw.choice([*REALS, np.bool_, object]), shape)
    return {"x": x, "out_idx": np.dtype(draw.choice(INDICES))}


def unique_along(draw):
    x = repetitive(draw, draw.choice([*FLOATS, *INDICES, np.bool_, object]), draw.shape(1, 3, empty=False))
    axis = np.array([] if draw.flag(0.2) else [some_axis(draw, x.ndim)], draw.choice(INDICES))
    return {"x": x, "axis": axis, "out_idx": np.dtype(draw.choice(INDICES))}


def list_diff(draw):
    pool = repetitive(draw, draw.choice([*REALS, object]), (6,))
    x, y = (draw.rng.choice(pool, (1, 1) if draw.flag(0.04) else draw.integer(0, most)) for most in (8, 2))
    return {"x": x, "y": y, "out_idx": np.dtype(draw.choice(INDICES))}


def where(draw):
    dtype = draw.choice([*NUMBERS, *[np.bool_] * 8])
    draw.shape_depends_on_data = dtype in FLOATS + COMPLEX
    return {"condition": tensor(draw, dtype)}


CASES = {
    **dict.fromkeys(["LowerBound", "UpperBound"], bound),
    **dict.fromkeys(["Unique", "UniqueWithCounts"], unique),
    **dict.fromkeys(["UniqueV2", "UniqueWithCountsV2"], unique_along),
    "TopKV2": top_k_v2,
    "InTopK": in_top_k,
    "InTopKV2": in_top_k_v2,
    "NthElement": nth_element,
    "ListDiff": list_diff,
    "Where": where,
}
SCENARIOS = {"TopK"}
