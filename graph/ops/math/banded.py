"""Banded and tridiagonal matrices, given by their diagonals. None is folded: rounding depends on the method."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape
from ..common.elementwise import stored, widened
from .matmul import matrix_parts


def banded_solve_type(bands: TensorType, rhs: TensorType) -> TensorType:
    (batch, _, order), (rhs_batch, rows, columns) = matrix_parts(bands.shape), matrix_parts(rhs.shape)
    batch = dims.broadcast(batch, rhs_batch)
    return TensorType(rhs.dtype, None if batch is None else (*batch, dims.merge(order, rows), columns))


def banded_solve(bands: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    """By substitution. The highest diagonal comes first, and each entry stands at the index of its row."""
    result = np.broadcast_to(widened(rhs), kernel_shape(banded_solve_type, bands, rhs)).copy()
    count, order = bands.shape[-2:]
    if not (bands.size and rhs.size):
        raise KernelError("the system must not be empty")
    outwards = widened(bands if lower else bands[..., ::-1, :])
    outwards = outwards.conj() if adjoint else outwards
    downwards = lower != adjoint
    for row in range(order) if downwards else reversed(range(order)):
        reach: int = min(count, row + 1 if downwards else order - row)
        distances = np.arange(1, reach)
        solved = row - distances if downwards else row + distances
        weights = outwards[..., distances, solved if adjoint else row]
        result[..., row, :] -= (weights[..., None] * result[..., solved, :]).sum(-2)
        result[..., row, :] /= outwards[..., 0, row, None]
    return stored(result, rhs.dtype)


def _times(diagonals: TensorType, count: int, rhs: TensorType) -> TensorType:
    """The type of `rhs`, which must fit a stack of so many diagonals."""
    (batch, found, order), (rhs_batch, rows, columns) = matrix_parts(diagonals.shape), matrix_parts(rhs.shape)
    dims.merge(found, count)
    batch = dims.merge_shapes(batch, rhs_batch)
    return TensorType(rhs.dtype, None if batch is None else (*batch, dims.merge(order, rows), columns))


def tridiagonal_solve_type(diagonals: TensorType, rhs: TensorType) -> TensorType:
    return _times(diagonals, 3, rhs)


def _meets_zero_pivot(above: Array, main: Array, below: Array) -> bool:
    """Whether elimination fails if it may not swap rows."""
    pivot = main[0]
    for row in range(1, len(main)):
        if pivot == 0:
            break
        pivot = main[row] - below[row] * above[row - 1] / pivot
    return bool(pivot == 0)


def tridiagonal_solve(diagonals: Array, rhs: Array, *, partial_pivoting: bool, perturb_singular: bool) -> Array:
    """A system that cannot be solved gives NaN, as in TensorFlow."""
    from scipy.linalg import solve_banded

    result = np.full(kernel_shape(tridiagonal_solve_type, diagonals, rhs), np.nan, rhs.dtype)
    if perturb_singular and not partial_pivoting:
        raise KernelError("perturb_singular needs partial_pivoting")
    for index in np.ndindex(rhs.shape[:-2]) if rhs.size else ():
        above, main, below = diagonals[index]
        try:
            if (not partial_pivoting or len(main) == 1) and _meets_zero_pivot(above, main, below):
                raise np.linalg.LinAlgError
            bands = np.stack([np.roll(above, 1), main, np.roll(below, -1)])
            result[index] = solve_banded((1, 1), bands, rhs[index], check_finite=False)
        except np.linalg.LinAlgError:
            if perturb_singular:
                raise KernelError("regraft does not perturb a singular matrix") from None
    return result


def tridiagonal_product_type(above: TensorType, main: TensorType, below: TensorType, rhs: TensorType) -> TensorType:
    return _times(above, 1, _times(main, 1, _times(below, 1, rhs)))


def tridiagonal_product(above: Array, main: Array, below: Array, rhs: Array) -> Array:
    kernel_shape(tridiagonal_product_type, above, main, below, rhs)
    result = main.swapaxes(-1, -2) * rhs
    result[..., :-1, :] += above.swapaxes(-1, -2)[..., :-1, :] * rhs[..., 1:, :]
    result[..., 1:, :] += below.swapaxes(-1, -2)[..., 1:, :] * rhs[..., :-1, :]
    return stored(result, rhs.dtype)


OPS = [
    Op(name, Effects.NONE, infer=infer, kernel=kernel, foldable=False, jumps=True, shows_zero_sign=True)
    for name, infer, kernel in (
        ("BandedTriangularSolve", banded_solve_type, banded_solve),
        ("TridiagonalSolve", tridiagonal_solve_type, tridiagonal_solve),
        ("TridiagonalMatMul", tridiagonal_product_type, tridiagonal_product),
    )
]
