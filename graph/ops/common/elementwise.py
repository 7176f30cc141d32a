"""What the element-wise families share: shape rules, result buffers and the making of op infos."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType

Kernel = Callable[..., Any]


def widened(x: Array) -> Array:
    """A narrow float as float32, so that a formula of several steps is rounded once."""
    return x.astype(np.float32) if x.itemsize < 4 and dtypes.is_float(x.dtype) else x


def plain_numbers(x: Array) -> Array:
    """A quantized tensor as its integers; any other as it is."""
    return x.view(dtypes.storage(x.dtype)) if x.dtype.names else x


def scratch(out: Array | None, like: Array) -> Array:
    """Where to work on `like`: in `out` if it fits. Always an array, where NumPy would make a scalar of rank 0."""
    return out if out is not None and out.dtype == like.dtype else np.empty(like.shape, like.dtype)


def stored(result: Any, dtype: DType, out: Array | None = None) -> Array:
    """A result that nothing else holds, in its declared type, and in `out` if there is one."""
    if out is None:
        return np.asarray(result, dtype, order="C")
    if result is not out:
        np.copyto(out, result, casting="unsafe")
    return out


def require_same_shape(first: Array, *others: Array) -> None:
    for other in others:
        if other.shape != first.shape:
            raise KernelError(f"the shapes {dims.describe(first.shape)} and {dims.describe(other.shape)} must be equal")


def direct(ufunc: Kernel) -> Kernel:
    """The kernel of an op that is exactly one of NumPy's."""

    def kernel(*inputs: Array, out: Array | None = None) -> Array:
        return ufunc(*inputs, out=out)

    return kernel


def formula(function: Kernel) -> Kernel:
    """The kernel of an op whose result, of its first input's type, `function` computes into a new array."""

    def kernel(*inputs: Array, out: Array | None = None) -> Array:
        return stored(function(*map(widened, inputs)), inputs[0].dtype, out)

    return kernel


def unchanged_type(x: TensorType, *_: TensorType) -> TensorType:
    return x.plain()


def broadcast_type(first: TensorType, *others: TensorType) -> TensorType:
    shape = first.shape
    for other in others:
        shape = dims.broadcast(shape, other.shape)
    return TensorType(first.dtype, shape)


def merged_type(first: TensorType, *others: TensorType) -> TensorType:
    shape = first.shape
    for other in others:
        shape = dims.merge_shapes(shape, other.shape)
    return TensorType(first.dtype, shape)


def element_count(x: TensorType) -> int:
    """0 where it is not known."""
    return dims.known(x.size) or 0


def per_element(cost: int) -> Callable[..., int]:
    """FLOPs, for inputs that broadcast."""
    return lambda *inputs: cost * element_count(broadcast_type(*inputs))


def per_input_element(cost: int) -> Callable[..., int]:
    """FLOPs, where the first input sets the amount of work."""

    def flops(x: TensorType, *_: TensorType) -> int:
        return cost * element_count(x)

    return flops


def elementwise_op(
    name: str, kernel: Kernel, infer: Callable[..., TensorType] = broadcast_type, cost: int = 1, **facts: Any
) -> Op:
    """The op info of a pure element-wise op.

    `cost` counts the steps of the op's formula for one element; a function such as exp is one step.
    """
    facts.setdefault("elementwise", True)
    return Op(name, Effects.NONE, infer=infer, kernel=kernel, flops=per_element(cost), **facts)
