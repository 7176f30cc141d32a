"""Ops that put a tensor's elements in another order."""

from collections.abc import Sequence

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory
from ..common.checks import (
    axis_in,
    distinct_axes,
    elements_or_unknown,
    followed,
    require_indices,
    require_length,
    require_min_rank,
    shape_or_unknown,
    small_constant,
    vector,
)
from ..common.elementwise import unchanged_type


def transpose_type(x: TensorType, perm: TensorType) -> TensorType:
    listed = perm.elements
    shape = shape_or_unknown(x.shape, None if listed is None else len(listed))
    if shape is None or len(shape) < 2:
        return TensorType(x.dtype, shape)
    axes = elements_or_unknown(perm, len(shape), "the permutation")
    distinct_axes([axis for axis in axes if isinstance(axis, int)], len(shape))
    result = TensorType(x.dtype, tuple(shape[axis] if isinstance(axis, int) else None for axis in axes))
    order = small_constant(perm)
    return result if order is None else followed(result, lambda cells: transpose(cells, order), x)


def transpose(x: Array, perm: Array) -> Array:
    order = vector(perm, "the permutation")
    require_length(order, "the permutation", x.ndim)
    return x.transpose(distinct_axes(order, x.ndim)).copy()


def conjugate_transpose(x: Array, perm: Array) -> Array:
    result = transpose(x, perm)
    return np.conjugate(result, out=result) if x.dtype.kind == "c" else result


def invert_permutation_type(x: TensorType) -> TensorType:
    result, order = TensorType(x.dtype, dims.merge_shapes(x.shape, (None,))), dims.static(x.elements)
    if order is None or sorted(order) != list(range(len(order))):
        return result
    return TensorType.of_elements(x.dtype, (len(order),), map(order.index, range(len(order))))


def invert_permutation(x: Array) -> Array:
    if sorted(vector(x, "the permutation")) != list(range(x.size)):
        raise KernelError(f"the input is not a permutation of the numbers below {x.size}")
    return np.argsort(x).astype(x.dtype)


def _flipped(x: Array, axes: Sequence[int]) -> Array:
    index = [slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim)]
    return x[(*index, ...)].copy()


def reverse_v2_type(x: TensorType, axes: TensorType) -> TensorType:
    constant = small_constant(axes)
    return x.plain() if constant is None else followed(x.plain(), lambda cells: reverse_v2(cells, constant), x)


def reverse_v2(x: Array, axes: Array) -> Array:
    return _flipped(x, distinct_axes(vector(axes, "the axes"), x.ndim))


def reverse(x: Array, flags: Array) -> Array:
    if x.ndim:
        require_length(vector(flags, "the flags"), "the flags", x.ndim)
        if not len(x):
            raise KernelError("the first dimension cannot be 0")
    return _flipped(x, np.flatnonzero(flags).tolist())


def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    if seq_dim == batch_dim or not (0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim):
        raise KernelError(f"seq_dim {seq_dim} and batch_dim {batch_dim} must be two axes of a tensor of rank {x.ndim}")
    counts = vector(lengths, "the lengths")
    require_length(counts, "the lengths", x.shape[batch_dim])
    require_indices(lengths, x.shape[seq_dim] + 1)
    result = x.copy()
    source, target = (np.moveaxis(array, (batch_dim, seq_dim), (0, 1)) for array in (x, result))
    for row, count in enumerate(counts):
        target[row, :count] = source[row, :count][::-1]
    return result


def roll(x: Array, shift: Array, axis: Array) -> Array:
    require_min_rank(x.shape, "the input", 1)
    if shift.shape != axis.shape:
        raise KernelError("the shifts and the axes must have the same shape")
    axes = tuple(axis_in(item, x.ndim) for item in vector(axis, "the axes", or_scalar=True))
    return np.ascontiguousarray(np.roll(x, shift.reshape(-1), axes)) if axes else x.copy()


OPS = [
    Op(
        "Transpose",
        Effects.NONE,
        infer=transpose_type,
        kernel=transpose,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.transpose,
        view=cpu_memory.same_order,
    ),
    Op(
        "ConjugateTranspose",
        Effects.NONE,
        infer=transpose_type,
        kernel=conjugate_transpose,
        exactness=Exactness.COPIES,
        axes=axis_rules.transpose,
    ),
    Op("InvertPermutation", Effects.NONE, infer=invert_permutation_type, kernel=invert_permutation),
    Op("Reverse", Effects.NONE, infer=unchanged_type, kernel=reverse, exactness=Exactness.REARRANGES),
    Op(
        "ReverseV2",
        Effects.NONE,
        infer=reverse_v2_type,
        kernel=reverse_v2,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.all_but_named,
    ),
    Op("ReverseSequence", Effects.NONE, infer=unchanged_type, kernel=reverse_sequence, exactness=Exactness.REARRANGES),
    Op("Roll", Effects.NONE, infer=unchanged_type, kernel=roll, exactness=Exactness.REARRANGES),
]
