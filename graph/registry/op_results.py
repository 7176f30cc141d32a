"""Checking what a plugin's shape rule and kernel return. A slip raises here, where it is blamed on the right op."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import cast

import numpy as np
from attrs import evolve

from ..tensors import dims
from ..tensors.dims import Dim, Symbol
from ..tensors.dtypes import Array
from ..tensors.tensor_type import TensorType


def checked_types(types: Sequence[TensorType], count: int) -> list[TensorType]:
    """The types, with NumPy's other spellings made plain: `np.float32`, a list for a shape, `np.int64` for a size."""
    returned = cast(object, types)
    if not isinstance(returned, list | tuple) or [type(item) for item in types] != [TensorType] * count:
        raise TypeError(f"its shape rule must return {count} TensorType(s), not {returned!r}")
    return [
        evolve(
            found,
            dtype=None if found.dtype is None else np.dtype(found.dtype),
            shape=None if found.shape is None else tuple(map(_checked_dim, found.shape)),
        )
        for found in types
    ]


def _checked_dim(dim: Dim) -> Dim:
    if dim is None or isinstance(dim, Symbol):
        return dim
    if dim < 0:
        raise ValueError(f"its shape rule gave the size {dim}; an unknown one is None")
    return operator.index(dim)


def check_arrays(arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
    if len(arrays) != len(types):
        raise TypeError(f"its kernel returned {len(arrays)} array(s), not {len(types)}")
    for array, declared in zip(arrays, types, strict=True):
        same_dtype = declared.dtype is None or declared.dtype == array.dtype
        if not (same_dtype and dims.compatible(declared.shape, array.shape)):
            raise TypeError(f"its kernel returned {TensorType(array.dtype, array.shape)}, not {declared.outline()}")
