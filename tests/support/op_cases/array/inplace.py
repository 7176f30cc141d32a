import numpy as np


def rows(draw):
    dtype, shape, count = draw.choice([np.float32, np.int32, np.int64]), draw.shape(1, 3), draw.integer(0, 4)
    indices = draw.rng.integers(-5, 6, count + draw.flag(0.1), np.int32)
    return {"x": draw.array(dtype, shape), "i": indices, "v": draw.array(dtype, (count, *shape[1:]))}


CASES = dict.fromkeys(["InplaceUpdate", "InplaceAdd", "InplaceSub"], rows)
SCENARIOS = ["ParallelConcat"]  # in tests/graph/ops/test_equivalent_results.py
