import numpy as np

from .linalg import SOLVED, matrices


def qr(draw):
    draw.tolerance = 1e-4
    shape = (*draw.shape(0, 1), *draw.shape(2, 2, empty=False))
    return {"input": draw.array(draw.choice(SOLVED), shape), "full_matrices": draw.flag()}


def lu(draw):
    x = matrices(draw)
    return {"input": draw.rng.permutation(x, axis=-2), "output_idx_type": np.dtype(draw.choice([np.int32, np.int64]))}


CASES = {"Qr": qr, "Lu": lu}
SCENARIOS = ["Svd"]  # in tests/graph/ops/test_equivalent_results.py
