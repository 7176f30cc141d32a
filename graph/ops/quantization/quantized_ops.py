"""Arithmetic on quantized tensors. Each operand and each result comes with the two ends of its range.

Sums of products are taken in float64, where they are exact and BLAS can do them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import QINT32, QUINT8, Array, DType
from ...tensors.tensor_type import TensorType
from ..array import concat_split, shape_reshape
from ..common.checks import numbers, require_min_rank, require_rank, scalar, single
from ..math import matmul
from ..nn import conv, pool
from .quantize import per_element, recoded_types
from .ranges import ZERO, Range, as_codes, codes_of, limits, ranged


def _two_ranges(ends: tuple[Array, ...]) -> tuple[Range, Range]:
    return Range.of_codes(*ends[:2]), Range.of_codes(*ends[2:])


def _require_widths(*spans: Range) -> None:
    for span in spans:
        if not span.high > span.low:
            raise KernelError(f"the maximum {span.high} must be above the minimum {span.low}")


def _require_types(result: DType, *operands: Array) -> None:
    if result != QINT32 or any(x.dtype != QUINT8 for x in operands):
        raise KernelError("it takes quint8 operands, and gives qint32")


def _centred(x: Array, span: Range) -> Array:
    """The codes, counted from that of zero."""
    return codes_of(x).astype(np.float64) - span.code(ZERO, x.dtype)


def _products(values: Array, a: Range, b: Range) -> list[Any]:
    step = a.step(QUINT8) * b.step(QUINT8)
    return [as_codes(np.asarray(values).astype(np.int64), QINT32), *(step * np.float32(end) for end in limits(QINT32))]


def broadcast_types(x: TensorType, y: TensorType, *_: TensorType) -> list[TensorType]:
    return ranged(TensorType(None, dims.broadcast(x.shape, y.shape)))


def broadcast_flops(x: TensorType, y: TensorType, *_: TensorType) -> int:
    return per_element(broadcast_types(x, y)[0])


def _extrapolated(x: Array, span: Range, target: Range) -> Array:
    """32-bit codes in `target`, on the line through those of the codes 0 and 1."""
    first, second = target.code(span.real([0, 1], QUINT8), QINT32)
    return np.clip(first + codes_of(x).astype(np.int64) * (second - first), *limits(QINT32))


def _recoded(x: Array, span: Range, target: Range) -> Array:
    return target.clamped_code(span.real(codes_of(x), x.dtype), QINT32)


def add(x: Array, y: Array, *ends: Array, Toutput: DType) -> list[Any]:
    _require_types(Toutput, x, y)
    a, b = _two_ranges(ends)
    _require_widths(a, b)
    if not (x.size and y.size):
        raise KernelError("there is nothing to add")
    reach = max(abs(min(a.low, b.low)), abs(max(a.high, b.high))) * np.float32(1 << 14)
    target = Range(-reach, reach)
    # TensorFlow converts one operand of one element with more care than the rest.
    left = (_recoded if x.size == 1 else _extrapolated)(x, a, target)
    right = (_recoded if y.size == 1 and x.size != 1 else _extrapolated)(y, b, target)
    return [as_codes(left + right, QINT32), *target]


def mul(x: Array, y: Array, *ends: Array, Toutput: DType) -> list[Any]:
    _require_types(Toutput, x, y)
    a, b = _two_ranges(ends)
    _require_widths(a, b)
    return _products(_centred(x, a) * _centred(y, b), a, b)


def bias_add(x: Array, bias: Array, *ends: Array) -> list[Any]:
    a, b = _two_ranges(ends)
    require_min_rank(x.shape, "the input", 2)
    if bias.shape != x.shape[-1:] or not bias.size:
        raise KernelError(f"a bias of shape {dims.describe(bias.shape)} does not suit {dims.describe(x.shape)}")
    reach = max(a.high, -a.low, b.high, -b.low) * np.float32(1 << 17)
    target = Range(-reach, reach)
    left, right = (codes_of(target.encode(span.decode(term), QINT32)) for term, span in ((x, a), (bias, b)))
    return [as_codes(left + right + target.clamped_code(ZERO, QINT32), QINT32), *target]


def matmul_types(a: TensorType, b: TensorType, *_: TensorType, transpose_a: bool, transpose_b: bool) -> list[Any]:
    return ranged(matmul.matmul_type(a, b, transpose_a=transpose_a, transpose_b=transpose_b))


def matmul_(x: Array, y: Array, *ends: Array, transpose_a: bool, transpose_b: bool, Toutput: DType) -> list[Any]:
    _require_types(Toutput, x, y)
    a, b = _two_ranges(ends)
    _require_widths(a, b)
    product = matmul.matmul(_centred(x, a), _centred(y, b), transpose_a=transpose_a, transpose_b=transpose_b)
    return _products(product, a, b)


def matmul_flops(a: TensorType, b: TensorType, *_: TensorType, transpose_a: bool, transpose_b: bool) -> int:
    return matmul.matmul_flops(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def _convolution(strides: list[int], padding: str) -> conv.Convolution:
    return conv.describe(4, strides, padding, (), "NHWC", ())


def conv_types(x: TensorType, filters: TensorType, *_: TensorType, strides: list[int], padding: str) -> list[Any]:
    return ranged(conv.forward_type(_convolution(strides, padding), x, filters))


def quantized_conv(
    x: Array, filters: Array, *ends: Array, strides: list[int], padding: str, dilations: list[int], out_type: DType
) -> list[Any]:
    _require_types(out_type, x, filters)
    a, b = _two_ranges(ends)
    described = _convolution(strides, padding)
    if strides[1] != strides[2] or dilations != [1, 1, 1, 1]:
        raise KernelError("the two strides must be equal, and there can be no dilation")
    dims.merge_shapes(x.shape[3:], filters.shape[2:3])
    if 0 in numbers(described.output_shape(x.shape, filters.shape)):
        raise KernelError("the result would be empty")
    # The padding is the code of zero. Where that is above 255, TensorFlow pads with its low byte.
    zero, weights = int(a.code(ZERO, QUINT8)), _centred(filters, b)
    border = -(max(zero, 0) & ~255)
    sums = conv.forward(described, _centred(x, a) - border, weights)
    return _products(sums + border * weights.sum(axis=(0, 1, 2)), a, b)


def conv_flops(x: TensorType, filters: TensorType, *_: TensorType, strides: list[int], padding: str) -> int:
    return conv.forward_flops(_convolution(strides, padding), x, filters)


def _average(window: pool.Pool, x: Array) -> Array:
    window.places(x.shape)
    sums = window.reduce(codes_of(x).astype(np.int64), np.add, 0)
    return as_codes(sums / window.populations(x.shape, dtypes.INT64), x.dtype)


def _pool_op(name: str, reduce: Callable[[pool.Pool, Array], Array]) -> Op:
    def infer(x: TensorType, *_: TensorType, ksize: list[int], strides: list[int], padding: str) -> list[TensorType]:
        return ranged(pool.pooled_type(pool.describe(4, ksize, strides, padding, (), "NHWC"), x))

    def kernel(x: Array, low: Array, high: Array, *, ksize: list[int], strides: list[int], padding: str) -> list[Any]:
        return [reduce(pool.describe(4, ksize, strides, padding, (), "NHWC"), x), *Range.of(low, high)]

    def flops(x: TensorType, *_: TensorType, ksize: list[int], strides: list[int], padding: str) -> int:
        return pool.pooled_flops(pool.describe(4, ksize, strides, padding, (), "NHWC"), x)

    return Op(name, Effects.NONE, infer=infer, kernel=kernel, flops=flops)


def _relu_op(name: str, ceiling: float | None) -> Op:
    def kernel(x: Array, low: Array, high: Array, *, out_type: DType) -> list[Any]:
        if out_type != x.dtype:
            raise KernelError(f"out_type must be {dtypes.name(x.dtype)}, like the input")
        span = Range.of_codes(low, high)
        top = None if ceiling is None else span.clamped_code(ceiling, x.dtype)
        return [as_codes(np.clip(codes_of(x), span.clamped_code(ZERO, x.dtype), top), x.dtype), *span]

    return Op(name, Effects.NONE, infer=recoded_types, kernel=kernel, flops=per_element)


def reshape_types(x: TensorType, shape: TensorType, *_: TensorType) -> list[TensorType]:
    return ranged(shape_reshape.reshape_type(x, shape))


def reshape(x: Array, shape: Array, low: Array, high: Array) -> list[Any]:
    for end in (low, high):
        require_rank(end.shape, "the end of a range", 0, 1)
    return [
        shape_reshape.reshape(x, shape),
        np.float32(single(low, "the minimum")),
        np.float32(single(high, "the maximum")),
    ]


def concat_types(axis: TensorType, values: list[TensorType], *_: list[TensorType]) -> list[TensorType]:
    return ranged(concat_split.concat_type(axis, values))


def concat(axis: Array, values: list[Array], lows: list[Array], highs: list[Array]) -> list[Any]:
    if scalar(axis, "the axis") < 0:
        raise KernelError("the axis cannot be negative")
    spans, dtype = list(map(Range.of_codes, lows, highs)), values[0].dtype
    target = Range(min(ZERO, *(span.low for span in spans)), max(span.high for span in spans))
    if limits(dtype)[0]:
        reach = max(abs(target.low), abs(target.high))
        target = Range(-reach, reach)
    # TensorFlow passes over an empty tensor but not over its range, which goes to the next one.
    parts, remaining = list(values), iter(spans)
    for index, x in enumerate(values):
        if x.size and (span := next(remaining)) != target:
            parts[index] = target.encode(span.decode(x), dtype)
    return [concat_split.concat(axis, parts), *target]


OPS = [
    Op("QuantizedAdd", Effects.NONE, infer=broadcast_types, kernel=add, flops=broadcast_flops),
    Op("QuantizedMul", Effects.NONE, infer=broadcast_types, kernel=mul, flops=broadcast_flops),
    Op("QuantizedBiasAdd", Effects.NONE, infer=recoded_types, kernel=bias_add, flops=per_element),
    Op("QuantizedMatMul", Effects.NONE, infer=matmul_types, kernel=matmul_, flops=matmul_flops),
    Op("QuantizedConv2D", Effects.NONE, infer=conv_types, kernel=quantized_conv, flops=conv_flops),
    _pool_op("QuantizedMaxPool", pool.max_pool),
    _pool_op("QuantizedAvgPool", _average),
    _relu_op("QuantizedRelu", None),
    _relu_op("QuantizedRelu6", 6),
    Op("QuantizedReshape", Effects.NONE, infer=reshape_types, kernel=reshape, aliases=0),
    Op("QuantizedConcat", Effects.NONE, infer=concat_types, kernel=concat),
]
