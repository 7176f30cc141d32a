"""Max and average pools, and their gradients. Padding takes no part in a pool, so none is ever made."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import cpu_memory, folding, sliding_window, window_axes
from ..common.checks import finite_range, kernel_shape, known_count, listed_sizes, numbers, ranked
from ..common.elementwise import stored, widened
from ..common.sliding_window import Slide

TIE_TOLERANCE = 1e-5  # how near to the maximum MaxPool3DGrad takes an element to be one


@frozen
class Pool:
    """A window over every axis, the batch and the channels included, so that the layout does not matter."""

    moves: tuple[Slide, ...]
    window: tuple[int, ...]
    along_channels: bool = False

    def output_shape(self, shape: Shape | None) -> Shape:
        return tuple(map(Slide.output, self.moves, ranked(shape, len(self.window), "the input"), self.window))

    def places(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The output's shape, for a kernel."""
        return numbers(self.output_shape(shape))

    def check_output(self, shape: Shape | None, output: Shape | None, what: str) -> None:
        expected = self.output_shape(shape)
        if not dims.compatible(expected, output):
            raise ShapeError(f"{what} has the shape {dims.describe(output)}, not {dims.describe(expected)}")

    def axes(self) -> Iterator[tuple[int, Slide, int]]:
        """Those along which it does anything."""
        for axis, (move, taps) in enumerate(zip(self.moves, self.window, strict=True)):
            if taps > 1 or move.stride > 1:
                yield axis, move, taps

    def reduce(self, x: Array, combine: np.ufunc, start: Any) -> Array:
        """One axis at a time, which takes the sum of the window's sides in steps rather than their product."""
        result = x
        for axis, move, taps in self.axes():
            source, length, outer = result, result.shape[axis], (slice(None),) * axis
            count = move.count(length, taps)
            if count == 1:
                first = -move.pads(length, taps)[0]
                covered = source[(*outer, slice(max(first, 0), first + taps))]
                result = combine.reduce(covered, axis, x.dtype, keepdims=True, initial=start)
                continue
            result = np.full((*source.shape[:axis], count, *source.shape[axis + 1 :]), start, x.dtype)
            for _, written, read in move.reaches(length, taps):
                target = result[(*outer, written)]
                combine(target, source[(*outer, read)], out=target)
        return combine(x, start) if result is x else result

    def populations(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """How many elements each window covers, in a shape that broadcasts to the output's."""
        pooled = {axis for axis, _, _ in self.axes()}
        return self.reduce(
            np.ones([size if axis in pooled else 1 for axis, size in enumerate(shape)], dtype), np.add, 0
        )


def describe(
    rank: int, ksize: Sequence[int], strides: Sequence[int], padding: str, explicit: Sequence[int], data_format: str
) -> Pool:
    channel = 1 if sliding_window.is_channels_first(data_format) else rank - 1
    if len(ksize) != rank or min(ksize) < 1:
        raise ShapeError(f"ksize must be {rank} positive numbers, not {list(ksize)}")
    moves = sliding_window.slides(rank, strides, padding, explicit)
    if ksize[0] != 1 or strides[0] != 1:
        raise ShapeError("a pool cannot run along the batch")
    if ksize[channel] != strides[channel]:
        raise ShapeError("along the channels, a pool's stride must equal its window")
    if any(max(move.padding or (0,)) >= taps for move, taps in zip(moves, ksize, strict=True)):
        raise ShapeError("a pool's padding must be smaller than its window")
    return Pool(moves, tuple(ksize), ksize[channel] > 1)


def pooled_type(pool: Pool, x: TensorType) -> TensorType:
    return TensorType(x.dtype, pool.output_shape(x.shape))


def pooled_flops(pool: Pool, x: TensorType, *_: TensorType) -> int:
    return known_count(pool.output_shape(x.shape)) * math.prod(pool.window)


def max_pool(pool: Pool, x: Array) -> Array:
    """As in TensorFlow, a NaN never wins, and a spatial window with nothing finite gives the lowest finite number."""
    pool.places(x.shape)
    plain = dtypes.storage(x.dtype)
    start = -np.inf if pool.along_channels and dtypes.is_float(plain) else finite_range(plain)[0]
    return stored(pool.reduce(widened(x.view(plain)), np.fmax, start), plain).view(x.dtype)


def avg_pool(pool: Pool, x: Array) -> Array:
    pool.places(x.shape)
    sums = pool.reduce(widened(x), np.add, 0)
    sums /= pool.populations(x.shape, sums.dtype)
    return stored(sums, x.dtype)


def _cropping(kernel: Callable[[Pool, Array], Array]) -> Callable[[Pool, Array], Array]:
    def run(pool: Pool, x: Array) -> Array:
        return kernel(Pool(sliding_window.cropping(pool.moves), pool.window), x)

    return run


def _winners(pool: Pool, x: Array) -> tuple[Array, Array]:
    """Each window's first maximum, and its index in the flattened input."""
    shape = pool.places(x.shape)
    best, winners = np.zeros(shape, x.dtype), np.full(shape, -1, np.int64)
    indices = np.reshape(np.arange(x.size), x.shape)
    for _, written, read in sliding_window.reaches(pool.moves, x.shape, pool.window):
        better = (best[written] < x[read]) | (winners[written] < 0)
        np.copyto(best[written], x[read], where=better)
        np.copyto(winners[written], indices[read], where=better)
    return best, winners


def _scattered(gradient: Array, indices: Array, like: Array) -> Array:
    amounts = widened(gradient)
    sums = np.zeros(like.size, amounts.dtype)
    np.add.at(sums, indices.ravel(), amounts.ravel())
    return stored(sums.reshape(like.shape), gradient.dtype)


def max_gradient_type(pool: Pool, x: TensorType, output: TensorType, gradient: TensorType) -> TensorType:
    pool.check_output(x.shape, output.shape, "the second input")
    pool.check_output(x.shape, gradient.shape, "the gradient")
    return TensorType(gradient.dtype, ranked(x.shape, len(pool.window), "the input"))


def max_gradient(pool: Pool, x: Array, output: Array, gradient: Array) -> Array:
    max_gradient_type(pool, *map(TensorType.of_array, (x, output, gradient)))
    return _scattered(gradient, _winners(pool, x)[1], x)


def max_gradient_3d(pool: Pool, x: Array, output: Array, gradient: Array) -> Array:
    """Unlike in two dimensions, every element that ties for the maximum gets the whole gradient."""
    max_gradient_type(pool, *map(TensorType.of_array, (x, output, gradient)))
    x, output, amounts = widened(x), widened(output), widened(gradient)
    result = np.zeros(x.shape, amounts.dtype)
    for _, written, read in sliding_window.reaches(pool.moves, x.shape, pool.window):
        result[read] += (np.abs(x[read] - output[written]) < TIE_TOLERANCE) * amounts[written]
    return stored(result, gradient.dtype)


def avg_gradient_type(pool: Pool, sizes: TensorType, gradient: TensorType) -> TensorType:
    batch, *rest = listed_sizes(sizes, len(pool.window), "orig_input_shape")
    pool.check_output((batch, *rest), gradient.shape, "the gradient")
    return TensorType(gradient.dtype, (dims.merge(gradient.shape[0] if gradient.shape else None, batch), *rest))


def avg_gradient(pool: Pool, sizes: Array, gradient: Array) -> Array:
    avg_gradient_type(pool, TensorType.of_array(sizes), TensorType.of_array(gradient))
    shape, result = tuple(sizes.tolist()), widened(gradient)
    result = result / pool.populations(shape, result.dtype)
    for axis, move, taps in pool.axes():
        shares, outer = result, (slice(None),) * axis
        result = np.zeros((*shares.shape[:axis], shape[axis], *shares.shape[axis + 1 :]), shares.dtype)
        for _, written, read in move.reaches(shape[axis], taps):
            result[(*outer, read)] += shares[(*outer, written)]
    return stored(result, gradient.dtype)


def avg_gradient_flops(pool: Pool, _sizes: TensorType, gradient: TensorType) -> int:
    return known_count(gradient.shape) * (math.prod(pool.window) + 1)


def _spatial(ksize: list[int], strides: list[int], padding: str) -> Pool:
    """TensorFlow's kernel ignores a window and a stride over the channels, whatever its shape function says."""
    if ksize[3:] > [1] and (ksize[1:3] != [1, 1] or ksize[3:] != strides[3:]):
        raise ShapeError("a pool along the channels must have a stride equal to its window, and no other window")
    return describe(4, [*ksize[:-1], 1], [*strides[:-1], 1], padding, (), "NHWC")


def with_argmax_types(x: TensorType, *, ksize: list[int], strides: list[int], padding: str) -> list[TensorType]:
    shape = _spatial(ksize, strides, padding).output_shape(x.shape)
    return [TensorType(x.dtype, shape), TensorType(None, shape)]


def with_argmax(
    x: Array, *, ksize: list[int], strides: list[int], padding: str, include_batch_in_index: bool, Targmax: DType
) -> tuple[Array, Array]:
    if not x.size:
        raise KernelError("the input is empty")
    best, winners = _winners(_spatial(ksize, strides, padding), x)
    if not include_batch_in_index:
        winners %= math.prod(x.shape[1:])
    return best, winners.astype(Targmax, copy=False)


def argmax_gradient_type(
    x: TensorType, gradient: TensorType, argmax: TensorType, *, ksize: list[int], strides: list[int], padding: str
) -> TensorType:
    return max_gradient_type(describe(4, ksize, strides, padding, (), "NHWC"), x, argmax, gradient)


def argmax_gradient(
    x: Array,
    gradient: Array,
    argmax: Array,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    include_batch_in_index: bool,
) -> Array:
    kernel_shape(argmax_gradient_type, x, gradient, argmax, ksize=ksize, strides=strides, padding=padding)
    image_size = math.prod(x.shape[1:])
    starts = np.arange(len(x)).reshape(-1, 1, 1, 1) * image_size
    within = argmax - starts if include_batch_in_index else argmax
    if ((within < 0) | (within >= image_size)).any():
        raise KernelError("an index in argmax lies outside its image")
    return _scattered(gradient, within + starts, x)


def _with_attributes(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    def bound(
        *inputs: Any,
        ksize: list[int],
        strides: list[int],
        padding: str,
        explicit_paddings: Sequence[int] = (),
        data_format: str = "NHWC",
    ) -> Any:
        return function(describe(rank, ksize, strides, padding, explicit_paddings, data_format), *inputs)

    return bound


def _op_info(
    name: str, rank: int, infer: Callable[..., Any], kernel: Callable[..., Any], flops: Callable[..., int], **facts: Any
) -> Op:
    rule, cost = _with_attributes(infer, rank), _with_attributes(flops, rank)
    return Op(name, Effects.NONE, infer=rule, kernel=_with_attributes(kernel, rank), flops=cost, **facts)


def _row_v2(
    name: str,
    infer: Callable[..., TensorType],
    kernel: Callable[..., Array],
    fallback: Callable[..., TensorType],
    **facts: Any,
) -> Op:
    """The window and the strides are the last two inputs. While they are not known, `fallback` is the shape rule."""

    def pool_of(inputs: Sequence[TensorType], padding: str, data_format: str) -> Pool | None:
        ksize = dims.static(listed_sizes(inputs[-2], 4, "ksize"))
        strides = dims.static(listed_sizes(inputs[-1], 4, "strides"))
        return describe(4, ksize, strides, padding, (), data_format) if ksize and strides else None

    def rule(*inputs: TensorType, padding: str, data_format: str) -> TensorType:
        pool = pool_of(inputs, padding, data_format)
        return infer(pool, *inputs[:-2]) if pool else fallback(inputs[0])

    def run(*inputs: Array, padding: str, data_format: str) -> Array:
        pool = pool_of([TensorType.of_array(x) for x in inputs[-2:]], padding, data_format)
        return kernel(pool, *inputs[:-2])

    def cost(*inputs: TensorType, padding: str, data_format: str) -> int:
        pool = pool_of(inputs, padding, data_format)
        return pooled_flops(pool, inputs[0]) if pool else 0

    return Op(name, Effects.NONE, infer=rule, kernel=run, flops=cost, **facts)


def _same_batch(x: TensorType) -> TensorType:
    return TensorType(x.dtype, (ranked(x.shape, 4, "the input")[0], None, None, None))


def _same_image(x: TensorType) -> TensorType:
    return TensorType(x.dtype, ranked(x.shape, 4, "the input"))


def _one_per_gradient(_x: TensorType, gradient: TensorType, _argmax: TensorType) -> int:
    return known_count(gradient.shape)


OPS = [
    _op_info(
        "MaxPool",
        4,
        pooled_type,
        max_pool,
        pooled_flops,
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.has_nan,
        axes=window_axes.pool,
    ),
    _op_info(
        "MaxPool3D",
        5,
        pooled_type,
        _cropping(max_pool),
        pooled_flops,
        unspecified=folding.window_3d,
        axes=window_axes.pool,
    ),
    _op_info("AvgPool", 4, pooled_type, avg_pool, pooled_flops, unspecified=folding.narrow_sum, axes=window_axes.pool),
    _op_info(
        "AvgPool3D",
        5,
        pooled_type,
        _cropping(avg_pool),
        pooled_flops,
        unspecified=folding.average_3d,
        axes=window_axes.pool,
    ),
    _op_info(
        "MaxPoolGrad",
        4,
        max_gradient_type,
        max_gradient,
        pooled_flops,
        jumps=True,
        forwards={0: (0,)},
        scratch=cpu_memory.argmax_scratch,
    ),
    _op_info(
        "MaxPool3DGrad", 5, max_gradient_type, max_gradient_3d, pooled_flops, unspecified=folding.window_3d, jumps=True
    ),
    _op_info("AvgPoolGrad", 4, avg_gradient_type, avg_gradient, avg_gradient_flops, unspecified=folding.narrow_sum),
    _op_info("AvgPool3DGrad", 5, avg_gradient_type, avg_gradient, avg_gradient_flops, unspecified=folding.average_3d),
    _row_v2(
        "MaxPoolV2",
        pooled_type,
        max_pool,
        _same_batch,
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.has_nan,
    ),
    _row_v2(
        "MaxPoolGradV2",
        max_gradient_type,
        max_gradient,
        _same_image,
        jumps=True,
        forwards={0: (0,)},
        scratch=cpu_memory.argmax_scratch,
    ),
    Op("MaxPoolWithArgmax", Effects.NONE, with_argmax_types, with_argmax, flops=_with_attributes(pooled_flops, 4)),
    Op(
        "MaxPoolGradWithArgmax",
        Effects.NONE,
        argmax_gradient_type,
        argmax_gradient,
        flops=_one_per_gradient,
        jumps=True,
    ),
]
