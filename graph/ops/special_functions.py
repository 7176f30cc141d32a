"""Element-wise functions that NumPy lacks."""

from typing import Any

import numpy as np

from ..dtypes import Array
from ..errors import KernelError
from .pointwise import Kernel, formula, row, scratch, stored, unchanged_type, widened


def _scipy(name: str) -> Any:
    import scipy.special

    return getattr(scipy.special, name)


def _unary(name: str) -> Kernel:
    def kernel(x: Array, *, out: Array | None = None) -> Array:
        wide = widened(x)
        return stored(_scipy(name)(wide, out=scratch(out, wide)), x.dtype, out)

    return kernel


def lgamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, _scipy("gammaln")(x))


def digamma(x: Array) -> Array:
    return np.where(x == 0, np.nan, _scipy("digamma")(x))


def igamma(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, _scipy("gammainc")(a, x), np.nan))


def igammac(a: Array, x: Array) -> Array:
    return np.where(a > 0, _scipy("gammaincc")(a, x), np.nan)


def betainc(a: Array, b: Array, x: Array) -> Array:
    if len({array.shape for array in (a, b, x) if array.ndim}) > 1:
        raise KernelError("the inputs that are not scalars must have one shape")
    return np.where((a > 0) & (b > 0), _scipy("betainc")(a, b, x), np.nan)


_SCIPY_NAMES = {
    "Erf": "erf",
    "Erfc": "erfc",
    "Erfinv": "erfinv",
    "Ndtri": "ndtri",
    "BesselI0e": "i0e",
    "BesselI1e": "i1e",
}

OPS = [
    *(row(name, _unary(function), unchanged_type) for name, function in _SCIPY_NAMES.items()),
    row("Lgamma", formula(lgamma), unchanged_type),
    row("Digamma", formula(digamma), unchanged_type),
    row("Igamma", formula(igamma)),
    row("Igammac", formula(igammac)),
    row("Betainc", formula(betainc)),
]
