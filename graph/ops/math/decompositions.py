"""QR, LU and singular value decompositions. None is folded: signs, pivots and rounding are the library's choice."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape, known_count
from ..common.elementwise import stored, widened
from .linalg import square_type
from .matmul import adjoint_of, matrix_parts


def _parts(x: TensorType) -> tuple[Shape | None, Dim, Dim, Dim]:
    """The batch, the rows, the columns, and the lesser of those two."""
    batch, rows, columns = matrix_parts(x.shape)
    return batch, rows, columns, min(rows, columns) if isinstance(rows, int) and isinstance(columns, int) else None


def _stacked(batch: Shape | None, *last: Dim) -> TensorType:
    return TensorType(None, None if batch is None else (*batch, *last))


def qr_types(x: TensorType, *, full_matrices: bool) -> list[TensorType]:
    batch, rows, columns, least = _parts(x)
    inner = rows if full_matrices else least
    return [_stacked(batch, rows, inner), _stacked(batch, inner, columns)]


def qr(x: Array, *, full_matrices: bool) -> list[Array]:
    matrix_parts(x.shape)
    return [stored(part, x.dtype) for part in np.linalg.qr(widened(x), "complete" if full_matrices else "reduced")]


def svd_types(x: TensorType, *, compute_uv: bool, full_matrices: bool) -> list[TensorType]:
    """Without `compute_uv`, TensorFlow's shape function and its kernel disagree on the two unused outputs."""
    batch, rows, columns, least = _parts(x)
    bases = [_stacked(batch if compute_uv else None, n, n if full_matrices else least) for n in (rows, columns)]
    return [_stacked(batch, least), *bases]


def svd(x: Array, *, compute_uv: bool, full_matrices: bool) -> list[Array]:
    """A matrix that is not finite gives NaN, and spoils no other in its stack."""
    matrix_parts(x.shape)
    finite = np.asarray(np.isfinite(x).all((-2, -1)))
    usable = np.where(finite[..., None, None], widened(x), 0)
    if compute_uv:
        u, values, v = np.linalg.svd(usable, full_matrices)
        parts = [stored(part, x.dtype) for part in (values, u, adjoint_of(v))]
    else:
        parts = [stored(np.linalg.svd(usable, compute_uv=False), x.dtype)]
    for part in parts:
        part[~finite] = np.nan
    return parts if compute_uv else [*parts, np.zeros((), x.dtype), np.zeros((), x.dtype)]


def lu_types(x: TensorType) -> list[TensorType]:
    factors = square_type(x)
    return [factors, TensorType(None, None if factors.shape is None else factors.shape[:-1])]


def lu(x: Array, *, output_idx_type: DType) -> list[Array]:
    """The pivot is the entry of the largest modulus. LAPACK picks other ones in a complex matrix."""
    *batch, order, _ = kernel_shape(square_type, x)
    factors = widened(x).copy()
    rows: Array = np.broadcast_to(np.arange(order, dtype=output_idx_type), x.shape[:-1]).copy()
    for index in np.ndindex(*batch) if order else ():
        matrix, permutation = factors[index], rows[index]
        for step in range(order):
            pivot, rest = step + int(np.abs(matrix[step:, step]).argmax()), slice(step + 1, None)
            if not np.abs(matrix[pivot, step]) > 0:
                raise KernelError("the matrix is not invertible")
            for swapped in (matrix, permutation):
                swapped[[step, pivot]] = swapped[[pivot, step]]
            matrix[rest, step] /= matrix[step, step]
            matrix[rest, rest] -= np.outer(matrix[rest, step], matrix[step, rest])
    return [stored(factors, x.dtype), rows]


def decomposition_flops(x: TensorType) -> int:
    """The order of magnitude only."""
    return 2 * known_count(x.shape) * known_count(_parts(x)[3:])


OPS = [
    Op(
        name,
        Effects.NONE,
        infer=infer,
        kernel=kernel,
        flops=decomposition_flops,
        foldable=False,
        jumps=True,
        shows_zero_sign=True,
    )
    for name, infer, kernel in (("Qr", qr_types, qr), ("Svd", svd_types, svd), ("Lu", lu_types, lu))
]
