"""Convolutions in two and three dimensions, plain, grouped or depthwise, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import cpu_memory, folding, sliding_window, window_axes
from ..common.checks import kernel_shape, known_count, listed_sizes, numbers, ranked
from ..common.elementwise import stored, widened
from ..common.sliding_window import Slide
from . import conv_kernels

WORKING_SET = 30 * 2**20  # TensorFlow's gradients unfold as many images at once as fill so many bytes
THREAD_WORK = 64 * 2**10  # the elements that an image must give each thread, for threads to share one image


@frozen
class Convolution:
    """What a node's op and attributes say about it."""

    moves: tuple[Slide, ...]  # along each spatial axis
    channels_first: bool
    depthwise: bool

    @property
    def rank(self) -> int:
        return len(self.moves) + 2

    def parts(self, image: Shape) -> tuple[Dim, Shape, Dim]:
        """Batch, space and channels."""
        return (image[0], image[2:], image[1]) if self.channels_first else (image[0], image[1:-1], image[-1])

    def joined(self, batch: Dim, space: Sequence[Dim], channels: Dim) -> Shape:
        return (batch, channels, *space) if self.channels_first else (batch, *space, channels)

    def output_shape(self, image: Shape | None, filters: Shape | None) -> Shape:
        batch, space, channels = self.parts(ranked(image, self.rank, "the input"))
        *window, depth, outputs = ranked(filters, self.rank, "the filter")
        if self.depthwise:
            outputs = dims.product([dims.merge(channels, depth), outputs])
        elif isinstance(channels, int) and isinstance(depth, int) and channels:
            if not depth or channels % depth:
                raise ShapeError(f"the input's {channels} channels are not a multiple of the filter's {depth}")
            if isinstance(outputs, int) and outputs % (channels // depth):
                raise ShapeError(f"{outputs} output channels do not divide into {channels // depth} groups")
        return self.joined(batch, list(map(Slide.output, self.moves, space, window)), outputs)

    def check_gradient(self, image: Shape | None, filters: Shape | None, gradient: Shape | None) -> None:
        expected = self.output_shape(image, filters)
        if not dims.compatible(expected, gradient):
            raise ShapeError(f"the gradient has the shape {dims.describe(gradient)}, not {dims.describe(expected)}")

    def flops(self, filters: Shape | None, output: Shape | None) -> int:
        *window, depth, _ = ranked(filters, self.rank, "the filter")
        return 2 * known_count(output) * known_count([*window, 1 if self.depthwise else depth])

    def operand(self, image: Array) -> Array:
        return widened(np.moveaxis(image, 1, -1) if self.channels_first else image)

    def result(self, image: Array, like: Array) -> Array:
        return stored(np.moveaxis(image, -1, 1) if self.channels_first else image, like.dtype)

    def grouped(self, filters: tuple[int, ...]) -> tuple[int, ...]:
        """A depthwise filter is that of a convolution with one group for each channel."""
        return (*filters[:-2], 1, filters[-2] * filters[-1]) if self.depthwise else filters


def describe(
    rank: int,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int],
    data_format: str,
    dilations: Sequence[int],
    depthwise: bool = False,
) -> Convolution:
    first = sliding_window.is_channels_first(data_format)
    batch, *rest = sliding_window.slides(rank, strides, padding, explicit_paddings, dilations)
    channel = rest.pop(0 if first else -1)
    if any(move.stride != 1 or move.dilation != 1 or any(move.padding or ()) for move in (batch, channel)):
        raise ShapeError("the batch and the channels can have no stride, dilation or padding")
    return Convolution(tuple(rest), first, depthwise)


def forward_type(conv: Convolution, x: TensorType, filters: TensorType) -> TensorType:
    return TensorType(x.dtype, conv.output_shape(x.shape, filters.shape))


def forward(conv: Convolution, x: Array, filters: Array) -> Array:
    shape = numbers(conv.output_shape(x.shape, filters.shape))
    if not conv.depthwise and 0 in (filters.shape[:-1] if conv.rank == 4 else filters.shape):
        raise KernelError("the filter is empty")
    if 0 in shape or not x.size or not filters.size:
        return np.zeros(shape, x.dtype)
    weights = widened(filters).reshape(conv.grouped(filters.shape))
    moves = sliding_window.cropping(conv.moves) if conv.rank == 5 else conv.moves
    return conv.result(conv_kernels.forward(conv.operand(x), weights, moves), x)


def forward_flops(conv: Convolution, x: TensorType, filters: TensorType) -> int:
    return conv.flops(filters.shape, conv.output_shape(x.shape, filters.shape))


def input_gradient_type(conv: Convolution, sizes: TensorType, filters: TensorType, gradient: TensorType) -> TensorType:
    batch = ranked(gradient.shape, conv.rank, "the gradient")[0]
    depth = ranked(filters.shape, conv.rank, "the filter")[-2]
    if sizes.shape == (2,) and conv.rank == 4 and not conv.depthwise:  # height and width alone
        shape = conv.joined(batch, listed_sizes(sizes, 2, "input_sizes"), depth)
    else:
        shape = listed_sizes(sizes, conv.rank, "input_sizes")
    conv.check_gradient(shape, filters.shape, gradient.shape)
    listed_batch, space, channels = conv.parts(shape)
    channels = dims.merge(channels, depth) if conv.depthwise else channels
    return TensorType(gradient.dtype, conv.joined(dims.merge(batch, listed_batch), space, channels))


def input_gradient(conv: Convolution, sizes: Array, filters: Array, gradient: Array) -> Array:
    shape = kernel_shape(partial(input_gradient_type, conv), sizes, filters, gradient)
    if 0 in shape or not filters.size or not gradient.size:
        return np.zeros(shape, gradient.dtype)
    batch, space, channels = conv.parts(shape)
    weights = widened(filters).reshape(conv.grouped(filters.shape))
    result = conv_kernels.input_gradient(
        numbers((batch, *space, channels)), weights, conv.operand(gradient), conv.moves
    )
    return conv.result(result, gradient)


def input_gradient_flops(conv: Convolution, _sizes: TensorType, filters: TensorType, gradient: TensorType) -> int:
    return conv.flops(filters.shape, gradient.shape)


def filter_gradient_type(conv: Convolution, x: TensorType, sizes: TensorType, gradient: TensorType) -> TensorType:
    shape = listed_sizes(sizes, conv.rank, "filter_sizes")
    conv.check_gradient(x.shape, shape, gradient.shape)
    return TensorType(x.dtype, shape)


def filter_gradient(conv: Convolution, x: Array, sizes: Array, gradient: Array) -> Array:
    shape = kernel_shape(partial(filter_gradient_type, conv), x, sizes, gradient)
    if 0 in shape or not x.size or not gradient.size:
        return np.zeros(shape, x.dtype)
    result = conv_kernels.filter_gradient(conv.operand(x), conv.grouped(shape), conv.operand(gradient), conv.moves)
    return stored(result.reshape(shape), x.dtype)


def filter_gradient_flops(conv: Convolution, x: TensorType, sizes: TensorType, gradient: TensorType) -> int:
    return conv.flops(filter_gradient_type(conv, x, sizes, gradient).shape, gradient.shape)


def grouped_scratch(x: TensorType, filters: TensorType, *, data_format: str, results: Sequence[TensorType]) -> int:
    """With groups, TensorFlow shuffles the channels of both operands and of the result."""
    channels = numbers(x.shape)[1 if sliding_window.is_channels_first(data_format) else -1]
    return 0 if channels == numbers(filters.shape)[-2] else cpu_memory.nbytes(x, filters, *results)


def input_gradient_scratch(_sizes: TensorType, filters: TensorType, gradient: TensorType, *, cores: float) -> int:
    one, many, work = _unfolded(filters, gradient)
    return one if numbers(gradient.shape)[0] == 1 or work >= THREAD_WORK * cores else many


def filter_gradient_scratch(
    _x: TensorType, _sizes: TensorType, gradient: TensorType, *, results: Sequence[TensorType]
) -> int:
    return _unfolded(results[0], gradient)[1]


def _unfolded(filters: TensorType, gradient: TensorType) -> tuple[int, int, int]:
    """The bytes of one image's patches, those of a working set whatever the batch, and one image's elements of work."""
    *window, outputs = numbers(filters.shape)
    patch, places = math.prod(window), math.prod(numbers(gradient.shape)[1:]) // max(outputs, 1)
    if not gradient.size or gradient.dtype is None:
        return 0, 0, 0
    work, one = places * (patch + outputs) + patch * outputs, places * patch * gradient.dtype.itemsize
    return one, one * math.ceil(WORKING_SET / gradient.dtype.itemsize / work), work


def _op_info(name: str, rank: int, functions: Sequence[Callable[..., Any]], **facts: Any) -> Op:
    def with_attributes(function: Callable[..., Any]) -> Callable[..., Any]:
        def bound(
            *inputs: Any,
            strides: list[int],
            padding: str,
            dilations: list[int],
            data_format: str,
            explicit_paddings: Sequence[int] = (),
        ) -> Any:
            conv = describe(rank, strides, padding, explicit_paddings, data_format, dilations, "Depthwise" in name)
            return function(conv, *inputs)

        return bound

    infer, kernel, flops = map(with_attributes, functions)
    return Op(name, Effects.NONE, infer=infer, kernel=kernel, flops=flops, **facts)


@frozen
class BatchedConvolution:
    """Conv, which takes any number of batch dimensions and is told its number of groups."""

    conv: Convolution
    batch_dims: int
    groups: int

    def output_type(self, x: TensorType, filters: TensorType) -> TensorType:
        if x.shape is None:
            return TensorType(x.dtype)
        shape = ranked(x.shape, self.batch_dims + self.conv.rank - 1, "the input")
        image = (1, *shape[self.batch_dims :])
        depth = ranked(filters.shape, self.conv.rank, "the filter")[-2]
        dims.merge(self.conv.parts(image)[2], dims.product([depth, self.groups]))
        return TensorType(x.dtype, shape[: self.batch_dims] + self.conv.output_shape(image, filters.shape)[1:])

    def run(self, x: Array, filters: Array) -> Array:
        shape = kernel_shape(self.output_type, x, filters)
        if not filters.size:
            raise KernelError("the filter is empty")
        images = x.reshape(math.prod(x.shape[: self.batch_dims]), *x.shape[self.batch_dims :])
        return forward(self.conv, images, filters).reshape(shape)

    def flops(self, x: TensorType, filters: TensorType) -> int:
        return self.conv.flops(filters.shape, self.output_type(x, filters).shape)


def _batched(method: Callable[..., Any]) -> Callable[..., Any]:
    def bound(
        *inputs: Any,
        strides: list[int],
        padding: str,
        dilations: list[int],
        data_format: str,
        explicit_paddings: list[int],
        batch_dims: int,
        groups: int,
    ) -> Any:
        if batch_dims < 0 or len(strides) not in (4, 5):
            raise ShapeError("Conv takes two or three spatial dimensions, and batch_dims cannot be negative")
        conv = describe(len(strides), strides, padding, explicit_paddings, data_format, dilations)
        return method(BatchedConvolution(conv, batch_dims, groups), *inputs)

    return bound


FORWARD = (forward_type, forward, forward_flops)
INPUT_GRADIENT = (input_gradient_type, input_gradient, input_gradient_flops)
FILTER_GRADIENT = (filter_gradient_type, filter_gradient, filter_gradient_flops)

OPS = [
    Op(
        "Conv",
        Effects.NONE,
        infer=_batched(BatchedConvolution.output_type),
        kernel=_batched(BatchedConvolution.run),
        flops=_batched(BatchedConvolution.flops),
        unspecified=folding.not_finite,
        allocates=True,
    ),
    _op_info(
        "Conv2D",
        4,
        FORWARD,
        unspecified=folding.not_finite,
        allocates=True,
        axes=window_axes.convolution,
        scratch=grouped_scratch,
    ),
    _op_info(
        "Conv2DBackpropInput",
        4,
        INPUT_GRADIENT,
        unspecified=folding.not_finite,
        allocates=True,
        axes=window_axes.transposed_convolution,
        scratch=input_gradient_scratch,
    ),
    _op_info(
        "Conv2DBackpropFilter",
        4,
        FILTER_GRADIENT,
        unspecified=folding.not_finite,
        allocates=True,
        scratch=filter_gradient_scratch,
    ),
    _op_info("Conv3D", 5, FORWARD, unspecified=folding.window_3d, allocates=True, axes=window_axes.convolution),
    _op_info("Conv3DBackpropInputV2", 5, INPUT_GRADIENT, unspecified=folding.window_3d, allocates=True),
    _op_info("Conv3DBackpropFilterV2", 5, FILTER_GRADIENT, unspecified=folding.window_3d, allocates=True),
    _op_info(
        "DepthwiseConv2dNative", 4, FORWARD, unspecified=folding.depthwise, allocates=True, axes=window_axes.depthwise
    ),
    _op_info("DepthwiseConv2dNativeBackpropInput", 4, INPUT_GRADIENT, unspecified=folding.depthwise, allocates=True),
    _op_info("DepthwiseConv2dNativeBackpropFilter", 4, FILTER_GRADIENT, unspecified=folding.depthwise, allocates=True),
]
