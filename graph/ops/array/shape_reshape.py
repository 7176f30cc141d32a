"""Ops that read a tensor's shape, change only its shape, or compute with shapes."""

import math

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape, Symbol
from ...tensors.dtypes import INT32, Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules
from ..common.checks import axis_in, element, followed, numbers, require_indices, require_sizes, single, vector


def _vector_type(dtype: DType | None, elements: Shape | None) -> TensorType:
    if elements is None:
        return TensorType(dtype, (None,))
    return TensorType.of_elements(dtype, (len(elements),), elements)


def shape_type(x: TensorType, *, out_type: DType) -> TensorType:
    return _vector_type(out_type, x.shape)


def shape_of(x: Array, *, out_type: DType) -> Array:
    return np.array(x.shape, out_type)


def shape_n_types(inputs: list[TensorType], *, out_type: DType) -> list[TensorType]:
    return [_vector_type(out_type, x.shape) for x in inputs]


def shape_n(inputs: list[Array], *, out_type: DType) -> list[Array]:
    return [np.array(x.shape, out_type) for x in inputs]


def size_type(x: TensorType, *, out_type: DType) -> TensorType:
    return TensorType.of_elements(out_type, (), [x.size])


def size_of(x: Array, *, out_type: DType) -> Array:
    return np.array(x.size, out_type)


def rank_type(x: TensorType) -> TensorType:
    return TensorType.of_elements(INT32, (), [x.rank])


def rank_of(x: Array) -> Array:
    return np.array(x.ndim, INT32)


def _with_shape(x: TensorType, shape: Shape | None) -> TensorType:
    return followed(TensorType(x.dtype, shape), np.ravel, x)


def _wildcard_size(shape: Shape, others: Shape) -> Dim:
    """What -1 stands for when `shape` is reshaped to it and `others`.

    If one of `others` is 0, TensorFlow leaves out the zeros on both sides before it divides. So a Symbol cancels only
    against an equal dimension, and only if nothing that remains could be 0.
    """
    if all(isinstance(dim, int) and dim > 0 for dim in others):
        return dims.quotient(dims.product(shape), dims.product(others))
    remaining, divisors = list(shape), list(others)
    for dim in others:
        if isinstance(dim, Symbol) and dim in remaining:
            remaining.remove(dim)
            divisors.remove(dim)
    above, below = dims.static(remaining), dims.static(divisors)
    if above is None or below is None or (0 in above and 0 not in below):
        return None
    return math.prod(filter(None, above)) // math.prod(filter(None, below))


def reshaped(shape: Shape | None, target: Shape) -> Shape:
    """The shape that Reshape gives. In `target`, None may be any size, or -1."""
    if target.count(-1) > 1:
        raise ShapeError(f"only one dimension of {dims.describe(target)} may be -1")
    require_sizes([dim for dim in target if dim != -1])
    result = [None if dim == -1 else dim for dim in target]
    if shape is None:
        return tuple(result)
    size = dims.product(shape)
    unsettled = [axis for axis, dim in enumerate(result) if not isinstance(dim, int)]
    if -1 in target:
        axis = target.index(-1)
        result[axis] = _wildcard_size(shape, target[:axis] + target[axis + 1 :])
    elif len(unsettled) == 1:
        [axis] = unsettled
        result[axis] = dims.merge(target[axis], dims.quotient(size, dims.product(target[:axis] + target[axis + 1 :])))
    if isinstance(size, int):
        settled = math.prod(dim for dim in result if isinstance(dim, int))
        fits = settled == size if settled == 0 or dims.static(result) is not None else size % settled == 0
        if not fits:
            raise ShapeError(f"the shape {dims.describe(shape)} cannot be reshaped to {dims.describe(target)}")
    return tuple(result)


def reshape_type(x: TensorType, shape: TensorType) -> TensorType:
    target = shape.elements
    return _with_shape(x, None if target is None else reshaped(x.shape, target))


def reshape(x: Array, shape: Array) -> Array:
    target = vector(shape, "the shape", or_scalar=True)
    if x.size and min(target, default=0) >= -1:  # where NumPy's rules are TensorFlow's
        try:
            return x.reshape(target)
        except ValueError:
            pass
    return x.reshape(numbers(reshaped(x.shape, target)))


def _squeezed(shape: Shape, squeeze_dims: list[int]) -> Shape:
    if not squeeze_dims:
        return tuple(dim for dim in shape if dim != 1)
    axes = {axis_in(axis, len(shape)) for axis in squeeze_dims}
    if any(dims.known(shape[axis]) not in (1, None) for axis in axes):
        raise ShapeError(f"the axes {squeeze_dims} of {dims.describe(shape)} cannot be squeezed: their size must be 1")
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


def _may_be_one(dim: Dim) -> bool:
    return dim is None or (isinstance(dim, Symbol) and dim.factor == 1)


def squeeze_type(x: TensorType, *, squeeze_dims: list[int]) -> TensorType:
    if x.shape is None or (not squeeze_dims and any(map(_may_be_one, x.shape))):
        return TensorType(x.dtype)
    return _with_shape(x, _squeezed(x.shape, squeeze_dims))


def squeeze(x: Array, *, squeeze_dims: list[int]) -> Array:
    return x.reshape(numbers(_squeezed(x.shape, squeeze_dims)))


def _expanded(shape: Shape, axis: int) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], 1, *shape[axis:])


def expand_dims_type(x: TensorType, dim: TensorType) -> TensorType:
    if x.shape is None:
        return TensorType(x.dtype)
    axis = 0 if all(size == 1 for size in x.shape) else None
    given = element(dim)
    axis = given if isinstance(given, int) else axis
    if axis is None:
        return TensorType.of_rank(x.dtype, len(x.shape) + 1)
    return _with_shape(x, _expanded(x.shape, axis))


def expand_dims(x: Array, dim: Array) -> Array:
    return x.reshape(numbers(_expanded(x.shape, single(dim, "the axis"))))


def broadcast_args_type(s0: TensorType, s1: TensorType) -> TensorType:
    return _vector_type(s0.dtype, dims.broadcast(s0.elements, s1.elements))


def broadcast_args(s0: Array, s1: Array) -> Array:
    return np.array(dims.broadcast(vector(s0, "a shape"), vector(s1, "a shape")), s0.dtype)


def _summed_axes(own: Shape | None, other: Shape | None) -> Shape | None:
    """The axes of size 1 in `own`, once it has the rank of the result; but none at all if the shapes are equal."""
    if dims.same_shape(own, other):
        return ()
    if own is None or other is None or any(map(_may_be_one, own)):
        return None
    padded = (1,) * (len(other) - len(own)) + own
    axes = tuple(axis for axis, dim in enumerate(padded) if dim == 1)
    return None if axes and dims.compatible(own, other) else axes


def broadcast_gradient_args_types(s0: TensorType, s1: TensorType) -> list[TensorType]:
    a, b = s0.elements, s1.elements
    dims.broadcast(a, b)
    return [_vector_type(s0.dtype, _summed_axes(a, b)), _vector_type(s0.dtype, _summed_axes(b, a))]


def broadcast_gradient_args(s0: Array, s1: Array) -> list[Array]:
    a, b = vector(s0, "a shape"), vector(s1, "a shape")
    dims.broadcast(a, b)
    return [np.array(_summed_axes(a, b), s0.dtype), np.array(_summed_axes(b, a), s0.dtype)]


def unravel_index_type(indices: TensorType, shape: TensorType) -> TensorType:
    return TensorType(indices.dtype, None if indices.shape is None else (shape.size, *indices.shape))


def unravel_index(indices: Array, shape: Array) -> Array:
    flat, sizes = vector(indices, "the indices", or_scalar=True), vector(shape, "the shape")
    if not flat or min(sizes, default=0) <= 0:
        raise KernelError("neither the indices nor the shape may be empty")
    if math.prod(sizes) > np.iinfo(indices.dtype).max:
        raise KernelError(f"the shape {dims.describe(sizes)} has too many elements for {indices.dtype}")
    require_indices(indices, math.prod(sizes))
    return np.array(np.unravel_index(indices, sizes), indices.dtype)


OPS = [
    Op("Shape", Effects.NONE, infer=shape_type, kernel=shape_of, shape_only=True, allocates=True),
    Op("ShapeN", Effects.NONE, infer=shape_n_types, kernel=shape_n, shape_only=True, allocates=True),
    Op("Size", Effects.NONE, infer=size_type, kernel=size_of, shape_only=True, allocates=True),
    Op("Rank", Effects.NONE, infer=rank_type, kernel=rank_of, shape_only=True, allocates=True),
    Op(
        "Reshape",
        Effects.NONE,
        infer=reshape_type,
        kernel=reshape,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.reshape,
    ),
    Op(
        "Squeeze",
        Effects.NONE,
        infer=squeeze_type,
        kernel=squeeze,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.squeeze,
    ),
    Op(
        "ExpandDims",
        Effects.NONE,
        infer=expand_dims_type,
        kernel=expand_dims,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.expand_dims,
    ),
    Op("BroadcastArgs", Effects.NONE, infer=broadcast_args_type, kernel=broadcast_args),
    Op("BroadcastGradientArgs", Effects.NONE, infer=broadcast_gradient_args_types, kernel=broadcast_gradient_args),
    Op("UnravelIndex", Effects.NONE, infer=unravel_index_type, kernel=unravel_index),
]
