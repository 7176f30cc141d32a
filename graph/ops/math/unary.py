"""Element-wise functions of one tensor, and their gradients."""

from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..common import axis_rules, folding
from ..common.elementwise import (
    Kernel,
    direct,
    elementwise_op,
    per_input_element,
    scratch,
    stored,
    unchanged_type,
    widened,
)


def rsqrt(x: Array, *, out: Array | None = None) -> Array:
    wide = widened(x)
    root = np.sqrt(wide, out=scratch(out, wide))
    return stored(np.divide(1, root, out=root), x.dtype, out)


def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    wide = widened(x)
    work = np.negative(wide, out=scratch(out, wide))
    np.exp(work, out=work)
    work += 1
    return stored(np.divide(1, work, out=work), x.dtype, out)


def round_(x: Array, *, out: Array | None = None) -> Array:
    return np.positive(x, out=out) if dtypes.is_integer(x.dtype) else np.rint(x, out=out)


def sign(x: Array, *, out: Array | None = None) -> Array:
    if x.dtype.kind != "c" or not np.__version__.startswith("1."):
        return np.sign(x, out=out)
    return stored(np.where(x == 0, x, x / np.abs(x)), x.dtype, out)  # NumPy 1 gives the real part's sign


def population_count(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).view(np.uint8)).reshape(*x.shape, 8 * x.itemsize)
    return bits.sum(-1, dtype=np.uint8)


def reciprocal_grad(y: Array, dy: Array) -> Array:
    return np.where(dy == 0, dy.dtype.type(0), -dy * np.square(y.conj()))


def sqrt_grad(y: Array, dy: Array) -> Array:
    return np.where(dy == 0, 0, 0.5 * dy / y.conj())


def rsqrt_grad(y: Array, dy: Array) -> Array:
    return np.where((dy == 0) | (y == 0) & np.isfinite(dy), 0, -0.5 * (dy * y.conj()) * np.square(y.conj()))


def sigmoid_grad(y: Array, dy: Array) -> Array:
    result = y * (1 - y)
    result *= dy
    return result


def tanh_grad(y: Array, dy: Array) -> Array:
    result = 1 - y * y
    result *= dy
    return result


def _gradient_op(name: str, function: Kernel, cost: int, **facts: Any) -> Op:
    def kernel(y: Array, dy: Array, *, out: Array | None = None) -> Array:
        if y.size != dy.size:
            raise KernelError(f"the inputs have {y.size} and {dy.size} elements, and must have equally many")
        return stored(function(y, dy.reshape(y.shape)), y.dtype, out)

    return Op(name, Effects.NONE, infer=unchanged_type, kernel=kernel, flops=per_input_element(cost), **facts)


_UFUNCS: dict[str, Kernel] = {
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Invert": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "LogicalNot": np.logical_not,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

OPS = [
    *(elementwise_op(name, direct(ufunc), unchanged_type) for name, ufunc in _UFUNCS.items()),
    elementwise_op("Abs", direct(np.absolute), unchanged_type, exactness=Exactness.IEEE),
    elementwise_op("Neg", direct(np.negative), unchanged_type, exactness=Exactness.IEEE),
    elementwise_op("Square", direct(np.square), unchanged_type, exactness=Exactness.IEEE),
    elementwise_op("Sqrt", direct(np.sqrt), unchanged_type, exactness=Exactness.IEEE),
    elementwise_op("Floor", direct(np.floor), unchanged_type, exactness=Exactness.IEEE, jumps=True),
    elementwise_op("Ceil", direct(np.ceil), unchanged_type, exactness=Exactness.IEEE, jumps=True),
    elementwise_op("Rint", direct(np.rint), unchanged_type, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True),
    elementwise_op("Sign", sign, unchanged_type, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True),
    elementwise_op("Conj", direct(np.conjugate), unchanged_type, exactness=Exactness.COPIES),
    elementwise_op(
        "Inv", direct(np.reciprocal), unchanged_type, unspecified=folding.complex_zero_divisor, shows_zero_sign=True
    ),
    elementwise_op(
        "Reciprocal",
        direct(np.reciprocal),
        unchanged_type,
        unspecified=folding.complex_zero_divisor,
        shows_zero_sign=True,
    ),
    elementwise_op("Acos", direct(np.arccos), unchanged_type, jumps=True),
    elementwise_op("Asin", direct(np.arcsin), unchanged_type, jumps=True),
    elementwise_op("Acosh", direct(np.arccosh), unchanged_type, jumps=True),
    elementwise_op("Atanh", direct(np.arctanh), unchanged_type, jumps=True),
    elementwise_op("Rsqrt", rsqrt, unchanged_type, cost=2, shows_zero_sign=True),
    elementwise_op("Sigmoid", sigmoid, unchanged_type, cost=4),
    elementwise_op("Round", round_, unchanged_type, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True),
    elementwise_op("PopulationCount", population_count, unchanged_type),
    _gradient_op("InvGrad", reciprocal_grad, cost=3, axes=axis_rules.equal_shapes),
    _gradient_op("ReciprocalGrad", reciprocal_grad, cost=3, axes=axis_rules.equal_shapes),
    _gradient_op("SqrtGrad", sqrt_grad, cost=2, axes=axis_rules.equal_shapes),
    _gradient_op("RsqrtGrad", rsqrt_grad, cost=4, axes=axis_rules.equal_shapes),
    _gradient_op("SigmoidGrad", sigmoid_grad, cost=3, axes=axis_rules.equal_shapes),
    _gradient_op("TanhGrad", tanh_grad, cost=3, axes=axis_rules.equal_shapes),
]
