"""Matrix products, plain and batched."""

import functools
import math

import numpy as np

from ...errors import ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory
from ..common.checks import known_count, ranked, require_min_rank
from ..common.elementwise import stored, widened


def matrix_parts(shape: Shape | None, transposed: bool = False) -> tuple[Shape | None, Dim, Dim]:
    """Of a stack of matrices: the batch, the rows and the columns."""
    if shape is None:
        return None, None, None
    require_min_rank(shape, "a matrix", 2)
    return (shape[:-2], shape[-1], shape[-2]) if transposed else (shape[:-2], shape[-2], shape[-1])


def _product_shape(a: Shape | None, b: Shape | None, flip_a: bool, flip_b: bool) -> Shape | None:
    batch_a, rows, inner_a = matrix_parts(a, flip_a)
    batch_b, inner_b, columns = matrix_parts(b, flip_b)
    if not dims.compatible((inner_a,), (inner_b,)):
        raise ShapeError(f"matrices of shapes {dims.describe(a)} and {dims.describe(b)} cannot be multiplied")
    batch = dims.broadcast(batch_a, batch_b)
    return None if batch is None else (*batch, rows, columns)


def _matrix_shape(a: Shape | None, b: Shape | None, flip_a: bool, flip_b: bool) -> Shape | None:
    return _product_shape(ranked(a, 2, "the first operand"), ranked(b, 2, "the second operand"), flip_a, flip_b)


def _flops(a: Shape | None, b: Shape | None, flip_a: bool, flip_b: bool) -> int:
    inner = dims.merge(matrix_parts(a, flip_a)[2], matrix_parts(b, flip_b)[1])
    return 2 * known_count(_product_shape(a, b, flip_a, flip_b)) * known_count([inner])


def multiply(a: Array, b: Array) -> Array:
    """np.matmul, with a stack times one matrix as a single call of BLAS."""
    if a.ndim > 2 and b.ndim == 2:
        return (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[-1])
    return a @ b


def _operand(x: Array) -> Array:
    """BLAS cannot read a broadcast, and NumPy's own loop is far slower than a copy."""
    return widened(np.ascontiguousarray(x) if 0 in x.strides[-2:] else x)


def adjoint_of(x: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


def matmul_type(a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool) -> TensorType:
    return TensorType(a.dtype, _matrix_shape(a.shape, b.shape, transpose_a, transpose_b))


def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    if a.ndim != 2 or b.ndim != 2 or a.shape[not transpose_a] != b.shape[transpose_b]:
        _matrix_shape(a.shape, b.shape, transpose_a, transpose_b)
    left, right = _operand(a), _operand(b)
    return stored((left.T if transpose_a else left) @ (right.T if transpose_b else right), a.dtype)


def matmul_flops(a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool) -> int:
    return _flops(a.shape, b.shape, transpose_a, transpose_b)


def batch_matmul_type(x: TensorType, y: TensorType, *, adj_x: bool, adj_y: bool) -> TensorType:
    return TensorType(x.dtype, _product_shape(x.shape, y.shape, adj_x, adj_y))


def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool, Tout: DType | None = None) -> Array:
    _product_shape(x.shape, y.shape, adj_x, adj_y)
    dtype = x.dtype if Tout is None else Tout
    left, right = _operand(x.astype(dtype, copy=False)), _operand(y.astype(dtype, copy=False))
    return stored(multiply(adjoint_of(left) if adj_x else left, adjoint_of(right) if adj_y else right), dtype)


def batch_matmul_flops(x: TensorType, y: TensorType, *, adj_x: bool, adj_y: bool) -> int:
    return _flops(x.shape, y.shape, adj_x, adj_y)


def equal_batches_type(x: TensorType, y: TensorType, *, adj_x: bool, adj_y: bool) -> TensorType:
    """The first BatchMatMul does not broadcast."""
    batch = dims.merge_shapes(matrix_parts(x.shape)[0], matrix_parts(y.shape)[0])
    if batch is None:
        return TensorType(x.dtype)
    left, right = ((*batch, *matrix_parts(operand.shape)[1:]) for operand in (x, y))
    return TensorType(x.dtype, _product_shape(left, right, adj_x, adj_y))


def equal_batches(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    dims.merge_shapes(x.shape[:-2], y.shape[:-2])
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


def hinted_matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    """SparseMatMul's operands are dense, with a hint that they hold many zeros."""
    return matmul(widened(a), widened(b), transpose_a=transpose_a, transpose_b=transpose_b)


_product = functools.partial(
    Op, effects=Effects.NONE, exactness=Exactness.SMALL_INTEGERS, allocates=True, scratch=cpu_memory.widened_scratch
)
_batched = functools.partial(_product, flops=batch_matmul_flops, axes=axis_rules.batch_matmul)

OPS = [
    _product("MatMul", infer=matmul_type, kernel=matmul, flops=matmul_flops, axes=axis_rules.matmul),
    _batched("BatchMatMul", infer=equal_batches_type, kernel=equal_batches),
    _batched("BatchMatMulV2", infer=batch_matmul_type, kernel=batch_matmul),
    _batched("BatchMatMulV3", infer=batch_matmul_type, kernel=batch_matmul),
    Op("SparseMatMul", Effects.NONE, infer=matmul_type, kernel=hinted_matmul, flops=matmul_flops),
]
