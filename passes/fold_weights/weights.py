"""Scaled weights, which are computed only as they are written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ... import Value
from ...tensors import Array, DerivedTensor, Tensor
from .affine import largest, representable

NODE_BYTES = 96  # about what a node takes in a file
SMALL_BYTES = 4096  # weights up to this size are cheap to look at
# Larger ones are not read to check a factor in this range, which takes only weights beyond 1e32 to an overflow.
MILD_FACTOR = 2.0**20
STREAMED_BYTES = 2**20  # larger weights are scaled in parts


class ScaledWeights(DerivedTensor):
    """The stored weights times at most one factor of each shape, however often they have been scaled."""

    __slots__ = ("factors", "source")

    def __init__(self, source: Tensor, factors: Mapping[tuple[int, ...], Array]) -> None:
        super().__init__(source.dtype, source.shape, self._product)
        self.source, self.factors = source, factors

    def chunks(self) -> Iterator[bytes | memoryview]:
        """Some rows at a time, where the factors are the same for each, so that the whole is never in memory."""
        rank = max(len(shape) - _leading_ones(shape) for shape in self.factors)
        if self.nbytes <= STREAMED_BYTES or rank == len(self.shape):
            yield from super().chunks()
            return
        row, pending = self.shape[len(self.shape) - rank :], bytearray()
        row_bytes = math.prod(row) * self.dtype.itemsize
        for chunk in self.source.chunks():
            pending += chunk
            if size := len(pending) // row_bytes * row_bytes:
                rows, pending = np.frombuffer(pending, np.uint8, size).view(self.dtype), pending[size:]
                yield self._times_factors(rows.reshape(-1, *row)).reshape(-1).view(np.uint8).data

    def _product(self) -> Array:
        return self._times_factors(self.source.array())

    def _times_factors(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            for factor in self.factors.values():
                values = values * factor.astype(self.dtype)
        return values


def _leading_ones(shape: tuple[int, ...]) -> int:
    return next((axis for axis, size in enumerate(shape) if size != 1), len(shape))


def scaled(stored: Value, weights: Tensor, factor: Array) -> Tensor | None:
    """`weights * factor`, unless that would grow the file or leave the range of the type."""
    if (factor == 1).all():
        return weights
    saved = NODE_BYTES + factor.size * weights.dtype.itemsize
    if weights.nbytes > saved and (not stored.read_once or weights.compact):
        return None
    source, factors = (weights.source, dict(weights.factors)) if isinstance(weights, ScaledWeights) else (weights, {})
    with np.errstate(all="ignore"):
        factors[factor.shape] = factor * factors.get(factor.shape, 1.0)
    if not all(representable(item, weights.dtype) for item in factors.values()):
        return None
    result = ScaledWeights(source, factors)
    if weights.nbytes > SMALL_BYTES and all(1 / MILD_FACTOR < largest(item) < MILD_FACTOR for item in factors.values()):
        return result
    values = result.array()
    vanished = not values.any() and factor.any() and source.array().any()
    return result if representable(values, weights.dtype) and not vanished else None
