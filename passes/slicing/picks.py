"""The part of a tensor that is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

from attrs import evolve, frozen

from ...tensors import Dim, Shape, Symbol, dims

Places: TypeAlias = range | tuple[int, ...]  # ascending
OPEN = 2**62  # where a stride stops on an axis of unknown length
LAST = range(-1, 0)  # of an axis of unknown length; no other place is negative


@frozen
class Pick:
    """Some places of an axis.

    A Reshape may have merged that axis with its neighbours. Then `axis` is blocks of `period` places, each place being
    `inner` elements long, and the places are taken from every block.
    """

    axis: int
    places: Places
    period: Dim = None
    inner: Dim = 1

    @property
    def is_merged(self) -> bool:
        return self.period is not None

    @property
    def is_open(self) -> bool:
        return isinstance(self.places, range) and self.places.stop == OPEN

    def stride(self, size: Dim) -> int | None:
        """The step, if the places are `[::step]` of an axis of this size."""
        step = self.places.step if isinstance(self.places, range) else 1
        return step if step > 1 and not self.is_merged and self.places == every(step, size) else None

    def length(self, size: Dim) -> Dim:
        """What is left of an axis of this size."""
        if self.is_open:
            return None
        return dims.product([divided(size, self.period), len(self.places)]) if self.is_merged else len(self.places)


Demand: TypeAlias = tuple[Pick, ...]  # by ascending axis


def every(step: int, size: Dim) -> range:
    return range(0, size if isinstance(size, int) else OPEN, step)


def has_steps(places: Places) -> bool:
    return isinstance(places, range) and places.step > 1 and len(places) > 1


def as_places(numbers: Sequence[int]) -> Places:
    """Ascending numbers, as a range if they are evenly spaced."""
    steps = {b - a for a, b in pairwise(numbers)} or {1}
    return range(numbers[0], numbers[-1] + 1, *steps) if len(steps) == 1 else tuple(numbers)


def narrowed(shape: Shape, demand: Demand) -> Shape:
    lengths = {pick.axis: pick.length(shape[pick.axis]) for pick in demand}
    return tuple(lengths.get(axis, size) for axis, size in enumerate(shape))


def with_one_unknown(shape: Shape) -> list[int] | None:
    """The shape as a constant for Reshape."""
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    return sizes if sizes.count(-1) <= 1 and all(size and size < 2**31 for size in sizes) else None


def divided(a: Dim, b: Dim) -> Dim:
    """`a / b`, if `b` is a factor of `a`."""
    if not isinstance(b, Symbol):
        return dims.quotient(a, b)
    if not isinstance(a, Symbol) or a.factor % b.factor or Counter(b.unknowns) - Counter(a.unknowns):
        return None
    left = sorted((Counter(a.unknowns) - Counter(b.unknowns)).elements())
    return Symbol(tuple(left), a.factor // b.factor) if left else a.factor // b.factor


def before_reshape(pick: Pick, old: Shape, new: Shape) -> Pick | None:
    """The same elements in the tensor that was reshaped, if they lie along one of its axes."""
    period = pick.period if pick.is_merged else new[pick.axis]
    run = dims.product([pick.inner, *new[pick.axis + 1 :]])
    for axis, size in enumerate(old):
        inner = divided(run, dims.product(old[axis + 1 :]))
        if divided(size, dims.product([period, inner])) is not None:
            is_whole_axis = dims.same(size, period)
            return Pick(axis, pick.places) if is_whole_axis else evolve(pick, axis=axis, period=period, inner=inner)
    return None
