"""Convolutions and matrix products, with the pads before them and the scales and offsets after."""

from __future__ import annotations

from typing import Any

import numpy as np

from .algebra import apply, combine
from .layout import pad, reshape, transpose
from .operands import Facts, Operand
from .scope import Scope


def convolution(scope: Scope) -> None:
    x = scope.find(lambda x: x.dtype == "f32" and x.rank == 4 and x.size and x.shape[3] <= 3 and x.facts.bound <= 16)
    x = x or scope.fresh("f32", (scope.one_of(1, 2), scope.one_of(2, 3), scope.one_of(2, 3), scope.one_of(1, 2, 2, 3)))
    if scope.chance(0.2):
        x = _scale_or_offset(scope, x)
    if x.rank != 4 or x.shape[3] > 3:
        return
    if scope.chance(0.4):
        spatial = [[scope.one_of(0, 1, 1), scope.one_of(0, 1, 1)] for _ in range(2)]
        x = pad(scope, x, [[0, int(scope.chance(0.05))], *spatial, [0, int(scope.chance(0.05))]])
    op = scope.one_of("Conv2D", "Conv2D", "Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "pool")
    _finish(scope, _transposed_convolution(scope, x) if op == "Conv2DBackpropInput" else _windowed(scope, op, x))


def _windowed(scope: Scope, op: str, x: Operand) -> Operand:
    batch, *extent, channels = x.shape
    window = [min(size, scope.one_of(1, 2, 2, 3)) for size in extent]
    stride, padding = scope.one_of(1, 1, 2), scope.one_of("VALID", "VALID", "SAME")
    attrs: dict[str, Any] = {"strides": [1, stride, stride, 1], "padding": padding.encode()}
    spans = [size if padding == "SAME" else size - width + 1 for size, width in zip(extent, window, strict=True)]
    outputs = 1 if window[0] * window[1] * channels > 21 else scope.one_of(1, 2, 2, 3)
    if op == "Conv2D" and padding == "VALID" and scope.chance(0.15):
        attrs |= {"padding": b"EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
        spans = [span + 1 for span in spans]
    spatial = [-(-span // stride) for span in spans]
    if op == "pool":
        op = "MaxPool" if x.facts.finite and scope.chance(0.5) else "AvgPool"
        shape = (batch, *spatial, channels)
        return scope.arithmetic(op, x, facts=x.facts.inexact(2), shape=shape, ksize=[1, *window, 1], **attrs)
    kernel = _kernel(scope, (*window, channels, outputs))
    facts = (x.facts * kernel.facts).summed(window[0] * window[1] * channels)
    shape = (batch, *spatial, outputs if op == "Conv2D" else channels * outputs)
    return scope.arithmetic(op, x, kernel, facts=facts, shape=shape, **attrs)


def _transposed_convolution(scope: Scope, x: Operand) -> Operand:
    batch, height, width, channels = x.shape
    stride, outputs = scope.one_of(1, 2), scope.one_of(1, 2, channels)
    kernel = _kernel(scope, (2, 2, outputs, channels))
    shape = (batch, height * stride, width * stride, outputs)
    facts = (x.facts * kernel.facts).summed(4 * channels).rounded_to(x.dtype)
    attrs = {"strides": [1, stride, stride, 1], "padding": b"SAME"}
    sizes = scope.constant(shape)
    return scope.op("Conv2DBackpropInput", sizes, kernel, x, shape=shape, dtype=x.dtype, facts=facts, attrs=attrs)


def _kernel(scope: Scope, shape: tuple[int, ...]) -> Operand:
    """Finite, since kernels differ on whether padding is multiplied by it."""
    shared = scope.find(lambda w: (w.dtype, w.shape) == ("f32", shape) and w.facts.finite)
    if shared and scope.chance(0.5):
        return shared
    kernel = scope.constant(scope.array("f32", shape, special=0), "f32")
    return scope.add(kernel) if scope.chance(0.15) else kernel


def product(scope: Scope) -> None:
    batched = scope.chance(0.25)
    x = scope.pick(("f32", "f32", "f64", "i32"), (3,) if batched else (2,))
    if scope.chance(0.15):
        x = _scale_or_offset(scope, x)
    if x.rank != 2 + batched or max(x.shape) > 8:
        return
    swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    x = transpose(scope, x, swap if scope.chance(0.8) else swap[::-1]) if scope.chance(0.3) else x
    flip_x, flip_w, columns = scope.chance(0.25), scope.chance(0.35), scope.one_of(1, 2, 3, x.shape[-1])
    rows, inner = x.shape[-2:][:: -1 if flip_x else 1]
    sizes = (columns, inner) if flip_w else (inner, columns)
    source = scope.weights if scope.chance(0.7) else scope.like
    w = transpose(scope, source(x.dtype, sizes[::-1]), [1, 0]) if scope.chance(0.2) else source(x.dtype, sizes)
    flags = dict(zip(("adj_x", "adj_y") if batched else ("transpose_a", "transpose_b"), (flip_x, flip_w), strict=True))
    facts, shape = (x.facts * w.facts).summed(inner), (*x.shape[:-2], rows, columns)
    y = scope.arithmetic("BatchMatMulV2" if batched else "MatMul", x, w, facts=facts, shape=shape, **flags)
    _finish(scope, transpose(scope, y, swap) if scope.chance(0.1) else y)


def normalization(scope: Scope) -> None:
    _finish(scope, scope.pick(("f32",), (2, 3, 4)))


def _finish(scope: Scope, x: Operand) -> None:
    for _ in range(scope.one_of(0, 1, 1, 2, 2, 3, 4)):
        if x.facts.bound > 2048 or x.facts.error > 5e-3 or x.rank < 2 or x.shape[-1] > 16:
            return
        match scope.random.randrange(12):
            case 0 | 1:
                bias = scope.weights(x.dtype, x.shape[-1:])
                x = scope.arithmetic("BiasAdd", x, bias, facts=x.facts + bias.facts)
            case 2 | 3 | 4 if x.rank == 4 and x.dtype == "f32" and x.size:
                x = _fused_batch_norm(scope, x)
            case 5 if x.dtype != "i32":
                x = _spelled_batch_norm(scope, x)
            case 6:
                x = reshape(scope, x) if scope.chance(0.5) else apply(scope, scope.one_of("Relu", "Identity"), x)
            case 7:
                x = combine(scope, "Maximum", x, scope.constant(0, x.dtype))
            case _:
                x = _scale_or_offset(scope, x)


def _scale_or_offset(scope: Scope, x: Operand) -> Operand:
    channels = x.shape[-1:]
    shape = scope.one_of(channels, channels, channels, (), (1,) * (x.rank - 1) + channels, scope.broadcastable(x.shape))
    op = scope.one_of("Mul", "Mul", "AddV2", "AddV2", "Sub", "RealDiv" if x.dtype != "i32" else "Mul")
    if op == "RealDiv":
        return scope.arithmetic(op, x, _positive(scope, x.dtype, shape), facts=x.facts.inexact(2))
    other = scope.weights(x.dtype, shape)
    return combine(scope, op, *((x, other) if scope.chance(0.7) else (other, x)))


def _positive(scope: Scope, dtype: str, shape: tuple[int, ...]) -> Operand:
    numbers = scope.random.choices((0.5, 1.0, 1.5, 3.0), k=int(np.prod(shape)))
    return scope.constant(np.reshape(numbers, shape), dtype)


def _fused_batch_norm(scope: Scope, x: Operand) -> Operand:
    layout = scope.one_of(b"NHWC", b"NHWC", b"NHWC", b"NCHW")
    channels = (x.shape[3 if layout == b"NHWC" else 1],)
    scale, offset, mean = (scope.weights(x.dtype, channels) for _ in range(3))
    op = scope.one_of("FusedBatchNorm", "FusedBatchNormV3", "FusedBatchNormV3")
    attrs: dict[str, Any] = {"epsilon": scope.one_of(0.001, 0.5), "data_format": layout, "is_training": False}
    facts = (x.facts + mean.facts).inexact(2) * scale.facts + offset.facts
    if x.facts.exact and x.facts.finite and x.facts.bound <= 64 and scope.chance(0.15):
        attrs = {"epsilon": 0.5, "data_format": layout}  # training is the default
        facts = (x.facts + x.facts).inexact(4) * scale.facts + offset.facts
    variance = _positive(scope, x.dtype, channels)
    return scope.arithmetic(op, x, scale, offset, mean, variance, facts=facts, shape=x.shape, **attrs)


def _spelled_batch_norm(scope: Scope, x: Operand) -> Operand:
    channels = x.shape[-1:]
    scale, offset, mean = (scope.weights(x.dtype, channels) for _ in range(3))
    widened = scope.node("AddV2", _positive(scope, x.dtype, channels), scope.constant(0.001, x.dtype))
    inverse = Operand(scope.node("Rsqrt", widened), x.dtype, channels, Facts(2).inexact().rounded_to(x.dtype))
    gain = combine(scope, "Mul", inverse, scale)
    if scope.chance(0.5):
        return combine(scope, "AddV2", combine(scope, "Mul", combine(scope, "Sub", x, mean), gain), offset)
    shift = combine(scope, "Sub", offset, combine(scope, "Mul", mean, gain))
    return combine(scope, "AddV2", combine(scope, "Mul", x, gain), shift)


PATTERNS = {convolution: 6, product: 5, normalization: 2}
