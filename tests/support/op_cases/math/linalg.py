import numpy as np

from .. import COMPLEX, FLOATS, SIGNED

SOLVED = [np.float32, np.float64, *COMPLEX]


def matrices(draw, batch=None, singular=True):
    """Well conditioned, or else exactly singular or not square."""
    [order] = draw.shape(1, 1)
    x = draw.array(draw.choice(SOLVED), (*(draw.shape(0, 2) if batch is None else batch), order, order))
    x += 20 * np.eye(order, dtype=x.dtype)
    if singular and draw.flag(0.1):
        x[..., :1] = 0
    return x[..., 1:] if draw.flag(0.05) else x


def system(draw, matrix, batch):
    shape = (*batch, matrix.shape[-2] + draw.flag(0.05), *draw.shape(1, 1))
    return {"matrix": matrix, "rhs": draw.array(matrix.dtype, shape), "adjoint": draw.flag()}


def solve(draw):
    matrix = matrices(draw)
    return system(draw, matrix, draw.shape(0, 2) if draw.flag(0.1) else matrix.shape[:-2])


def triangular_solve(draw):
    batch = draw.shape(0, 2)
    matrix = matrices(draw, draw.broadcastable(batch), singular=False)
    return system(draw, matrix, draw.broadcastable(batch)) | {"lower": draw.flag()}


def cross(draw):
    dtype, shape = draw.choice([*FLOATS, *SIGNED, np.uint8]), (*draw.shape(0, 2), 3 + draw.flag(0.1))
    return {"a": draw.array(dtype, shape), "b": draw.array(dtype, shape[draw.flag(0.1) :])}


CASES = {
    "MatrixInverse": lambda draw: {"input": matrices(draw), "adjoint": draw.flag()},
    "MatrixSolve": solve,
    "MatrixTriangularSolve": triangular_solve,
    "MatrixDeterminant": lambda draw: {"input": matrices(draw)},
    "LogMatrixDeterminant": lambda draw: {"input": matrices(draw)},
    "Cholesky": lambda draw: {"input": matrices(draw, singular=False)},  # test_linalg.py has the failures
    "Cross": cross,
}
