"""Converting between real numbers and quantized codes, and from one range of codes to another."""

from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import FLOAT32, Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import axis_in, single
from ..common.elementwise import per_input_element
from .ranges import ZERO, Range, as_codes, codes_of, limits, ranged, round_half_away


def along(axis: int, x: Array, values: Array) -> Array:
    """One value for each slice of `x` along `axis`, shaped to broadcast against it."""
    axis = axis_in(axis, x.ndim)
    if values.shape != (x.shape[axis],):
        raise KernelError(f"axis {axis} needs {x.shape[axis]} ranges, not the shape {dims.describe(values.shape)}")
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _given_range(x: Array, low: Array, high: Array, axis: int, mode: str) -> Range:
    if axis > -1:
        low, high = along(axis, x, low), along(axis, x, high)
        if low.size != 1:
            if mode == "MIN_FIRST":
                raise KernelError("the mode MIN_FIRST takes only one range")
            return Range(low, high)
    return Range(np.float32(single(low, "the minimum")), np.float32(single(high, "the maximum")))


def symmetric_scales(low: Any, high: Any, lowest: Any, highest: Any, largest: Any) -> tuple[Any, Any]:
    """The factors that would take each end of a range to its code, with `largest` for an end that sets no limit."""

    def scale(code: Array, end: Array) -> Array:
        return np.where(code * end > 0, code / end, largest)

    return scale(lowest, low), scale(highest, high)


def quantize_types(x: TensorType, *_: TensorType, axis: int) -> list[TensorType]:
    if axis <= -1:
        return ranged(x.plain())
    count = None if x.shape is None else dims.known(x.shape[axis_in(axis, len(x.shape))])
    end = TensorType(FLOAT32, None if count is None else () if count == 1 else (count,))
    return [x.plain(), end, end]


def _quantize_combined(x: Array, span: Range, dtype: DType) -> Array:
    (lowest, highest), (low, high) = limits(dtype), span
    scale = ((highest - lowest) / np.asarray(high - low, np.float64)).astype(FLOAT32)
    steps = (np.clip(x, low, high) - low) * scale
    return as_codes(round_half_away(steps + np.float32(lowest)) if lowest else steps + np.float32(0.5), dtype)


def _quantize_scaled(x: Array, span: Range, dtype: DType, narrow_range: bool, to_even: bool) -> tuple[Array, Range]:
    lowest, highest = np.float32(limits(dtype)[0] + narrow_range), np.float32(limits(dtype)[1])
    scale = np.minimum(*symmetric_scales(*span, lowest, highest, np.finfo(np.float32).max))
    start = lowest / scale
    used = Range(np.where(np.abs(start) < np.finfo(np.float32).tiny, ZERO, start), highest / scale)  # no subnormals
    steps = np.clip(x, *used) * scale
    return as_codes(np.rint(steps) if to_even else round_half_away(steps), dtype), used


def quantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Array]:
    given, to_even = _given_range(x, low, high, axis, mode).finite(), round_mode == "HALF_TO_EVEN"
    if to_even and mode != "SCALED":
        raise KernelError("only the mode SCALED can round halves to even")
    if np.any(given.high < given.low):
        raise KernelError("the maximum is below the minimum")
    # The range is widened to hold zero, and to keep its ends apart.
    largest = np.maximum(np.abs(given.low), np.abs(given.high))
    margin = np.maximum(largest, np.float32(1)) * np.float32(ensure_minimum_range)
    start = np.minimum(given.low, ZERO)
    span = Range(start, np.maximum(np.maximum(given.high, start + margin), ZERO))
    if mode == "SCALED":
        codes, span = _quantize_scaled(x, span, T, narrow_range, to_even)
    else:
        codes = span.encode(x, T) if mode == "MIN_FIRST" else _quantize_combined(x, span, T)
    return [codes, *(np.array(end).reshape(-1 if np.ndim(end) else ()) for end in span)]


def dequantize_type(x: TensorType, *_: TensorType) -> TensorType:
    return TensorType(None, x.shape)


def dequantize(x: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int, dtype: DType) -> Array:
    if dtype != FLOAT32 and mode != "MIN_COMBINED":
        raise KernelError(f"only the mode MIN_COMBINED can give {dtypes.name(dtype)}")
    if axis > -1:
        low, high = low.reshape(-1), high.reshape(-1)
    span = _given_range(x, low, high, axis, mode)
    lowest, highest = map(np.float32, limits(x.dtype))
    if mode == "MIN_FIRST":
        result = span.decode(x)
    elif mode == "MIN_COMBINED":
        result = (codes_of(x).astype(FLOAT32) - lowest) * ((span.high - span.low) / (highest - lowest)) + span.low
    else:
        step = span.high / highest
        if lowest:
            step = np.maximum(span.low / np.float32(limits(x.dtype)[0] + narrow_range), step)
        result = codes_of(x).astype(FLOAT32) * step
    return np.asarray(result).astype(dtype, order="C", copy=False)


def recoded_types(x: TensorType, *_: TensorType) -> list[TensorType]:
    return ranged(x.plain())


def range_types(*_: TensorType) -> list[TensorType]:
    return [TensorType(FLOAT32, ())] * 2


def used_range(x: Array, low: Array, high: Array) -> Range:
    """The part of the range that the codes use, with zero as the highest minimum."""
    span, codes, (lowest, highest) = Range.of_codes(low, high), codes_of(x), limits(x.dtype)
    least, most = span.real(codes.min(initial=highest), x.dtype), span.real(codes.max(initial=lowest), x.dtype)
    return Range(np.minimum(least, ZERO), most[()])


def requantization_range(x: Array, low: Array, high: Array) -> list[Array]:
    return list(used_range(x, low, high))


def _narrowed(x: Array, span: Range, target: Range, out_type: DType) -> list[Array]:
    if (x.dtype, out_type) != (dtypes.QINT32, dtypes.QUINT8):
        raise KernelError(f"it converts qint32 to quint8, not {dtypes.name(x.dtype)} to {dtypes.name(out_type)}")
    return [span.narrow(x, target), *target]


def requantize(x: Array, low: Array, high: Array, new_low: Array, new_high: Array, *, out_type: DType) -> list[Array]:
    target = Range.of_codes(new_low, new_high)
    if not (target.low <= 0 and target.low <= target.high):
        raise KernelError(f"the requested minimum {target.low} must not be above 0, or above the maximum")
    return _narrowed(x, Range.of_codes(low, high), target, out_type)


def shrink_range(x: Array, low: Array, high: Array, *, out_type: DType) -> list[Array]:
    return _narrowed(x, Range.of_codes(low, high), used_range(x, low, high), out_type)


per_element = per_input_element(1)


def quantize_exactness(*_: Array, mode: str) -> Exactness:
    """Its floats are the range that it was given, widened a little, unless it scales that."""
    return Exactness.APPROXIMATE if mode == "SCALED" else Exactness.UP_TO_ZERO_SIGN


OPS = [
    Op(
        "QuantizeV2",
        Effects.NONE,
        infer=quantize_types,
        kernel=quantize,
        flops=per_element,
        exactness=quantize_exactness,
    ),
    Op("Dequantize", Effects.NONE, infer=dequantize_type, kernel=dequantize, flops=per_element),
    Op("RequantizationRange", Effects.NONE, infer=range_types, kernel=requantization_range, flops=per_element),
    Op("Requantize", Effects.NONE, infer=recoded_types, kernel=requantize, flops=per_element),
    Op("QuantizeDownAndShrinkRange", Effects.NONE, infer=recoded_types, kernel=shrink_range, flops=per_element),
]
