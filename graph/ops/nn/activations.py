"""Activations and biases, with their gradients."""

import math
from typing import Any

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, folding, long_loops
from ..common.elementwise import (
    Kernel,
    elementwise_op,
    formula,
    merged_type,
    per_input_element,
    require_same_shape,
    stored,
    unchanged_type,
    widened,
)

SELU_SCALE = 1.0507009873554805
SELU_SCALED_ALPHA = 1.7580993408473768
BOUND_ELEMENTS = 1 << 14


def _bound(x: Array, value: int) -> Array:
    """A number repeated over the last axes of x, since NumPy's maximum and minimum have no vector loop for a scalar."""
    shape = x.shape
    while math.prod(shape) > BOUND_ELEMENTS:
        shape = shape[1:]
    return np.full(shape, value, x.dtype)


def relu(x: Array, *, out: Array | None = None) -> Array:
    return np.maximum(x, _bound(x, 0), out=out)


def relu6(x: Array, *, out: Array | None = None) -> Array:
    result = np.asarray(relu(x, out=out))
    return np.minimum(result, _bound(x, 6), out=result)


def leaky_relu(x: Array, *, alpha: float, out: Array | None = None) -> Array:
    scaled = x * x.dtype.type(alpha)
    if 1e-6 < alpha <= 1:  # a slope that rounds to 0 would make NaN of infinity
        return np.maximum(x, scaled, out=out)
    return stored(long_loops.chosen(x > 0, x, scaled), x.dtype, out)


def elu(x: Array) -> Array:
    return long_loops.chosen(x < 0, np.expm1(x), x)


def selu(x: Array) -> Array:
    return long_loops.chosen(x < 0, SELU_SCALED_ALPHA * np.expm1(x), SELU_SCALE * x)


def softplus(x: Array) -> Array:
    result = np.log1p(np.exp(-np.abs(x)))
    result += np.maximum(x, 0)
    return result


def softsign(x: Array) -> Array:
    return x / (np.abs(x) + 1)


def relu_grad(gradients: Array, x: Array) -> Array:
    return gradients * (x > 0)


def relu6_grad(gradients: Array, x: Array) -> Array:
    return gradients * ((x > 0) & (x < 6))


def elu_grad(gradients: Array, y: Array) -> Array:
    return long_loops.chosen(y < 0, (y + 1) * gradients, gradients)


def selu_grad(gradients: Array, y: Array) -> Array:
    return gradients * np.where(y >= 0, SELU_SCALE, y + SELU_SCALED_ALPHA)


def softplus_grad(gradients: Array, x: Array) -> Array:
    return gradients / (np.exp(-x) + 1)


def softsign_grad(gradients: Array, x: Array) -> Array:
    return gradients / np.square(np.abs(x) + 1)


def leaky_relu_grad(gradients: Array, x: Array, *, alpha: float, out: Array | None = None) -> Array:
    require_same_shape(gradients, x)
    return stored(long_loops.chosen(x > 0, gradients, gradients * x.dtype.type(alpha)), x.dtype, out)


def _gradient_op(name: str, function: Kernel, cost: int, **facts: Any) -> Op:
    def kernel(gradients: Array, x: Array, *, out: Array | None = None) -> Array:
        require_same_shape(gradients, x)
        return stored(function(gradients, x), x.dtype, out)

    return elementwise_op(name, kernel, merged_type, cost, **facts)


def _channel_axis(rank: int, data_format: str) -> int:
    if rank < 2:
        raise ShapeError(f"a tensor with a bias must have rank 2 or more, not {rank}")
    return 1 if data_format == "NCHW" else rank - 1


def bias_add_type(x: TensorType, bias: TensorType, *, data_format: str = "NHWC") -> TensorType:
    if bias.rank not in (None, 1):
        raise ShapeError(f"the bias must be a vector, not {bias!r}")
    if x.shape is None or bias.shape is None:
        return x.plain()
    axis = _channel_axis(len(x.shape), data_format)
    return TensorType(x.dtype, (*x.shape[:axis], dims.merge(x.shape[axis], bias.shape[0]), *x.shape[axis + 1 :]))


def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC", out: Array | None = None) -> Array:
    axis = _channel_axis(x.ndim, data_format)
    if bias.shape != (x.shape[axis],):
        raise KernelError(f"the bias must have the shape [{x.shape[axis]}], not {dims.describe(bias.shape)}")
    return long_loops.broadcast(np.add, x, bias.reshape(bias.shape + (1,) * (x.ndim - 1 - axis)), out)


def bias_add_grad_type(gradients: TensorType, *, data_format: str) -> TensorType:
    shape = gradients.shape
    return TensorType(gradients.dtype, (None if shape is None else shape[_channel_axis(len(shape), data_format)],))


def bias_add_grad(gradients: Array, *, data_format: str) -> Array:
    channel = _channel_axis(gradients.ndim, data_format)
    others = tuple(axis for axis in range(gradients.ndim) if axis != channel)
    wide = widened(gradients)
    return stored(long_loops.total(wide, others, wide.dtype).ravel(), gradients.dtype)


OPS = [
    elementwise_op("Relu", relu, unchanged_type, exactness=Exactness.UP_TO_ZERO_SIGN),
    elementwise_op("Relu6", relu6, unchanged_type, cost=2, exactness=Exactness.UP_TO_ZERO_SIGN),
    elementwise_op("LeakyRelu", leaky_relu, unchanged_type, cost=2),
    elementwise_op("Elu", formula(elu), unchanged_type, cost=2),
    elementwise_op("Selu", formula(selu), unchanged_type, cost=3),
    elementwise_op("Softplus", formula(softplus), unchanged_type, cost=3),
    elementwise_op("Softsign", formula(softsign), unchanged_type, cost=3),
    _gradient_op("ReluGrad", relu_grad, cost=2, jumps=(1,), axes=axis_rules.equal_or_scalar),
    _gradient_op("Relu6Grad", relu6_grad, cost=3, jumps=(1,), axes=axis_rules.equal_or_scalar),
    _gradient_op("EluGrad", elu_grad, cost=3, axes=axis_rules.equal_or_scalar),
    _gradient_op("SeluGrad", selu_grad, cost=3, axes=axis_rules.equal_or_scalar),
    _gradient_op("SoftplusGrad", softplus_grad, cost=4, axes=axis_rules.equal_or_scalar),
    _gradient_op("SoftsignGrad", softsign_grad, cost=4, axes=axis_rules.equal_or_scalar),
    elementwise_op("LeakyReluGrad", leaky_relu_grad, merged_type, cost=2, jumps=(1,), axes=axis_rules.equal_or_scalar),
    Op(
        "BiasAdd",
        Effects.NONE,
        infer=bias_add_type,
        kernel=bias_add,
        flops=per_input_element(1),
        exactness=Exactness.IEEE,
        allocates=True,
        axes=axis_rules.bias_add,
    ),
    Op(
        "BiasAddV1",
        Effects.NONE,
        infer=bias_add_type,
        kernel=bias_add,
        flops=per_input_element(1),
        allocates=True,
        axes=axis_rules.bias_add,
    ),
    Op(
        "BiasAddGrad",
        Effects.NONE,
        infer=bias_add_grad_type,
        kernel=bias_add_grad,
        flops=per_input_element(1),
        unspecified=folding.narrow_sum,
        allocates=True,
    ),
]
