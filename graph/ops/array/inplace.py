"""Ops that TensorFlow runs by writing into a buffer that it does not own.

Their effects stay unknown, so that no pass moves, merges or folds them. The kernels give the same result in a copy.
"""

from collections.abc import Callable

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dims import Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.elementwise import unchanged_type
from ..common.resources import vector


def _row_by_row(combine: Callable[[Array, Array], Array]) -> Callable[[Array, Array, Array], Array]:
    def kernel(x: Array, indices: Array, rows: Array) -> Array:
        places: list[int] = vector(indices, "the indices")
        if not x.ndim or rows.shape != (len(places), *x.shape[1:]):
            raise KernelError(f"{dims.describe(rows.shape)} is not {len(places)} rows of {dims.describe(x.shape)}")
        result = x.copy()
        for index, place in enumerate(places if x.size else ()):
            at = place % len(x)  # TensorFlow wraps an index that is out of range
            result[at : at + 1] = combine(result[at : at + 1], rows[index : index + 1])
        return result

    return kernel


def parallel_concat_type(values: list[TensorType], *, shape: Shape | None) -> TensorType:
    return TensorType(values[0].dtype, shape)


def parallel_concat(values: list[Array], *, shape: Shape | None) -> Array:
    if not shape or shape[0] != len(values) or any(value.shape != (1, *shape[1:]) for value in values):
        raise KernelError(f"the values must be the rows of {dims.describe(shape)}, one each")
    return np.concatenate(values)


def _second(_old: Array, new: Array) -> Array:
    return new


OPS = [
    *(
        Op(name, Effects.UNKNOWN, infer=unchanged_type, kernel=_row_by_row(combine), overwrites=0)
        for name, combine in (("InplaceUpdate", _second), ("InplaceAdd", np.add), ("InplaceSub", np.subtract))
    ),
    Op("ParallelConcat", Effects.UNKNOWN, infer=parallel_concat_type, kernel=parallel_concat),
]
