"""The way in to both estimators."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from ...graph import Error, Module
from ...graph.errors import listing
from ..config.arguments import Shapes
from ..runtime.devices.placement import DeviceList
from .budget import check_budget
from .classic import estimate_classic
from .estimate import Estimate
from .exact import estimate_exact
from .query import Feed

METHODS = ("exact", "classic")


def estimate(
    module: Module,
    fetches: Sequence[str],
    feeds: Mapping[str, Feed],
    *,
    targets: Sequence[str],
    devices: DeviceList,
    method: str,
    budget: int | None,
) -> Estimate:
    if method not in METHODS:
        raise Error(f"There is no method {method!r}. There are: {listing(METHODS)}.")
    if budget is not None and not 0 <= budget < math.inf:
        raise Error(f"A budget cannot be negative or infinite, and {budget} is.")

    def estimate_for(feeds: Mapping[str, Feed], *, executor: bool = False) -> Estimate:
        if method == "classic":
            return estimate_classic(module, fetches, feeds, targets=targets, devices=devices)
        return estimate_exact(module, fetches, feeds, targets=targets, devices=devices, executor=executor)

    found = estimate_for(feeds, executor=True)
    if budget is None:
        return found
    return evolve(found, budget=check_budget(module, int(budget), found, feeds, estimate_for))


def as_feeds(shapes: Shapes, inputs: Mapping[str, Any]) -> dict[str, Feed]:
    if twice := [name for name in shapes if name in inputs]:
        raise Error(f"{listing(twice)} is given both a shape and a value. Give one of them.")
    feeds: dict[str, Feed] = dict(shapes)
    for name, given in inputs.items():
        try:
            feeds[name] = np.asarray(given)
        except (ValueError, OverflowError):
            raise Error(f"The input {name!r} is not an array: its rows differ in length.") from None
    return feeds
