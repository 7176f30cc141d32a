"""When two runs count as the same."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ...graph import Error, dims, dtypes
from ...graph.dtypes import Array

Observed: TypeAlias = Mapping[str, Array]  # outputs and variables, each under a phrase that names it
ROUNDING = 1e-4
NARROW_ROUNDING = 2e-2  # of floats with 16 bits or fewer


@frozen
class Tolerance:
    """Unless given, `rtol` allows for rounding, and `atol` is that share of the tensor's largest finite value."""

    rtol: float | None = None
    atol: float | None = None
    lossy: float = 0.0  # what passes that change values on purpose ask for

    def of(self, expected: Array) -> tuple[float, float]:
        share = max(self.lossy, NARROW_ROUNDING if expected.dtype.itemsize <= 2 else ROUNDING)
        rtol = share if self.rtol is None else self.rtol
        return rtol, min(share, rtol) * _scale(expected) if self.atol is None else self.atol


def difference(seen: Observed | Error, expected: Observed, tolerance: Tolerance) -> str | None:
    """A variable that is gone, being frozen or unneeded, is no difference."""
    if isinstance(seen, Error):
        return f"it fails to run ({str(seen).rstrip('.')})"
    for name, want in expected.items():
        got = seen.get(name, want)
        if got.dtype != want.dtype or got.shape != want.shape:
            return f"{name} is {_describe(got)} instead of {_describe(want)}"
        if _is_inexact(want):
            same = np.isclose(_widened(got), _widened(want), *tolerance.of(want), equal_nan=True)
        else:
            same = np.asarray(got == want)
        if not same.all():
            by = f", by up to {largest_error(got, want) * (_scale(want) or 1):.3g}" if _is_inexact(want) else ""
            return f"{name} differs in {same.size - np.count_nonzero(same):,} of {same.size:,} values{by}"
    return None


def largest_error(got: Array, want: Array) -> float:
    if not _is_inexact(want):
        return 0.0
    with np.errstate(all="ignore"):
        errors = np.abs(_widened(got) - _widened(want))
    return float(errors[np.isfinite(errors)].max(initial=0)) / (_scale(want) or 1)


def is_finite(array: Array) -> bool:
    return not _is_inexact(array) or bool(np.isfinite(array).all())


def _is_inexact(array: Array) -> bool:
    return dtypes.is_float(array.dtype) or array.dtype.kind == "c"


def _widened(array: Array) -> Array:
    return np.atleast_1d(array.astype(np.float32) if array.dtype.itemsize <= 2 else array)


def _scale(array: Array) -> float:
    values = _widened(array)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _describe(array: Array) -> str:
    return dtypes.name(array.dtype) + dims.describe(array.shape)
