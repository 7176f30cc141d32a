"""Element-wise ops on three or more tensors: sums, choices and clipping."""

import functools

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, cpu_memory, folding, long_loops, resources
from ..common.elementwise import (
    broadcast_type,
    element_count,
    elementwise_op,
    merged_type,
    require_same_shape,
    stored,
    unchanged_type,
)


def add_n_type(inputs: list[TensorType]) -> TensorType:
    return merged_type(*inputs)


def add_n(inputs: list[Array], *, out: Array | None = None) -> Array:
    require_same_shape(*inputs)
    if dtypes.is_handle(inputs[0].dtype):
        return functools.reduce(resources.add, inputs[1:], inputs[0].copy())
    if len(inputs) == 1:
        return stored(inputs[0].copy(), inputs[0].dtype, out)
    needed_later = out is not None and any(np.may_share_memory(out, term) for term in inputs[2:])
    total = np.asarray(np.add(inputs[0], inputs[1], out=None if needed_later else out))
    for term in inputs[2:]:
        total += term
    return stored(total, total.dtype, out)


def add_n_flops(inputs: list[TensorType]) -> int:
    return (len(inputs) - 1) * element_count(add_n_type(inputs))


def accumulate_type(inputs: list[TensorType], *, shape: Shape | None) -> TensorType:
    return merged_type(*inputs, TensorType(None, shape))


def select_type(condition: TensorType, then: TensorType, otherwise: TensorType) -> TensorType:
    shape = dims.merge_shapes(then.shape, otherwise.shape)
    if condition.shape and len(condition.shape) > 1:
        shape = dims.merge_shapes(shape, condition.shape)
    elif condition.shape and shape is not None:
        if not shape:
            raise ShapeError("a vector cannot choose between scalars")
        shape = (dims.merge(shape[0], condition.shape[0]), *shape[1:])
    return TensorType(then.dtype, shape)


def select(condition: Array, then: Array, otherwise: Array, *, out: Array | None = None) -> Array:
    require_same_shape(then, otherwise)
    if condition.shape not in ((), then.shape[:1], then.shape):
        raise KernelError("the condition must be a scalar, or have the choices' shape or their first dimension")
    aligned = condition.reshape(condition.shape + (1,) * (then.ndim - condition.ndim))
    return select_v2(aligned, then, otherwise, out=out)


def select_v2_type(condition: TensorType, then: TensorType, otherwise: TensorType) -> TensorType:
    return broadcast_type(then, otherwise, condition)


def select_v2(condition: Array, then: Array, otherwise: Array, *, out: Array | None = None) -> Array:
    return stored(long_loops.chosen(condition, then, otherwise), then.dtype, out)


def clip_by_value(x: Array, low: Array, high: Array, *, out: Array | None = None) -> Array:
    if low.shape not in ((), x.shape) or high.shape not in ((), x.shape):
        raise KernelError("each limit must be a scalar or have the tensor's shape")
    return long_loops.broadcast(np.maximum, long_loops.broadcast(np.minimum, x, high), low, out)


OPS = [
    Op(
        "AddN",
        Effects.NONE,
        infer=add_n_type,
        kernel=add_n,
        flops=add_n_flops,
        exactness=Exactness.SMALL_INTEGERS,
        elementwise=True,
        allocates=False,
        axes=axis_rules.equal_or_scalar,
        view=cpu_memory.one_input,
    ),
    Op("AccumulateNV2", Effects.NONE, infer=accumulate_type, kernel=add_n, flops=add_n_flops, allocates=False),
    Op(
        "Select",
        Effects.NONE,
        infer=select_type,
        kernel=select,
        exactness=Exactness.COPIES,
        allocates=False,
        axes=axis_rules.select,
    ),
    Op(
        "SelectV2",
        Effects.NONE,
        infer=select_v2_type,
        kernel=select_v2,
        exactness=Exactness.COPIES,
        elementwise=True,
        allocates=False,
    ),
    elementwise_op(
        "ClipByValue",
        clip_by_value,
        unchanged_type,
        cost=2,
        exactness=Exactness.UP_TO_ZERO_SIGN,
        unspecified=folding.has_nan,
        axes=axis_rules.equal_or_scalar,
    ),
]
