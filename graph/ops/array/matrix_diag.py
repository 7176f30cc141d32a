"""Making, reading and replacing the diagonals of matrices.

A band is the diagonals `low` to `high`, where 0 is the main one and 1 lies above it. Packed, it is one row for each,
the highest first, all as long as the longest; a band of one diagonal has no axis for the rows.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import element, numbers, require_min_rank, require_rank, scalar, single, vector
from ..common.elementwise import unchanged_type
from ..common.resources import zeros

Band: TypeAlias = tuple[int, int]
_MAIN = np.array(0)
_INFERRED = np.array(-1)
_OLD_ALIGNMENT = "LEFT_LEFT"  # of the ops that have no attribute for it


def diag_type(x: TensorType) -> TensorType:
    return TensorType(x.dtype, None if x.shape is None else x.shape * 2)


def diag(x: Array) -> Array:
    require_min_rank(x.shape, "the diagonal", 1)
    result = zeros((x.size, x.size), x.dtype)
    np.fill_diagonal(result, x.reshape(-1))
    return result.reshape(x.shape * 2)


def _halved(shape: Shape) -> Shape:
    require_min_rank(shape, "the input", 2)
    return dims.merge_shapes(shape[: len(shape) // 2], shape[len(shape) // 2 :]) or ()


def diag_part_type(x: TensorType) -> TensorType:
    return TensorType(x.dtype, None if x.shape is None else _halved(x.shape))


def diag_part(x: Array) -> Array:
    shape = numbers(_halved(x.shape))
    size = int(np.prod(shape))
    return x.reshape(size, size).diagonal().reshape(shape).copy()


def _band(k: tuple[int, ...]) -> Band:
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise ShapeError(f"k must be one diagonal, or a lower and an upper one, not {list(k)}")
    return k[0], k[-1]


def _packed_shape(shape: Shape, band: Band) -> Shape:
    require_min_rank(shape, "the input", 2)
    (low, high), (rows, columns) = band, shape[-2:]
    length: Dim = rows if band == (0, 0) and dims.same(rows, columns) else None
    if isinstance(rows, int) and isinstance(columns, int):
        if any(k and not -rows < k < columns for k in band):
            raise ShapeError(f"a matrix of shape [{rows},{columns}] does not have the diagonals {low} to {high}")
        length = min(rows + min(high, 0), columns - max(low, 0))
    return (*shape[:-2], length) if low == high else (*shape[:-2], high - low + 1, length)


def _matrix_shape(packed: Shape, band: Band, rows: Dim, columns: Dim) -> Shape:
    """`rows` and `columns` may be -1, for as few as will do."""
    low, high = band
    require_min_rank(packed, "the diagonals", 1 if low == high else 2)
    if low != high:
        dims.merge(packed[-2], high - low + 1)
    least = dims.total((packed[-1], -min(high, 0))), dims.total((packed[-1], max(low, 0)))
    if rows == columns == -1:
        sizes = dims.static(least)
        rows = columns = max(sizes) if sizes else least[0] if dims.same(*least) else None
    shape = (least[0] if rows == -1 else rows, least[1] if columns == -1 else columns)
    if (sizes := dims.static(shape + least)) and min(sizes[0] - sizes[2], sizes[1] - sizes[3]) != 0:
        raise ShapeError(f"diagonals of shape {dims.describe(packed)} do not fit a matrix of {dims.describe(shape)}")
    return (*packed[: -1 if low == high else -2], *shape)


def _diagonals(matrix: Array, packed: Array, band: Band, align: str) -> Iterator[tuple[Array, Array, Array]]:
    """For each diagonal, its rows and columns in `matrix`, and a view of its place in `packed`."""
    (low, high), (rows, columns) = band, matrix.shape[-2:]
    for k in range(high, low - 1, -1):
        length = max(0, min(rows + min(k, 0), columns - max(k, 0)))
        left = (k >= 0 and align.startswith("LEFT")) or (k <= 0 and align.endswith("LEFT"))
        start = 0 if left else packed.shape[-1] - length
        line = packed if low == high else packed[..., high - k, :]
        yield np.arange(length) - min(k, 0), np.arange(length) + max(k, 0), line[..., start : start + length]


def _written(matrix: Array, packed: Array, band: Band, align: str) -> Array:
    for rows, columns, line in _diagonals(matrix, packed, band, align):
        matrix[..., rows, columns] = line
    return matrix


def _filled(shape: Shape, dtype: DType, padding: Array | None) -> Array:
    if padding is None:
        return zeros(numbers(shape), dtype)
    single(padding, "the padding value")
    return np.full(numbers(shape), padding.reshape(()), dtype)


def matrix_diag_type(x: TensorType, *operands: TensorType) -> TensorType:
    k = dims.static(operands[0].elements) if operands else (0,)
    if x.shape is None or k is None:
        return TensorType(x.dtype)
    rows, columns = map(element, operands[1:3]) if operands else (-1, -1)
    if rows is None or columns is None:  # either may be -1, which bears on the other
        batch = _matrix_shape(x.shape, _band(k), -1, -1)[:-2]
        return TensorType(x.dtype, (*batch, None, None))
    return TensorType(x.dtype, _matrix_shape(x.shape, _band(k), rows, columns))


def matrix_diag(
    x: Array,
    k: Array = _MAIN,
    rows: Array = _INFERRED,
    columns: Array = _INFERRED,
    padding: Array | None = None,
    *,
    align: str = _OLD_ALIGNMENT,
) -> Array:
    band = _band(vector(k, "k", or_scalar=True))
    shape = _matrix_shape(x.shape, band, scalar(rows, "num_rows"), scalar(columns, "num_cols"))
    if padding is not None:
        require_rank(padding.shape, "the padding value", 0)
    return _written(_filled(shape, x.dtype, padding), x, band, align)


def matrix_diag_part_type(x: TensorType, *operands: TensorType) -> TensorType:
    k = dims.static(operands[0].elements) if operands else (0,)
    return TensorType(x.dtype, None if x.shape is None or k is None else _packed_shape(x.shape, _band(k)))


def matrix_diag_part(x: Array, k: Array = _MAIN, padding: Array | None = None, *, align: str = _OLD_ALIGNMENT) -> Array:
    band = _band(vector(k, "k", or_scalar=True))
    packed = _filled(_packed_shape(x.shape, band), x.dtype, padding)
    for rows, columns, line in _diagonals(x, packed, band, align):
        line[...] = x[..., rows, columns]
    return packed


def matrix_set_diag(x: Array, packed: Array, k: Array = _MAIN, *, align: str = _OLD_ALIGNMENT) -> Array:
    band = _band(vector(k, "k", or_scalar=True))
    dims.merge_shapes(packed.shape, _packed_shape(x.shape, band))
    return _written(x.copy(), packed, band, align)


def matrix_band_part(x: Array, num_lower: Array, num_upper: Array) -> Array:
    require_min_rank(x.shape, "the input", 2)
    below, above = scalar(num_lower, "num_lower"), scalar(num_upper, "num_upper")
    rows, columns = x.shape[-2:]
    if below > rows or above > columns:
        raise KernelError(f"a matrix of shape [{rows},{columns}] has no band of {below} below and {above} above")
    k = np.arange(int(columns)) - np.arange(int(rows)).reshape(-1, 1)
    inside = ((below < 0) | (-k <= below)) & ((above < 0) | (k <= above))
    return np.ascontiguousarray(np.where(inside, x, zeros((), x.dtype)))


_VERSIONS = ("", "V2", "V3")

OPS = [
    Op("Diag", Effects.NONE, infer=diag_type, kernel=diag, exactness=Exactness.COPIES),
    Op("DiagPart", Effects.NONE, infer=diag_part_type, kernel=diag_part, exactness=Exactness.REARRANGES),
    *(
        Op(f"MatrixDiag{v}", Effects.NONE, infer=matrix_diag_type, kernel=matrix_diag, exactness=Exactness.COPIES)
        for v in _VERSIONS
    ),
    *(
        Op(
            f"MatrixDiagPart{v}",
            Effects.NONE,
            infer=matrix_diag_part_type,
            kernel=matrix_diag_part,
            exactness=Exactness.COPIES if v else Exactness.REARRANGES,
        )
        for v in _VERSIONS
    ),
    *(
        Op(f"MatrixSetDiag{v}", Effects.NONE, infer=unchanged_type, kernel=matrix_set_diag, exactness=Exactness.COPIES)
        for v in _VERSIONS
    ),
    Op(
        "MatrixBandPart",
        Effects.NONE,
        infer=unchanged_type,
        kernel=matrix_band_part,
        exactness=Exactness.COPIES,
        forwards={0: (0,)},
    ),
]
