"""Element-wise functions that NumPy lacks."""

from typing import Any

import numpy as np

from ...errors import KernelError
from ...tensors.dtypes import Array
from ..common import axis_rules, folding
from ..common.elementwise import Kernel, elementwise_op, formula, scratch, stored, unchanged_type, widened

# atanh(erf(x)) / x as a polynomial in x * x, highest power first: a minimax fit, for a relative error of 1e-8 in erf.
ERF_POLYNOMIAL = (
    *(1.8753973e-10, -8.7809553388e-09, 1.6051799894e-07, -1.3199362757e-06, 1.4466864186e-06),
    *(6.9065388555e-05, -0.00059502455138, -0.00020679853815, 0.102772191, 1.1283791777),
)
ERF_RANGE = 4  # the fit holds this far from 0, and beyond it a float32's erf is 1
ERF_BLOCK = 1 << 14  # so that the work stays in the cache


def _scipy(name: str) -> Any:
    import scipy.special

    return getattr(scipy.special, name)


def _unary(name: str) -> Kernel:
    def kernel(x: Array, *, out: Array | None = None) -> Array:
        wide = widened(x)
        return stored(_scipy(name)(wide, out=scratch(out, wide)), x.dtype, out)

    return kernel


def _bessel(kind: str) -> Kernel:
    function = _unary(kind.lower())

    def kernel(x: Array, *, out: Array | None = None) -> Array:
        if kind == "Y1" and x.itemsize < 8:
            x = np.where(x == 0, x.dtype.type(np.nan), x)  # so TensorFlow has it, short of float64
        # K and Y have a pole at 0, whose value TensorFlow also gives to every negative number.
        return function(np.maximum(x, x.dtype.type(0)) if kind[0] in "KY" else x, out=out)

    return kernel


def _growing_bessel(kind: str) -> Kernel:
    """TensorFlow multiplies the scaled function by exp(|x|), so the result overflows as soon as that does."""

    def function(x: Array) -> Array:
        return np.exp(np.abs(x)) * _scipy(f"{kind.lower()}e")(x)

    return formula(function)


def erf(x: Array, *, out: Array | None = None) -> Array:
    if x.dtype == np.float64:
        x = np.where(np.isinf(x * x), np.nan, x)  # so TensorFlow has it, for this type alone
        return _unary("erf")(x, out=out)
    result = np.empty(x.shape, np.float32)
    source, target = x.ravel(), result.ravel()
    for start in range(0, x.size, ERF_BLOCK):
        target[start : start + ERF_BLOCK] = _single_erf(source[start : start + ERF_BLOCK].astype(np.float64))
    return stored(result, x.dtype, out)


def _single_erf(x: Array) -> Array:
    """Good to a float32's last bit. GELU needs it on whole layers, and SciPy's has no vector loop."""
    x = x.clip(-ERF_RANGE, ERF_RANGE)
    square = np.square(x)
    work = square * ERF_POLYNOMIAL[0]
    for coefficient in ERF_POLYNOMIAL[1:-1]:
        work += coefficient
        work *= square
    work += ERF_POLYNOMIAL[-1]
    work *= x
    return np.tanh(work, out=work)


def erfinv(x: Array) -> Array:
    result = _scipy("erfinv")(x)
    return result + 0 if x.dtype == np.float64 else np.copysign(result, x)  # TensorFlow keeps -0 short of float64


def lgamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, _scipy("gammaln")(x))


def digamma(x: Array) -> Array:
    return np.where(x == 0, -np.inf, _scipy("digamma")(x))


def igamma(a: Array, x: Array) -> Array:
    result = np.where((a > 0) & ~np.isnan(x), _scipy("gammainc")(a, x), np.nan)
    return np.where((x == 0) | (np.isposinf(a) & np.isposinf(x)), 0, result)


def igammac(a: Array, x: Array) -> Array:
    return np.where((a > 0) & ~np.isnan(x), np.where(np.isposinf(x), 0, _scipy("gammaincc")(a, x)), np.nan)


def betainc(a: Array, b: Array, x: Array) -> Array:
    if len({array.shape for array in (a, b, x) if array.ndim}) > 1:
        raise KernelError("the inputs that are not scalars must have one shape")
    undefined = (a < 0) | (b < 0) | ((a == 0) & (b == 0)) | (x < 0) | (x > 1)
    borders = [undefined, a == 0, b == 0, x == 0, x == 1, np.isinf(a) | np.isinf(b)]
    return np.select(borders, [np.nan, 1, 0, 0, 1, np.nan], _scipy("betainc")(a, b, x))


_BESSEL_KINDS = ["I0e", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]
_SCIPY_NAMES = {
    "Erfc": "erfc",
    "Ndtri": "ndtri",
}

OPS = [
    *(elementwise_op(name, _unary(function), unchanged_type) for name, function in _SCIPY_NAMES.items()),
    *(
        elementwise_op(f"Bessel{kind}", _bessel(kind), unchanged_type, unspecified=kind[0] in "JY" and folding.large)
        for kind in _BESSEL_KINDS
    ),
    *(elementwise_op(f"Bessel{kind}", _growing_bessel(kind), unchanged_type) for kind in ("I0", "I1")),
    elementwise_op("Erf", erf, unchanged_type),
    elementwise_op("Erfinv", formula(erfinv), unchanged_type),
    elementwise_op("Lgamma", formula(lgamma), unchanged_type),
    elementwise_op("Digamma", formula(digamma), unchanged_type, shows_zero_sign=True),
    elementwise_op("Igamma", formula(igamma), unspecified=folding.large),
    elementwise_op("Igammac", formula(igammac), unspecified=folding.large),
    elementwise_op("Betainc", formula(betainc), unspecified=folding.large, axes=axis_rules.equal_or_scalar),
]
