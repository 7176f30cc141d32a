"""Padding a tensor with a constant, or with its own mirror image."""

from collections.abc import Sequence

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import cpu_memory, window_axes
from ..common.checks import elements_or_unknown, numbers, require_rank, require_sizes, shape_or_unknown
from ..common.resources import zeros


def margin_types(paddings: TensorType, count: int) -> list[tuple[Dim, Dim]]:
    """What is known of the amounts before and after each of `count` axes."""
    flat = elements_or_unknown(paddings, 2 * count, "the paddings")
    require_sizes(flat, "a padding")
    return list(zip(flat[::2], flat[1::2], strict=True))


def margins(paddings: Array, count: int) -> list[tuple[int, int]]:
    if paddings.shape != (count, 2):
        raise KernelError(f"the paddings must have the shape [{count},2], not {dims.describe(paddings.shape)}")
    require_sizes(paddings.reshape(-1).tolist(), "a padding")
    return [(before, after) for before, after in paddings.tolist()]


def grown(shape: Shape, amounts: Sequence[tuple[Dim, Dim]]) -> Shape:
    return tuple(dims.total((dim, *pair)) for dim, pair in zip(shape, amounts, strict=True))


def shrunk(shape: Shape, amounts: Sequence[tuple[Dim, Dim]]) -> Shape:
    result: list[Dim] = []
    for dim, pair in zip(shape, amounts, strict=True):
        removed = dims.total(pair)
        if isinstance(dim, int) and isinstance(removed, int):
            if removed > dim:
                raise ShapeError(f"{removed} elements cannot be cropped from a dimension of size {dim}")
            result.append(dim - removed)
        else:
            result.append(dim if removed == 0 else None)
    return tuple(result)


def interior(x: Array, amounts: Sequence[tuple[int, int]]) -> Array:
    """A view without the margins."""
    index = [slice(before, dim - after) for dim, (before, after) in zip(x.shape, amounts, strict=True)]
    return x[(*index, ...)]


def padded(x: Array, amounts: Sequence[tuple[int, int]], value: Array | None = None) -> Array:
    shape = numbers(grown(x.shape, amounts))
    result = zeros(shape, x.dtype) if value is None else np.full(shape, value, x.dtype)
    interior(result, amounts)[...] = x
    return result


def _shape_to_pad(x: TensorType, paddings: TensorType) -> Shape | None:
    listed = paddings.elements
    return shape_or_unknown(x.shape, None if listed is None else len(listed) // 2)


def pad_type(x: TensorType, paddings: TensorType, *_: TensorType) -> TensorType:
    shape = _shape_to_pad(x, paddings)
    return TensorType(x.dtype, None if shape is None else grown(shape, margin_types(paddings, len(shape))))


def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    if value is not None:
        require_rank(value.shape, "the padding value", 0)
    return padded(x, margins(paddings, x.ndim), value)


def _mirrored_positions(size: int, before: int, after: int, mode: str) -> Array:
    """For each position along a padded axis, the one that it is copied from."""
    if max(before, after) > size - (mode == "REFLECT"):
        raise KernelError(f"a dimension of size {size} is too small for {mode} padding of {max(before, after)}")
    return np.pad(np.arange(size), (before, after), "reflect" if mode == "REFLECT" else "symmetric")


def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    result = x
    for axis, (before, after) in enumerate(margins(paddings, x.ndim)):
        positions = _mirrored_positions(x.shape[axis], before, after, mode)
        if before or after:
            result = result.take(positions, axis)
    return x.copy() if result is x else result


def mirror_pad_grad_type(dy: TensorType, paddings: TensorType) -> TensorType:
    shape = _shape_to_pad(dy, paddings)
    return TensorType(dy.dtype, None if shape is None else shrunk(shape, margin_types(paddings, len(shape))))


def mirror_pad_grad(dy: Array, paddings: Array, *, mode: str) -> Array:
    amounts = margins(paddings, dy.ndim)
    if not dy.size:
        raise KernelError("the gradient cannot be empty")
    result = dy.copy()
    for axis, (size, (before, after)) in enumerate(zip(numbers(shrunk(dy.shape, amounts)), amounts, strict=True)):
        targets = before + _mirrored_positions(size, before, after, mode)
        rows = np.moveaxis(result, axis, 0)
        for margin in (slice(before), slice(before + size, None)):
            rows[targets[margin]] += rows[margin]
    return interior(result, amounts).copy()


OPS = [
    *(
        Op(
            name,
            Effects.NONE,
            pad_type,
            pad,
            exactness=Exactness.COPIES,
            axes=window_axes.pad,
            view=cpu_memory.same_size,
        )
        for name in ("Pad", "PadV2")
    ),
    Op(
        "MirrorPad",
        Effects.NONE,
        infer=pad_type,
        kernel=mirror_pad,
        exactness=Exactness.REARRANGES,
        axes=window_axes.pad,
    ),
    Op("MirrorPadGrad", Effects.NONE, infer=mirror_pad_grad_type, kernel=mirror_pad_grad),
]
