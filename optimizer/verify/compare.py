"""When two runs count as the same."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ...graph import Error
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dtypes import Array

Observed: TypeAlias = Mapping[str, Array]  # outputs and variables, each under a phrase that names it
ROUNDING = 1e-4
NARROW_ROUNDING = 2e-2  # of floats with 16 bits or fewer
_GAP = 100  # a magnitude above this, and this many times the next below it, is of another kind: a mask, say
_CHANCE_GAP = 1e5  # by chance, one sum among many may come out this much nearer to zero than the next
_SPREAD = 10  # how far above the median magnitude a value still says how large rounding errors are


@frozen
class Tolerance:
    """Unless given, `rtol` allows for rounding, and `atol` is that share of the values of each element's kind."""

    rtol: float | None = None
    atol: float | None = None
    lossy: float = 0.0  # what passes that change values on purpose ask for

    def of(self, expected: Array) -> tuple[float, float | Array]:
        share = max(self.lossy, NARROW_ROUNDING if expected.dtype.itemsize <= 2 else ROUNDING)
        rtol = share if self.rtol is None else self.rtol
        spread = math.inf if self.lossy else _SPREAD  # a narrowed channel errs by a share of its own largest value
        return rtol, min(share, rtol) * _scales(expected, spread) if self.atol is None else self.atol


def difference(seen: Observed | Error, expected: Observed, tolerance: Tolerance) -> str | None:
    """A variable that is gone, being frozen or unneeded, is no difference."""
    if isinstance(seen, Error):
        return f"it fails to run ({str(seen).rstrip('.')})"
    for name, want in expected.items():
        got = seen.get(name, want)
        if got.dtype != want.dtype or got.shape != want.shape:
            return f"{name} is {_describe(got)} instead of {_describe(want)}"
        if _is_inexact(want):
            same = _close(_widened(got), _widened(want), *tolerance.of(want))
        else:
            same = np.asarray(got == want)
        if not same.all():
            gap = _largest_gap(_widened(got)[~same], _widened(want)[~same]) if _is_inexact(want) else 0
            by = f", by up to {gap:.3g}" if gap else ""
            return f"{name} differs in {same.size - np.count_nonzero(same):,} of {same.size:,} values{by}"
    return None


def largest_error(got: Array, want: Array) -> float:
    return _largest_gap(_widened(got), _widened(want)) / (_scale(want) or 1) if _is_inexact(want) else 0.0


def finite(array: Array) -> Array:
    """Whether each element is finite. Only a float can fail to be."""
    return np.asarray(np.isfinite(array)) if _is_inexact(array) else np.ones(array.shape, bool)


def _close(got: Array, want: Array, rtol: float, atol: float | Array) -> Array:
    with np.errstate(all="ignore"):
        near = np.isfinite(want) & (np.abs(got - want) <= atol + rtol * np.abs(want))
    return near | (got == want) | (np.isnan(got) & np.isnan(want))


def _largest_gap(got: Array, want: Array) -> float:
    with np.errstate(all="ignore"):
        errors = np.abs(got - want)
    return float(errors[np.isfinite(errors)].max(initial=0))


def _scales(array: Array, spread: float) -> Array:
    """For each element, the size of the numbers whose rounding it may carry.

    A small value is often what is left of a sum of ordinary ones, so it cannot be held to its own size. Huge ones must
    not count for it, be they few or most: so the magnitudes are split at wide gaps, and each part has its own scale.
    """
    sizes = np.abs(_widened(array))
    levels = np.unique(sizes[np.isfinite(sizes) & (sizes > 0)])
    if not levels.size:
        return np.zeros_like(sizes)
    gaps = np.flatnonzero((levels[1:] > _GAP) & (levels[1:] / _GAP > levels[:-1])) + 1
    above = zip(gaps, np.split(levels, gaps)[1:], strict=True)
    starts = [start for start, part in above if not _trails_off(part, levels[:start])]
    scales = [min(float(p[-1]), max(spread * float(p[p.size // 2]), 1.0)) for p in np.split(levels, starts)]
    found = np.array(scales, sizes.dtype)[np.searchsorted(levels[starts], sizes, side="right")]
    return np.where(sizes == 0, 1, found) if levels[0] > _GAP else found


def _trails_off(part: Array, below: Array) -> bool:
    """Whether the few magnitudes below these varied ones may be of their kind, and near zero by chance."""
    return bool(part.size > 2 * below.size and part[-1] / 1.5 > part[0] and part[0] / _CHANCE_GAP < below[-1])


def _is_inexact(array: Array) -> bool:
    return dtypes.is_float(array.dtype) or array.dtype.kind == "c"


def _widened(array: Array) -> Array:
    return np.atleast_1d(array.astype(np.float32) if array.dtype.itemsize <= 2 else array)


def _scale(array: Array) -> float:
    values = _widened(array)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _describe(array: Array) -> str:
    return dtypes.name(array.dtype) + dims.describe(array.shape)
