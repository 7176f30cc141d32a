"""The tensors that are alive at the peak, by layer, and which of them wait for a backward pass."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .estimate import DeviceEstimate, Estimate, Lifetime

MAX_LAYER_SHARE = 0.3  # of a run's steps; a name scope with more is a model or a tower, not a layer
MAX_NUMBERED = 8  # more layers than this whose names differ only in their numbers count as one,
MIN_ALONE_SHARE = 0.1  # except for those that hold this much of the peak
_GRADIENT_OP = re.compile(r"Grad(V\d)?$|BackpropFilter")


class Layer(NamedTuple):
    name: str
    tensors: list[Lifetime]  # largest first

    @property
    def bytes(self) -> int:
        return sum(item.bytes for item in self.tensors)


def live_layers(estimate: Estimate, device: DeviceEstimate) -> list[Layer]:
    """Largest first. A tensor in no layer's scope stands for itself."""
    steps, limit = sorted(estimate.steps), MAX_LAYER_SHARE * len(estimate.steps)

    @cache
    def is_layer(scope: str) -> bool:
        return bisect_left(steps, scope + "0") - bisect_left(steps, scope + "/") <= limit  # "0" follows "/"

    layers = {item: next(filter(is_layer, _scopes(item.tensor)), item.tensor) for item in device.live}
    held = Counter[str]()
    for item, layer in layers.items():
        held[layer] += item.bytes
    least = MIN_ALONE_SHARE * held.total()
    small = {layer: _family(layer) for layer, size in held.items() if size < least}
    numbered = Counter(small.values())
    merged = {layer: family for layer, family in small.items() if numbered[family] > MAX_NUMBERED}
    groups: dict[str, list[Lifetime]] = {}
    for item, layer in layers.items():
        groups.setdefault(merged.get(layer, layer), []).append(item)
    return sorted((Layer(*group) for group in groups.items()), key=lambda layer: -layer.bytes)


def kept_for_backward(estimate: Estimate) -> set[Lifetime]:
    """The computed tensors that are made before the first op that only gradients use, and freed no sooner than it."""
    lifetimes = [item for device in estimate.devices.values() for item in device.timeline]
    turn = min((item.birth for item in lifetimes if _GRADIENT_OP.search(item.op)), default=0)
    return {item for item in lifetimes if item.birth < turn <= item.death and not item.fed and item.last_reader}


def _scopes(name: str) -> Iterator[str]:
    return (name[: slash.start()] for slash in re.finditer("/", name) if slash.start())


def _family(name: str) -> str:
    scope, slash, last = name.rpartition("/")
    return scope + slash + re.sub(r"_?\d+(?=$|_)|$", "*", last).replace("**", "*")
