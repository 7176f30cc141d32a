"""Element-wise functions of one tensor, and their gradients."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..common.elementwise import Kernel, direct, per_input_element, row, scratch, stored, unchanged_type, widened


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


def population_count(x: Array) -> Array:
    return np.bitwise_count(x.view(f"u{x.itemsize}"))  # of a signed number, NumPy counts the magnitude's bits


def reciprocal_grad(y: Array, dy: Array) -> Array:
    return np.where(dy == 0, 0, -dy * np.square(y.conj()))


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


def _gradient_row(name: str, function: Kernel, cost: int) -> Op:
    def kernel(y: Array, dy: Array, *, out: Array | None = None) -> Array:
        if y.size != dy.size:
            raise KernelError(f"the inputs have {y.size} and {dy.size} elements, and must have equally many")
        return stored(function(y, dy.reshape(y.shape)), y.dtype, out)

    return Op(name, Effects.NONE, infer=unchanged_type, kernel=kernel, flops=per_input_element(cost))


_UFUNCS: dict[str, Kernel] = {
    "Abs": np.absolute,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Conj": np.conjugate,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Inv": np.reciprocal,
    "Invert": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "LogicalNot": np.logical_not,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Rint": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

OPS = [
    *(row(name, direct(ufunc), unchanged_type) for name, ufunc in _UFUNCS.items()),
    row("Rsqrt", rsqrt, unchanged_type, cost=2),
    row("Sigmoid", sigmoid, unchanged_type, cost=4),
    row("Round", round_, unchanged_type),
    row("PopulationCount", population_count, unchanged_type),
    _gradient_row("InvGrad", reciprocal_grad, cost=3),
    _gradient_row("ReciprocalGrad", reciprocal_grad, cost=3),
    _gradient_row("SqrtGrad", sqrt_grad, cost=2),
    _gradient_row("RsqrtGrad", rsqrt_grad, cost=4),
    _gradient_row("SigmoidGrad", sigmoid_grad, cost=3),
    _gradient_row("TanhGrad", tanh_grad, cost=3),
]
