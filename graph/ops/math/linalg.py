"""Inverses, solvers and factorizations of stacks of square matrices, and the cross product."""

from collections.abc import Callable

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import folding
from ..common.checks import kernel_shape, known_count, with_last_dimension
from ..common.elementwise import per_input_element, stored, widened
from .matmul import adjoint_of, matrix_parts


def _square(x: TensorType) -> tuple[Shape | None, Dim]:
    batch, rows, columns = matrix_parts(x.shape)
    if not dims.compatible((rows,), (columns,)):
        raise ShapeError(f"the matrices must be square, but have the shape {dims.describe(x.shape)}")
    return batch, dims.merge(rows, columns)


def square_type(x: TensorType) -> TensorType:
    batch, order = _square(x)
    return TensorType(x.dtype, None if batch is None else (*batch, order, order))


def determinant_type(x: TensorType) -> TensorType:
    return TensorType(x.dtype, _square(x)[0])


def log_determinant_types(x: TensorType) -> list[TensorType]:
    return [determinant_type(x)] * 2


def _solution_type(matrix: TensorType, rhs: TensorType, join: Callable[..., Shape | None]) -> TensorType:
    batch, order = _square(matrix)
    rhs_batch, rows, columns = matrix_parts(rhs.shape)
    batch, order = join(batch, rhs_batch), dims.merge(order, rows)
    return TensorType(matrix.dtype, None if batch is None else (*batch, order, columns))


def solve_type(matrix: TensorType, rhs: TensorType) -> TensorType:
    return _solution_type(matrix, rhs, dims.merge_shapes)


def triangular_solve_type(matrix: TensorType, rhs: TensorType) -> TensorType:
    return _solution_type(matrix, rhs, dims.broadcast)


def inverse(x: Array, *, adjoint: bool) -> Array:
    shape = kernel_shape(square_type, x)
    return solve(x, np.broadcast_to(np.eye(shape[-1], dtype=x.dtype), shape), adjoint=adjoint)


def solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    shape = kernel_shape(solve_type, matrix, rhs)
    if 0 in shape:
        return np.zeros(shape, matrix.dtype)
    try:
        return stored(np.linalg.solve(widened(adjoint_of(matrix) if adjoint else matrix), widened(rhs)), matrix.dtype)
    except np.linalg.LinAlgError:
        raise KernelError("the matrix is not invertible") from None


def triangular_solve(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    """By substitution, in the whole stack at once. As in TensorFlow, a zero on the diagonal is no error."""
    shape = kernel_shape(triangular_solve_type, matrix, rhs)
    factors = widened(adjoint_of(matrix) if adjoint else matrix)
    result = np.broadcast_to(widened(rhs), shape).copy()
    downwards = lower != adjoint
    for index in range(shape[-2]) if downwards else reversed(range(shape[-2])):
        row, solved = slice(index, index + 1), slice(index) if downwards else slice(index + 1, None)
        result[..., row, :] -= factors[..., row, solved] @ result[..., solved, :]
        result[..., row, :] /= factors[..., row, row]
    return stored(result, matrix.dtype)


def determinant(x: Array) -> Array:
    kernel_shape(determinant_type, x)
    return stored(np.linalg.det(widened(x)), x.dtype)


def log_determinant(x: Array) -> list[Array]:
    kernel_shape(determinant_type, x)
    return [stored(part, x.dtype) for part in np.linalg.slogdet(widened(x))]


def cholesky(x: Array) -> Array:
    """A matrix that is not positive definite gives NaN (zeros, if complex), and spoils no other in its stack."""
    result = np.zeros(kernel_shape(square_type, x), x.dtype)
    for index in np.ndindex(x.shape[:-2]):
        try:
            result[index] = np.linalg.cholesky(widened(x[index]))
        except np.linalg.LinAlgError:
            result[index] = np.tril(np.full(x.shape[-2:], 0 if x.dtype.kind == "c" else np.nan))
    return result


def cross_type(a: TensorType, b: TensorType) -> TensorType:
    return TensorType(a.dtype, with_last_dimension(dims.merge_shapes(a.shape, b.shape), 3))


def cross(a: Array, b: Array) -> Array:
    kernel_shape(cross_type, a, b)
    return stored(np.cross(widened(a), widened(b)), a.dtype)


def _cubic_flops(thirds: int) -> Callable[[TensorType], int]:
    def flops(x: TensorType) -> int:
        return thirds * known_count(x.shape) * known_count([_square(x)[1]]) // 3

    return flops


def triangular_solve_flops(matrix: TensorType, rhs: TensorType) -> int:
    return known_count(triangular_solve_type(matrix, rhs).shape) * known_count([_square(matrix)[1]])


def solve_flops(matrix: TensorType, rhs: TensorType) -> int:
    return _cubic_flops(2)(matrix) + 2 * triangular_solve_flops(matrix, rhs)


OPS = [
    Op(
        "MatrixInverse",
        Effects.NONE,
        infer=square_type,
        kernel=inverse,
        flops=_cubic_flops(6),
        unspecified=folding.ill_conditioned,
    ),
    Op(
        "MatrixSolve",
        Effects.NONE,
        infer=solve_type,
        kernel=solve,
        flops=solve_flops,
        unspecified=folding.ill_conditioned,
    ),
    Op(
        "MatrixTriangularSolve",
        Effects.NONE,
        triangular_solve_type,
        triangular_solve,
        flops=triangular_solve_flops,
        unspecified=folding.ill_conditioned_triangle,
    ),
    Op(
        "MatrixDeterminant",
        Effects.NONE,
        infer=determinant_type,
        kernel=determinant,
        flops=_cubic_flops(2),
        unspecified=folding.ill_conditioned,
    ),
    Op(
        "LogMatrixDeterminant",
        Effects.NONE,
        log_determinant_types,
        log_determinant,
        flops=_cubic_flops(2),
        unspecified=folding.ill_conditioned,
    ),
    Op(
        "Cholesky",
        Effects.NONE,
        infer=square_type,
        kernel=cholesky,
        flops=_cubic_flops(1),
        unspecified=folding.ill_conditioned_hermitian,
    ),
    Op("Cross", Effects.NONE, infer=cross_type, kernel=cross, flops=per_input_element(3)),
]
