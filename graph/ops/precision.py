"""Sums of products of narrow floats are taken in float32, and rounded once."""

import numpy as np

from .. import dtypes
from ..dtypes import Array, DType


def working_type(dtype: DType) -> DType:
    return dtypes.FLOAT32 if dtype.itemsize < 4 and dtypes.is_float(dtype) else dtype


def widened(x: Array) -> Array:
    return x.astype(working_type(x.dtype), copy=False)


def narrowed(result: Array, dtype: DType) -> Array:
    """A freshly computed result, as a kernel returns it: of its declared type, and in row-major order."""
    return np.asarray(result, dtype, order="C")
