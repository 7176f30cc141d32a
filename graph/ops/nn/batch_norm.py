"""Batch normalization and local response normalization, with their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules
from ..common.checks import known_count, ranked, require_rank
from ..common.elementwise import per_input_element, stored, widened
from ..common.long_loops import broadcast, total
from ..common.sliding_window import Slide, is_channels_first
from .pool import Pool


def _with_channels(x: Shape | None, vectors: Sequence[Shape | None], data_format: str) -> tuple[Shape | None, Dim]:
    """The input's shape and its number of channels, which is the length of each vector."""
    axis = 1 if is_channels_first(data_format) else -1
    require_rank(x, "the input", 4, 5)
    channels = None if x is None else x[axis]
    for vector in vectors:
        channels = dims.merge(channels, ranked(vector, 1, "each of scale, offset, mean and variance")[0])
    if x is None:
        return None, channels
    return ((x[0], channels, *x[2:]) if axis == 1 else (*x[:-1], channels)), channels


def _along_channels(x: Array, data_format: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes that statistics are taken over, and the shape in which a vector broadcasts along the other."""
    if is_channels_first(data_format):
        return (0, *range(2, x.ndim)), (x.shape[1], *(1,) * (x.ndim - 2))
    return tuple(range(x.ndim - 1)), x.shape[-1:]


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    """In float64, since leading axes are added up one row after another, which loses digits."""
    return total(x, axes, np.dtype(np.float64)).ravel()


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    count = np.prod([x.shape[axis] for axis in axes])
    return (_sum(x, axes) / count).astype(x.dtype)


def batch_norm_types(
    *inputs: TensorType, data_format: str, is_training: bool, exponential_avg_factor: float
) -> list[TensorType]:
    x, *vectors = inputs
    used = vectors[:2] if is_training and exponential_avg_factor == 1 else vectors
    shape, channels = _with_channels(x.shape, [vector.shape for vector in used], data_format)
    return [TensorType(x.dtype, shape), *[TensorType(vectors[0].dtype, (channels,))] * 4]


def batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    out: Array | None = None,
) -> list[Array]:
    """The reserve spaces hold the mean and the variance that were used."""
    factor = exponential_avg_factor
    used = [scale, offset] if is_training and factor == 1 else [scale, offset, mean, variance]
    _with_channels(x.shape, [vector.shape for vector in used], data_format)
    for vector in (mean, variance):
        require_rank(vector.shape, "each of mean and variance", 1)
    axes, spread = _along_channels(x, data_format)
    wide = widened(x)
    used_mean = _mean(wide, axes) if is_training else mean.copy()
    y = broadcast(np.subtract, wide, used_mean.reshape(spread), out if wide is x else None)
    used_variance = _mean(np.square(y), axes) if is_training else variance.copy()
    broadcast(np.multiply, y, (scale / np.sqrt(used_variance + epsilon)).reshape(spread), y)
    broadcast(np.add, y, offset.reshape(spread), y)
    running = [used_mean.copy(), used_variance.copy()]
    if is_training:
        count = x.size // max(scale.size, 1)
        running[1] *= count / max(count - 1, 1)
        if factor != 1:
            running = [(1 - factor) * old + factor * new for old, new in zip((mean, variance), running, strict=True)]
    if not x.size:
        running = [np.full_like(scale, np.nan) for _ in running]
    return [stored(y, x.dtype, out), *running, used_mean, used_variance]


def batch_norm_v3_types(
    *inputs: TensorType, data_format: str, is_training: bool, exponential_avg_factor: float
) -> list[TensorType]:
    types = batch_norm_types(
        *inputs, data_format=data_format, is_training=is_training, exponential_avg_factor=exponential_avg_factor
    )
    return [*types, TensorType(inputs[1].dtype, ())]


def batch_norm_v3(
    *inputs: Array,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    out: Array | None = None,
) -> list[Array]:
    """The third reserve space is for cuDNN. On a CPU it is a scalar zero."""
    results = batch_norm(
        *inputs,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
        out=out,
    )
    return [*results, np.zeros((), inputs[1].dtype)]


def batch_norm_flops(x: TensorType, *_: TensorType, is_training: bool) -> int:
    return known_count(x.shape) * (6 if is_training else 3)


def batch_norm_gradient_types(
    gradient: TensorType, x: TensorType, *vectors: TensorType, data_format: str
) -> list[TensorType]:
    shapes = [vector.shape for vector in vectors[:3]]
    shape, channels = _with_channels(dims.merge_shapes(x.shape, gradient.shape), shapes, data_format)
    per_channel, unused = TensorType(vectors[0].dtype, (channels,)), TensorType(vectors[0].dtype, (0,))
    return [TensorType(x.dtype, shape), per_channel, per_channel, unused, unused]


def batch_norm_gradient(
    gradient: Array, x: Array, *vectors: Array, epsilon: float, data_format: str, is_training: bool
) -> list[Array]:
    batch_norm_gradient_types(*map(TensorType.of_array, (gradient, x, *vectors)), data_format=data_format)
    axes, spread = _along_channels(x, data_format)
    scale, mean, variance = (vector.reshape(spread) for vector in vectors[:3])
    dy, inverse_deviation = widened(gradient), 1 / np.sqrt(variance + epsilon)
    centered = broadcast(np.subtract, widened(x), mean)
    d_offset = _sum(dy, axes).astype(scale.dtype)
    d_scale = _sum(dy * centered, axes).astype(scale.dtype) * inverse_deviation.ravel()
    if is_training and x.size:
        count = x.size // scale.size
        dy = broadcast(np.subtract, dy, d_offset.reshape(spread) / count)
        dy -= broadcast(np.multiply, centered, d_scale.reshape(spread) * inverse_deviation / count, centered)
    dx = stored(broadcast(np.multiply, dy, scale * inverse_deviation, centered), x.dtype)
    return [dx, d_scale, d_offset, np.zeros(0, scale.dtype), np.zeros(0, scale.dtype)]


def batch_norm_gradient_flops(_gradient: TensorType, x: TensorType, *_: TensorType, is_training: bool) -> int:
    return known_count(x.shape) * (8 if is_training else 5)


def global_norm_type(x: TensorType, *vectors: TensorType) -> TensorType:
    shapes = [vector.shape for vector in vectors]
    return TensorType(x.dtype, _with_channels(ranked(x.shape, 4, "the input"), shapes, "NHWC")[0])


def global_norm(*inputs: Array, variance_epsilon: float, scale_after_normalization: bool) -> Array:
    global_norm_type(*map(TensorType.of_array, inputs))
    x, mean, variance, offset, scale = map(widened, inputs)
    factor = (scale if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    return stored((x - mean) * factor + offset, inputs[0].dtype)


def lrn_type(*images: TensorType, depth_radius: int) -> TensorType:
    if depth_radius < 0:
        raise ShapeError(f"depth_radius must not be negative, but is {depth_radius}")
    shape = None
    for image in images:
        shape = dims.merge_shapes(shape, ranked(image.shape, 4, "each input"))
    return TensorType(images[0].dtype, shape)


def _neighbourhood_sums(x: Array, radius: int) -> Array:
    return Pool((Slide(padding=None),) * 4, (1, 1, 1, 2 * radius + 1)).reduce(x, np.add, 0)


def lrn(x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    lrn_type(TensorType.of_array(x), depth_radius=depth_radius)
    wide = widened(x)
    return stored(wide * (bias + alpha * _neighbourhood_sums(np.square(wide), depth_radius)) ** -beta, x.dtype)


def lrn_gradient(*inputs: Array, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    lrn_type(*map(TensorType.of_array, inputs), depth_radius=depth_radius)
    gradient, x, y = map(widened, inputs)
    norm = bias + alpha * _neighbourhood_sums(np.square(x), depth_radius)
    through_norm = 2 * alpha * beta * x * _neighbourhood_sums(gradient * y / norm, depth_radius)
    return stored(gradient * norm**-beta - through_norm, inputs[0].dtype)


def _lrn_flops(passes: int) -> Callable[..., int]:
    def flops(x: TensorType, *_: TensorType, depth_radius: int) -> int:
        return passes * known_count(x.shape) * (2 * depth_radius + 5)

    return flops


def _transposed_copies(count: int) -> Callable[..., int]:
    """TensorFlow's CPU kernels work with the channels last, on so many copies of the image's size."""

    def scratch(x: TensorType, *_: TensorType, data_format: str) -> int:
        return count * (x.nbytes or 0) if is_channels_first(data_format) else 0

    return scratch


def _op_info(
    name: str, infer: Callable[..., Any], kernel: Callable[..., Any], flops: Callable[..., int], **facts: Any
) -> Op:
    return Op(name, Effects.NONE, infer=infer, kernel=kernel, flops=flops, **facts)


OPS = [
    *(
        _op_info(
            name,
            infer,
            kernel,
            batch_norm_flops,
            allocates=True,
            axes=axis_rules.batch_norm,
            forwards={},
            scratch=_transposed_copies(2),
        )
        for name, infer, kernel in (
            ("FusedBatchNorm", batch_norm_types, batch_norm),
            ("FusedBatchNormV2", batch_norm_types, batch_norm),
            ("FusedBatchNormV3", batch_norm_v3_types, batch_norm_v3),
        )
    ),
    *(
        _op_info(
            f"FusedBatchNormGrad{version}",
            batch_norm_gradient_types,
            batch_norm_gradient,
            batch_norm_gradient_flops,
            scratch=_transposed_copies(3),
            allocates=True,
        )
        for version in ("", "V2", "V3")
    ),
    _op_info("BatchNormWithGlobalNormalization", global_norm_type, global_norm, per_input_element(3)),
    _op_info("LRN", lrn_type, lrn, _lrn_flops(1), axes=axis_rules.all_but_last),
    _op_info("LRNGrad", lrn_type, lrn_gradient, _lrn_flops(2)),
]
