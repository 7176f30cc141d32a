"""The way in to both estimators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict

from ...graph import Error, Module
from ...graph.errors import listing
from ..spelling import parse_shape, parse_size
from .budget import check_budget
from .classic import estimate_classic
from .estimate import Estimate
from .exact import estimate_exact
from .query import Feed
from .result import MemoryEstimate

METHODS = ("exact", "classic")


def estimate_memory(
    module: Module,
    fetches: str | Sequence[str] | None = None,
    *,
    targets: str | Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None] | str | None] | None = None,
    inputs: Mapping[str, Any] | None = None,
    devices: str | Sequence[str] | None = None,
    method: str = "exact",
    budget: int | str | None = None,
) -> MemoryEstimate:
    """The memory that one run needs, without running it. With no fetch or target, the model's default outputs count.

    `shapes` gives the inputs' shapes. `inputs` gives arrays instead, whose values may settle more, such as a branch.
    `budget` is a number of bytes, or a size such as "512MiB". The "classic" method is not an upper bound.
    """
    if method not in METHODS:
        raise Error(f"There is no method {method!r}. There are: {listing(METHODS)}.")
    limit = parse_size(budget) if isinstance(budget, str) else budget
    if limit is not None and limit < 0:
        raise Error(f"A budget cannot be negative, and {limit} is.")
    feeds = _feeds(shapes or {}, inputs or {})

    def estimate_for(feeds: Mapping[str, Feed], *, file_order: bool = False) -> Estimate:
        if method == "classic":
            return estimate_classic(module, fetches or (), feeds, targets=targets or (), devices=devices)
        return estimate_exact(
            module, fetches or (), feeds, targets=targets or (), devices=devices, file_order=file_order
        )

    found = estimate_for(feeds, file_order=True)
    verdict = None if limit is None else check_budget(module, int(limit), found, feeds, estimate_for)
    return MemoryEstimate(**asdict(found, recurse=False), method=method, budget=verdict)


def _feeds(shapes: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Feed]:
    if twice := [name for name in shapes if name in inputs]:
        raise Error(f"{listing(twice)} is given both a shape and a value. Give one of them.")
    feeds: dict[str, Feed] = {name: _shape(name, shape) for name, shape in shapes.items()}
    for name, given in inputs.items():
        try:
            feeds[name] = np.asarray(given)
        except (ValueError, OverflowError):
            raise Error(f"The input {name!r} is not an array: its rows differ in length.") from None
    return feeds


def _shape(name: str, shape: Any) -> Feed:
    if shape is None or isinstance(shape, str):
        return None if shape is None else parse_shape(shape)
    if np.iterable(shape) and all(size is None or isinstance(size, int | np.integer) for size in shape):
        return tuple(shape)
    raise Error(f"The shape of {name!r} is {shape!r}. Write one as (32, 224, 224, 3), with None for an unknown size.")
