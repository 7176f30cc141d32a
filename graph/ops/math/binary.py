"""Element-wise arithmetic, comparisons and logic on two tensors that broadcast."""

from itertools import zip_longest
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, folding, long_loops
from ..common import shape_arithmetic as sizes
from ..common.elementwise import (
    Kernel,
    broadcast_type,
    direct,
    element_count,
    elementwise_op,
    formula,
    merged_type,
    plain_numbers,
    require_same_shape,
    stored,
    widened,
)


def _arithmetic(ufunc: Kernel) -> Kernel:
    def kernel(x: Array, y: Array, *, out: Array | None = None) -> Array:
        return long_loops.broadcast(ufunc, x, y, out)

    return kernel


def _require_divisor(x: Array, y: Array) -> None:
    if dtypes.is_integer(y.dtype) and x.size and not y.all():
        raise KernelError("integer division by zero")


def divide(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if not dtypes.is_integer(x.dtype):
        return long_loops.broadcast(np.divide, x, y, out)
    _require_divisor(x, y)
    return np.floor_divide(np.subtract(x, np.fmod(x, y)), y, out=out)  # exact, so it rounds toward zero


def truncate_divide(x: Array, y: Array, *, out: Array | None = None) -> Array:
    quotient = divide(x, y, out=out)
    return quotient if dtypes.is_integer(x.dtype) else np.trunc(quotient, out=out)


def _least_normal(x: Array) -> float:
    return float(np.finfo(np.float64 if x.itemsize == 8 else np.float32).tiny)


def floor_divide(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if not dtypes.is_integer(x.dtype):
        quotient = np.asarray(np.divide(x, y, out=out))  # the floor is of the rounded quotient, unlike NumPy's
        if x.dtype != np.float16:  # TensorFlow takes a subnormal one for 0, so its floor is never -1
            np.multiply(quotient, 0, out=quotient, where=np.abs(widened(quotient)) < _least_normal(x))
        return np.floor(quotient, out=quotient)
    _require_divisor(x, y)
    return np.floor_divide(x, y, out=out)


def truncate_modulo(x: Array, y: Array, *, out: Array | None = None) -> Array:
    _require_divisor(x, y)
    return np.fmod(x, y, out=out)


def floor_modulo(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if dtypes.is_integer(x.dtype):
        _require_divisor(x, y)
        return np.remainder(x, y, out=out)
    rest = np.fmod(x, y)  # a zero keeps the sign of x, where np.remainder gives it that of y
    return stored(np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest), x.dtype, out)


def power(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if dtypes.is_integer(x.dtype):
        if x.size and (y < 0).any():
            raise KernelError("an integer cannot be raised to a negative power")
    elif y.size == 1 and y.ndim <= x.ndim and x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        exponent = y.item()
        if exponent == 2:
            return np.square(x, out=out)
        if exponent == 3:
            square = np.asarray(np.square(x))
            return np.multiply(square, x, out=square if out is None else out)
        if exponent == 4:
            return np.square(np.square(x, out=out), out=out)
    if dtypes.is_float(x.dtype) and (y == 0.5).any():
        x = np.where(np.isinf(x) & (y == 0.5), np.abs(x), x)  # NumPy may take a square root, which makes -inf a NaN
    if x.dtype.kind == "c":
        undefined = (x == 0) & (y == 0)  # TensorFlow goes through the logarithm
        return stored(np.where(undefined, complex(np.nan, np.nan), np.power(x, y)), x.dtype, out)
    return np.power(x, y, out=out)


def squared_difference(x: Array, y: Array, *, out: Array | None = None) -> Array:
    difference = np.asarray(long_loops.broadcast(np.subtract, x, y, out))
    return np.multiply(difference, difference.conj() if x.dtype.kind == "c" else difference, out=difference)


def divide_no_nan(x: Array, y: Array) -> Array:
    return np.where(y == 0, 0, x / y)


def multiply_no_nan(x: Array, y: Array) -> Array:
    return np.where(y == 0, 0, x * y)


def xdivy(x: Array, y: Array) -> Array:
    return np.where(x == 0, x, x / y)


def xlogy(x: Array, y: Array) -> Array:
    return np.where(x == 0, x, x * np.log(y))


def xlog1py(x: Array, y: Array) -> Array:
    return np.where(x == 0, x, x * np.log1p(y))


def _shift(ufunc: Kernel) -> Kernel:
    def kernel(x: Array, y: Array, *, out: Array | None = None) -> Array:
        return ufunc(x, np.clip(y, y.dtype.type(0), y.dtype.type(8 * x.itemsize - 1)), out=out)

    return kernel


def _axis_pairs(a: dims.Shape, b: dims.Shape) -> list[tuple[dims.Dim, dims.Dim]]:
    return list(zip_longest(reversed(a), reversed(b), fillvalue=1))


def _surely_broadcast(a: dims.Shape, b: dims.Shape) -> bool:
    return all(x == 1 or y == 1 or dims.same(x, y) for x, y in _axis_pairs(a, b))


def equality_type(x: TensorType, y: TensorType, *, incompatible_shape_error: bool) -> TensorType:
    """Without the error, shapes that do not broadcast give a scalar."""
    if incompatible_shape_error or x.shape is None or y.shape is None or _surely_broadcast(x.shape, y.shape):
        return broadcast_type(x, y)
    return TensorType(dtypes.BOOL, None if x.static_shape is None or y.static_shape is None else ())


def _equality_op(name: str, ufunc: Kernel, when_incompatible: bool) -> Op:
    def kernel(x: Array, y: Array, *, incompatible_shape_error: bool, out: Array | None = None) -> Array:
        if not incompatible_shape_error and not _surely_broadcast(x.shape, y.shape):
            return stored(when_incompatible, dtypes.BOOL, out)
        return ufunc(plain_numbers(x), plain_numbers(y), out=out)

    def flops(x: TensorType, y: TensorType, *, incompatible_shape_error: bool) -> int:
        return element_count(equality_type(x, y, incompatible_shape_error=incompatible_shape_error))

    return Op(name, Effects.NONE, infer=equality_type, kernel=kernel, flops=flops, elementwise=True, commutative=True)


def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Array:
    require_same_shape(x, y)
    limit: Any = np.array(tolerance).astype(x.dtype)
    return widened(np.abs(x - y)) <= widened(limit.real)


_UFUNCS: dict[str, Kernel] = {
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}

OPS = [
    *(elementwise_op(name, direct(ufunc)) for name, ufunc in _UFUNCS.items()),
    elementwise_op("Atan2", direct(np.arctan2), shows_zero_sign=True),
    elementwise_op("NextAfter", direct(np.nextafter), shows_zero_sign=True),
    elementwise_op("LogicalAnd", direct(np.logical_and), commutative=True),
    elementwise_op("LogicalOr", direct(np.logical_or), commutative=True),
    elementwise_op("BitwiseAnd", direct(np.bitwise_and), commutative=True),
    elementwise_op("BitwiseOr", direct(np.bitwise_or), commutative=True),
    elementwise_op("BitwiseXor", direct(np.bitwise_xor), commutative=True),
    elementwise_op("Add", _arithmetic(np.add), sizes.following(sizes.add), exactness=Exactness.IEEE, commutative=True),
    elementwise_op(
        "AddV2", _arithmetic(np.add), sizes.following(sizes.add), exactness=Exactness.IEEE, commutative=True
    ),
    elementwise_op("Sub", _arithmetic(np.subtract), sizes.following(sizes.subtract), exactness=Exactness.IEEE),
    elementwise_op(
        "Mul", _arithmetic(np.multiply), sizes.following(sizes.multiply), exactness=Exactness.IEEE, commutative=True
    ),
    elementwise_op(
        "Maximum", _arithmetic(np.maximum), sizes.following(sizes.maximum), exactness=Exactness.UP_TO_ZERO_SIGN
    ),
    elementwise_op(
        "Minimum", _arithmetic(np.minimum), sizes.following(sizes.minimum), exactness=Exactness.UP_TO_ZERO_SIGN
    ),
    elementwise_op(
        "FloorDiv",
        floor_divide,
        sizes.following(sizes.floor_divide),
        exactness=Exactness.UP_TO_ZERO_SIGN,
        jumps=True,
        shows_zero_sign=(1,),
    ),
    elementwise_op(
        "FloorMod", floor_modulo, sizes.following(sizes.floor_modulo), exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True
    ),
    elementwise_op(
        "Div", divide, exactness=Exactness.IEEE, unspecified=folding.complex_zero_divisor, shows_zero_sign=(1,)
    ),
    elementwise_op(
        "RealDiv", divide, exactness=Exactness.IEEE, unspecified=folding.complex_zero_divisor, shows_zero_sign=(1,)
    ),
    elementwise_op(
        "TruncateDiv", truncate_divide, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True, shows_zero_sign=(1,)
    ),
    elementwise_op("Mod", truncate_modulo, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True),
    elementwise_op("TruncateMod", truncate_modulo, exactness=Exactness.UP_TO_ZERO_SIGN, jumps=True),
    elementwise_op("Pow", power),
    elementwise_op("SquaredDifference", squared_difference, cost=2, commutative=True),
    elementwise_op("DivNoNan", formula(divide_no_nan), exactness=Exactness.UP_TO_ZERO_SIGN, jumps=(1,)),
    elementwise_op("MulNoNan", formula(multiply_no_nan), exactness=Exactness.UP_TO_ZERO_SIGN),
    elementwise_op("Xdivy", formula(xdivy), shows_zero_sign=(1,)),
    elementwise_op("Xlogy", formula(xlogy), cost=2),
    elementwise_op("Xlog1py", formula(xlog1py), cost=2),
    elementwise_op("LeftShift", _shift(np.left_shift)),
    elementwise_op("RightShift", _shift(np.right_shift)),
    _equality_op("Equal", np.equal, when_incompatible=False),
    _equality_op("NotEqual", np.not_equal, when_incompatible=True),
    elementwise_op("ApproximateEqual", approximate_equal, merged_type, cost=3, axes=axis_rules.equal_or_scalar),
]
