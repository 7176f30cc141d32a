"""What is known of a tensor before the graph runs."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from attrs import frozen

from . import dims, dtypes
from .dims import Dim, Shape
from .dtypes import Array, DType
from .tensor import ArrayTensor, Tensor

MAX_ELEMENTS = 64  # how long an integer tensor may be for its elements to be followed one by one


@frozen(repr=False, cache_hash=True)
class TensorType:
    """An element type and a shape, and sometimes the values. A shape rule writes None for what it cannot tell."""

    dtype: DType | None
    shape: Shape | None = None
    tensor: Tensor | None = None  # all the values
    partial: tuple[Dim, ...] | None = None  # some values of a small integer tensor, in row-major order
    content: TensorType | None = None  # what a resource or variant holds: a variable's value, a list's element

    @staticmethod
    def of_rank(dtype: DType | None, rank: int | None) -> TensorType:
        return TensorType(dtype, None if rank is None else (None,) * rank)

    @staticmethod
    def of_array(array: Array) -> TensorType:
        return TensorType(array.dtype, array.shape, ArrayTensor(array))

    @staticmethod
    def of_elements(dtype: DType | None, shape: Shape, elements: Iterable[Dim]) -> TensorType:
        """An int32 or int64 tensor, such as a shape, with each element a number, a size or None for anything."""
        elements = tuple(elements)
        limit = 2**31 if dtype == dtypes.INT32 else 2**63
        if dtype not in (dtypes.INT32, dtypes.INT64) or len(elements) > MAX_ELEMENTS:
            return TensorType(dtype, shape)
        fitting = tuple([None if isinstance(item, int) and not -limit <= item < limit else item for item in elements])
        return TensorType(dtype, shape, partial=fitting)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Dim:
        return None if self.shape is None else dims.product(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return dims.static(self.shape)

    @property
    def nbytes(self) -> int | None:
        """Known where the shape is, and the elements are numbers."""
        size = self.size
        if self.dtype is None or self.dtype.hasobject or not isinstance(size, int):
            return None
        return size * self.dtype.itemsize

    @property
    def constant(self) -> Array | None:
        """The values, if all are known."""
        if self.tensor is not None:
            return None if dtypes.is_handle(self.dtype) else self.tensor.array()
        numbers = dims.static(self.partial)
        return None if numbers is None else np.array(numbers, self.dtype).reshape(self.static_shape)

    @property
    def elements(self) -> tuple[Dim, ...] | None:
        """The elements of a small integer tensor of known size, each as far as it is known, in row-major order."""
        if self.partial is not None:
            return self.partial
        size = self.size
        if not dtypes.is_integer(self.dtype) or not isinstance(size, int) or size > MAX_ELEMENTS:
            return None
        return (None,) * size if self.tensor is None else tuple(self.tensor.array().reshape(-1).tolist())

    def plain(self) -> TensorType:
        """A tensor like this one, with other values."""
        return self if self.tensor is None and self.partial is None else TensorType(self.dtype, self.shape)

    def outline(self) -> TensorType:
        """Without values, or the identities of unknown sizes."""
        shape = None if self.shape is None else tuple(map(dims.known, self.shape))
        return TensorType(self.dtype, shape, content=self.content and self.content.outline())

    def __repr__(self) -> str:
        return dtypes.name(self.dtype) + dims.describe(self.shape)
