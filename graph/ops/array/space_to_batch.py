"""Ops that trade an image's spatial blocks for channels, or for batch entries."""

import math

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import window_axes
from ..common.checks import numbers, require_min_rank, require_rank, vector
from .pad import grown, interior, margin_types, margins, padded, shrunk


def _divided(dim: Dim, block: Dim) -> Dim:
    if isinstance(dim, int) and isinstance(block, int) and dim % block:
        raise ShapeError(f"a dimension of size {dim} is not a multiple of {block}")
    return dims.quotient(dim, block)


def _require_blocks(blocks: Shape, least: int) -> None:
    if any(isinstance(block, int) and block < least for block in blocks):
        raise ShapeError(f"the block sizes {dims.describe(blocks)} must be {least} or more")


def _exchanged(shape: Shape | None, block: int, data_format: str, *, to_depth: bool) -> Shape:
    _require_blocks((block,), 2)
    if data_format not in ("NHWC", "NCHW"):
        return (None,) * 5
    require_rank(shape, "the input", 4)
    sizes = dict(zip(data_format, shape or (None,) * 4, strict=True))
    for letter, factor in (("H", block), ("W", block), ("C", block * block)):
        grows = to_depth == (letter == "C")
        sizes[letter] = dims.product((sizes[letter], factor)) if grows else _divided(sizes[letter], factor)
    return tuple(sizes.values())


def _exchange(x: Array, block: int, data_format: str, *, to_depth: bool) -> Array:
    if data_format not in ("NHWC", "NCHW"):
        raise KernelError(f"the data format {data_format!r} is not supported")
    shape = numbers(_exchanged(x.shape, block, data_format, to_depth=to_depth))
    # Small letters are a position within a block.
    spatial, deep = ("NHhWwC", "NHWhwC") if data_format == "NHWC" else ("NCHhWw", "NhwCHW")
    source, target = (spatial, deep) if to_depth else (deep, spatial)
    sizes = dict(zip(data_format, map(min, x.shape, shape), strict=True), h=block, w=block)
    split = x.reshape([sizes[letter] for letter in source])
    return split.transpose([source.index(letter) for letter in target]).copy().reshape(shape)


def space_to_depth_type(x: TensorType, *, block_size: int, data_format: str) -> TensorType:
    return TensorType(x.dtype, _exchanged(x.shape, block_size, data_format, to_depth=True))


def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    return _exchange(x, block_size, data_format, to_depth=True)


def depth_to_space_type(x: TensorType, *, block_size: int, data_format: str) -> TensorType:
    return TensorType(x.dtype, _exchanged(x.shape, block_size, data_format, to_depth=False))


def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    return _exchange(x, block_size, data_format, to_depth=False)


def _spatial(shape: Shape, blocks: Shape) -> Shape:
    require_min_rank(shape, "the input", 1 + len(blocks))
    _require_blocks(blocks, 1)
    return shape[1 : 1 + len(blocks)]


def _batched(shape: Shape, blocks: Shape, paddings: list[tuple[Dim, Dim]] | list[tuple[int, int]]) -> Shape:
    spatial = map(_divided, grown(_spatial(shape, blocks), paddings), blocks)
    return (dims.product((shape[0], *blocks)), *spatial, *shape[1 + len(blocks) :])


def _unbatched(shape: Shape, blocks: Shape, crops: list[tuple[Dim, Dim]] | list[tuple[int, int]]) -> Shape:
    spatial = tuple(map(dims.product, zip(_spatial(shape, blocks), blocks, strict=True)))
    return (_divided(shape[0], dims.product(blocks)), *shrunk(spatial, crops), *shape[1 + len(blocks) :])


def space_to_batch_nd_type(x: TensorType, block_shape: TensorType, paddings: TensorType) -> TensorType:
    blocks = block_shape.elements
    if x.shape is None or blocks is None:
        return TensorType.of_rank(x.dtype, x.rank)
    return TensorType(x.dtype, _batched(x.shape, blocks, margin_types(paddings, len(blocks))))


def space_to_batch_nd(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks = vector(block_shape, "the block shape")
    count, amounts = len(blocks), margins(paddings, len(blocks))
    shape = numbers(_batched(x.shape, blocks, amounts))
    rest = shape[1 + count :]
    whole = padded(x, [(0, 0), *amounts, *[(0, 0)] * len(rest)])
    pairs = [size for pair in zip(shape[1 : 1 + count], blocks, strict=True) for size in pair]
    split = whole.reshape(len(x), *pairs, *rest)
    return np.ascontiguousarray(np.moveaxis(split, range(2, 2 * count + 1, 2), range(count))).reshape(shape)


def batch_to_space_nd_type(x: TensorType, block_shape: TensorType, crops: TensorType) -> TensorType:
    blocks = block_shape.elements
    if x.shape is None or blocks is None:
        return TensorType.of_rank(x.dtype, x.rank)
    return TensorType(x.dtype, _unbatched(x.shape, blocks, margin_types(crops, len(blocks))))


def batch_to_space_nd(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks = vector(block_shape, "the block shape")
    count, amounts = len(blocks), margins(crops, len(blocks))
    shape = numbers(_unbatched(x.shape, blocks, [(0, 0)] * count))
    split = x.reshape(*blocks, len(x) // math.prod(blocks), *x.shape[1:])
    whole = np.moveaxis(split, range(count), range(2, 2 * count + 1, 2)).reshape(shape)
    amounts = [(0, 0), *amounts, *[(0, 0)] * (x.ndim - 1 - count)]
    return interior(whole, amounts).reshape(numbers(shrunk(shape, amounts))).copy()


def _square_blocks(shape: Shape | None, block_size: int) -> Array:
    require_rank(shape, "the input", 4)
    _require_blocks((block_size,), 2)
    return np.array([block_size, block_size])


def space_to_batch_type(x: TensorType, paddings: TensorType, *, block_size: int) -> TensorType:
    return space_to_batch_nd_type(x, TensorType.of_array(_square_blocks(x.shape, block_size)), paddings)


def space_to_batch(x: Array, paddings: Array, *, block_size: int) -> Array:
    return space_to_batch_nd(x, _square_blocks(x.shape, block_size), paddings)


def batch_to_space_type(x: TensorType, crops: TensorType, *, block_size: int) -> TensorType:
    return batch_to_space_nd_type(x, TensorType.of_array(_square_blocks(x.shape, block_size)), crops)


def batch_to_space(x: Array, crops: Array, *, block_size: int) -> Array:
    return batch_to_space_nd(x, _square_blocks(x.shape, block_size), crops)


OPS = [
    Op(
        "SpaceToDepth",
        Effects.NONE,
        infer=space_to_depth_type,
        kernel=space_to_depth,
        exactness=Exactness.REARRANGES,
        axes=window_axes.space_to_depth,
    ),
    Op(
        "DepthToSpace",
        Effects.NONE,
        infer=depth_to_space_type,
        kernel=depth_to_space,
        exactness=Exactness.REARRANGES,
        axes=window_axes.depth_to_space,
    ),
    Op("SpaceToBatch", Effects.NONE, infer=space_to_batch_type, kernel=space_to_batch, exactness=Exactness.COPIES),
    Op(
        "SpaceToBatchND",
        Effects.NONE,
        infer=space_to_batch_nd_type,
        kernel=space_to_batch_nd,
        exactness=Exactness.COPIES,
    ),
    Op("BatchToSpace", Effects.NONE, infer=batch_to_space_type, kernel=batch_to_space, exactness=Exactness.REARRANGES),
    Op(
        "BatchToSpaceND",
        Effects.NONE,
        infer=batch_to_space_nd_type,
        kernel=batch_to_space_nd,
        exactness=Exactness.REARRANGES,
    ),
]
