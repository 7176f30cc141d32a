"""How an integer code stands for a real number within a range.

TensorFlow has several formulas for this, which round differently, and each of its kernels picks one. To give the same
codes, every step here has the precision that it has there: a range's ends are float32, and `float()` widens.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...errors import KernelError
from ...tensors import dtypes
from ...tensors.dtypes import FLOAT32, Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import require_rank

ZERO = np.float32(0)
_LARGEST_INT32_FLOAT = np.float32(2**31 - 128)
_FIXED_POINT_BITS = 16


def limits(dtype: DType) -> tuple[int, int]:
    info = np.iinfo(dtypes.storage(dtype))
    return int(info.min), int(info.max)


def codes_of(x: Array) -> Array:
    return x.view(dtypes.storage(x.dtype))


def as_codes(values: Any, dtype: DType) -> Array:
    """A fresh tensor of a quantized type."""
    return np.asarray(values).astype(dtypes.storage(dtype), order="C").view(dtype)


def round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def ranged(result: TensorType) -> list[TensorType]:
    """The outputs of an op that gives codes, and the two ends of their range."""
    return [result, TensorType(FLOAT32, ()), TensorType(FLOAT32, ())]


class Range(NamedTuple):
    """The real numbers that the lowest and the highest code stand for."""

    low: Any
    high: Any

    @staticmethod
    def of(low: Array, high: Array) -> Range:
        for end in (low, high):
            require_rank(end.shape, "the end of a range", 0)
        return Range(low[()], high[()])

    @staticmethod
    def of_codes(low: Array, high: Array) -> Range:
        return Range.of(low, high).finite()

    def finite(self) -> Range:
        """Codes in any other range come from casting NaN to an integer, which differs between machines."""
        if not np.isfinite(self.high - self.low).all():
            raise KernelError(f"the range from {self.low} to {self.high} is not finite")
        return self

    def step(self, dtype: DType) -> Any:
        lowest, highest = limits(dtype)
        return (self.high - self.low) / np.float32(highest - lowest)

    def _stretched(self, count: int) -> Any:
        return np.float64(self.high - self.low) * (count / (count - 1))

    def code(self, value: Any, dtype: DType) -> Array:
        """Worked out in double precision, and not clamped to the type."""
        lowest, count = limits(dtype)[0], 256**dtype.itemsize
        if self.low == self.high:
            return np.full(np.shape(value), lowest, np.int64)
        scale = count / self._stretched(count)
        steps = round_half_away(np.asarray(value, np.float64) * scale) - round_half_away(float(self.low) * scale)
        return np.asarray(steps).astype(np.int64) + lowest

    def clamped_code(self, value: Any, dtype: DType) -> Array:
        return np.clip(self.code(value, dtype), *limits(dtype))

    def real(self, codes: Any, dtype: DType) -> Array:
        """The inverse of `code`."""
        if self.low == self.high:
            return np.full(np.shape(codes), self.low, FLOAT32)
        count = 256**dtype.itemsize
        step = self._stretched(count) / count
        origin = round_half_away(self.low / np.float32(step)) * np.float32(step)
        steps = np.asarray(codes, FLOAT32).astype(np.float64) - limits(dtype)[0]
        return np.asarray(float(origin) + steps * step, FLOAT32)

    def encode(self, x: Array, dtype: DType) -> Array:
        """A tensor's codes, worked out in single precision."""
        lowest, highest = limits(dtype)
        scale = ZERO if self.low == self.high else np.float32((highest - lowest) / np.float64(self.high - self.low))
        steps = round_half_away(x * scale) - (round_half_away(self.low * scale) - np.float32(lowest))
        return as_codes(np.clip(steps, np.float32(lowest), min(np.float32(highest), _LARGEST_INT32_FLOAT)), dtype)

    def decode(self, x: Array) -> Array:
        """The inverse of `encode`."""
        lowest, highest = limits(x.dtype)
        step = np.float32(float(self.high - self.low) / (highest - lowest))
        origin = self.low if self.low == self.high else round_half_away(self.low / step) * step
        return (origin - np.float32(lowest) * step) + codes_of(x).astype(FLOAT32) * step

    def narrow(self, x: Array, target: Range) -> Array:
        """From 32-bit codes in this range to 8-bit ones in `target`, in fixed point."""
        one, width = 1 << _FIXED_POINT_BITS, float(target.high - target.low)
        if width == 0:
            return np.zeros(x.shape, dtypes.QUINT8)
        scale = int(255.0 * one * float(self.high - self.low) / width)
        middle = int((self.low + self.high) / np.float32(2) * np.float32(255.0 / width) * np.float32(one))
        origin = int(round_half_away(one * (float(target.low) * 255.0) / width))
        fixed = (codes_of(x).astype(np.int64) * scale >> 32) + (middle - origin + one // 2)
        return as_codes(np.clip(fixed >> _FIXED_POINT_BITS, 0, 255), dtypes.QUINT8)
