"""Ops that round real numbers as quantizing would, and leave them real: for training a model to bear it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import require_min_rank, require_rank, scalar
from ..common.elementwise import unchanged_type
from .quantize import along, per_element, symmetric_scales
from .ranges import ZERO, Range, round_half_away

_HALF = np.float32(0.5)


class Grid(NamedTuple):
    """Evenly spaced float32 values: a range, moved so that zero is one of them."""

    low: Any
    high: Any
    step: Any
    per_unit: Any
    unset: Any  # the range was [0, 0], as it is before training has seen any data

    @staticmethod
    def of(low: Any, high: Any, num_bits: int, narrow_range: bool) -> Grid:
        if not 2 <= num_bits <= 16:
            raise KernelError(f"num_bits must be from 2 to 16, not {num_bits}")
        first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
        step, per_unit = (high - low) / (last - first), (last - first) / (high - low)
        zero = round_half_away(np.clip(first - low / step, first, last))
        return Grid((first - zero) * step, (last - zero) * step, step, per_unit, (low == 0) & (high == 0))

    def snap(self, x: Array, *, divide: bool = False) -> Array:
        """One of TensorFlow's kernels divides by the step where the others multiply, which rounds differently."""
        shifted = np.maximum(np.minimum(x, self.high), self.low) - self.low
        steps = shifted / self.step if divide else shifted * self.per_unit
        snapped = np.floor(steps - np.floor(-self.low * self.per_unit + _HALF) + _HALF) * self.step
        return np.where(self.unset, ZERO, snapped)

    def gradients(self, dy: Array, x: Array, axes: tuple[int, ...] | None) -> list[Array]:
        """With respect to the input, the minimum and the maximum."""
        dims.merge_shapes(dy.shape, x.shape)
        inside = self.unset | ((x >= self.low) & (x <= self.high))
        ends = (np.where(self.unset, ZERO, (dy * beyond).sum(axes)) for beyond in (x < self.low, x > self.high))
        return [dy * inside, *ends]


def gradient_types(dy: TensorType, x: TensorType, low: TensorType, high: TensorType) -> list[TensorType]:
    return [TensorType(dy.dtype, dims.merge_shapes(x.shape, dy.shape)), low.plain(), high.plain()]


def _fixed_grid(low: float, high: float, num_bits: int, narrow_range: bool) -> Grid:
    if not low < high:
        raise KernelError(f"the minimum {low} must be below the maximum {high}")
    return Grid.of(np.float32(low), np.float32(high), num_bits, narrow_range)


def with_args(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
    return _fixed_grid(min, max, num_bits, narrow_range).snap(x)


def with_args_gradient(dy: Array, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
    return _fixed_grid(min, max, num_bits, narrow_range).gradients(dy, x, None)[0]


def with_vars(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
    return Grid.of(*Range.of(low, high), num_bits, narrow_range).snap(x, divide=True)


def with_vars_gradient(dy: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Any:
    return Grid.of(*Range.of(low, high), num_bits, narrow_range).gradients(dy, x, None)


def per_channel(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
    return Grid.of(along(-1, x, low), along(-1, x, high), num_bits, narrow_range).snap(x)


def per_channel_gradient(dy: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Any:
    grid = Grid.of(along(-1, x, low), along(-1, x, high), num_bits, narrow_range)
    return grid.gradients(dy, x, tuple(range(x.ndim - 1)))


def _range_to_use(x: Array, low: Array, high: Array, range_given: bool, axis: int) -> Range:
    if not -1 <= axis < x.ndim:
        raise KernelError(f"the axis {axis} is out of range for rank {x.ndim}")
    if not range_given:
        others = tuple(other for other in range(x.ndim) if other != axis)
        return Range(x.min(others, keepdims=True, initial=np.inf), x.max(others, keepdims=True, initial=-np.inf))
    if axis > -1:
        return Range(along(axis, x, low), along(axis, x, high))
    span = Range.of(low, high)
    if not span.low <= span.high:
        raise KernelError(f"the minimum {span.low} is above the maximum {span.high}")
    return span


def _either(condition: Array, a: Array, b: Array) -> Array:
    """np.where, with a result whose type is known."""
    return np.where(condition, a, b)


def _round_trip(
    x: Array, span: Range, num_bits: int, signed_input: bool, narrow_range: bool, clamp: bool, to_even: bool
) -> Array:
    if not 0 < num_bits < 63 - signed_input:
        raise KernelError(f"num_bits cannot be {num_bits}")
    count = 2 ** (num_bits - signed_input)
    lowest, highest = np.array([narrow_range - count if signed_input else 0, count - 1]).astype(x.dtype)
    largest = np.nextafter(np.array(np.inf, x.dtype), np.array(0, x.dtype))
    from_low, from_high = symmetric_scales(*span, lowest, highest, largest)
    by_low = from_low < from_high
    scale, step = _either(by_low, from_low, from_high), _either(by_low, span.low / lowest, span.high / highest)
    if clamp:
        top, bottom = _either(by_low, highest * step, span.high), _either(by_low, span.low, lowest * step)
        x = _either(x > top, top, x)  # unlike np.clip, this ignores a bound that is NaN
        x = _either(x < bottom, bottom, x)
    steps = x * scale
    return (np.rint(steps) if to_even else np.floor(steps + np.array(0.5, x.dtype))) * step


def round_trip(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    round_mode: str,
) -> Array:
    if range_given and axis != -1:
        raise KernelError("of this op's versions, TensorFlow lets only V3 take a range for each slice")
    span = _range_to_use(x, low, high, range_given, axis)
    return _round_trip(
        x, span, num_bits, signed_input, narrow_range, clamp=range_given, to_even=round_mode == "HALF_TO_EVEN"
    )


def round_trip_v3(
    x: Array,
    low: Array,
    high: Array,
    bits: Array,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Array:
    count = scalar(bits, "num_bits")
    require_min_rank(x.shape, "the input", 1)
    span = _range_to_use(x, low, high, range_given, axis)
    return _round_trip(x, span, count, signed_input, narrow_range, clamp=range_given, to_even=True)


def round_trip_gradient(dy: Array, x: Array, low: Array, high: Array, *, axis: int) -> list[Array]:
    dims.merge_shapes(dy.shape, x.shape)
    if axis == -1:
        require_rank(low.shape + high.shape, "the end of a range", 0)
    span = Range(low, high) if axis == -1 else _range_to_use(x, low, high, True, axis)
    return [dy * ((x >= span.low) & (x <= span.high)).astype(dy.dtype), np.zeros_like(low), np.zeros_like(high)]


_ROWS = {
    "FakeQuantWithMinMaxArgs": (unchanged_type, with_args),
    "FakeQuantWithMinMaxArgsGradient": (unchanged_type, with_args_gradient),
    "FakeQuantWithMinMaxVars": (unchanged_type, with_vars),
    "FakeQuantWithMinMaxVarsGradient": (gradient_types, with_vars_gradient),
    "FakeQuantWithMinMaxVarsPerChannel": (unchanged_type, per_channel),
    "FakeQuantWithMinMaxVarsPerChannelGradient": (gradient_types, per_channel_gradient),
    "QuantizeAndDequantizeV2": (unchanged_type, round_trip),
    "QuantizeAndDequantizeV3": (unchanged_type, round_trip_v3),
    "QuantizeAndDequantizeV4": (unchanged_type, round_trip),
    "QuantizeAndDequantizeV4Grad": (gradient_types, round_trip_gradient),
}
OPS = [Op(name, Effects.NONE, infer, kernel, flops=per_element, jumps=True) for name, (infer, kernel) in _ROWS.items()]
