"""Which places of each tensor each slice of a region computes and reads."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from .... import Value
from ....analysis import Along, AxisMap, Reach
from .integers import Integer, least, most
from .lengths import Lengths
from .regions import Region


class Span(NamedTuple):
    """For each slice, the places from `start` to `stop` of an axis of this length."""

    start: Integer
    stop: Integer
    length: Integer

    @property
    def size(self) -> Integer:
        return self.stop - self.start

    def scaled(self, factor: Integer) -> Span:
        return Span(self.start * factor, self.stop * factor, self.length * factor)

    def on(self, length: Integer) -> Span:
        """The same places of an axis that is as long, or else has one place and broadcasts."""
        if length is self.length:
            return self
        one = length.pool.of(1)
        is_long = least(most(length - 1, one - length), 1)
        return Span(self.start * is_long, self.stop * is_long + (one - is_long), length)


def unit(region: Region, lengths: Lengths) -> Integer:
    """The length of the region's coarsest axis. Cuts at its places waste nothing."""
    found = [lengths.of(value, region.maps[value].axis) for value in (*region.exits, *region.maps)]
    return min(found, key=lambda length: (length.at(0) < 2, length.at(0)))


class Spans:
    """A slice never computes an empty part of a tensor that has places, since some kernels refuse one.

    So where a run has fewer places than slices, the spare slices compute one place again, and keep none.
    """

    def __init__(self, region: Region, lengths: Lengths, count: int) -> None:
        self._lengths, self.count = lengths, count
        self.kept: dict[Value, Span] = {}  # of each exit
        self.made: dict[Value, Span] = {}  # the places beyond those that are read may be wrong
        self.read: dict[Value, list[Span | None]] = {}  # of each of its node's inputs; None for all of it
        wanted: dict[Value, dict[Span, None]] = {}
        coarsest = unit(region, lengths)
        for value in region.exits:
            length = lengths.of(value, region.maps[value].axis)
            factor = length.over(coarsest)
            kept, computed = self._divided(coarsest if factor else length)
            self.kept[value] = kept.scaled(factor) if factor else kept
            wanted[value] = {computed.scaled(factor) if factor else computed: None}
        for value, found in reversed(region.maps.items()):
            if value in wanted:
                for x, span in zip(value.inputs, self._follow(found, list(wanted[value])), strict=True):
                    if span:
                        wanted.setdefault(x, {})[span] = None

    def _divided(self, length: Integer) -> tuple[Span, Span]:
        each = length // self.count
        rest = length - each * self.count
        start, stop = (each * steps + rest * steps // self.count for steps in map(length.pool.of, _steps(self.count)))
        return Span(start, stop, length), Span(start, least(most(stop, start + 1), length), length)

    def _follow(self, found: AxisMap, wanted: list[Span]) -> list[Span | None]:
        """Note what the value's node makes and reads, and return what it asks of its inputs."""
        value, lengths = found.value, self._lengths
        total, span = lengths.of(value, found.axis), wanted[0]
        if len(wanted) > 1:
            starts, stops, _ = zip(*(each.on(total) for each in wanted), strict=True)
            span = Span(functools.reduce(least, starts), functools.reduce(most, stops), total)
        own = self.made[value] = span.on(total)
        asked: list[Span | None] = []
        read = self.read[value] = []
        for x, along in zip(value.inputs, found.inputs, strict=True):
            needed = None
            if along and found.reach is Reach.SAME:
                needed = span
            elif along:
                needed, self.made[value] = self._reach(found.reach, along, own, lengths.of(x, along.axis))
            asked.append(needed)
            read.append(needed.on(lengths.of(x, along.axis)) if needed and along else None)
        return asked

    def _reach(self, reach: Reach, along: Along, wanted: Span, size: Integer) -> tuple[Span, Span]:
        """The places of an input, and those of the output that they give."""
        stride, divisor = self._lengths.of_dim(along.stride), self._lengths.of_dim(along.divisor)
        assert stride and divisor
        start, stop, total = wanted
        if reach is Reach.SCALED:
            first, last = start // divisor, stop.ceil_div(divisor)
            return Span(first * stride, last * stride, size), Span(first * divisor, last * divisor, total)
        if reach is Reach.SHIFTED:
            return Span(start * stride - along.before, (stop - 1) * stride - (along.before - 1), size), wanted
        front, back = along.spare_strides(start, stop, size, total, least, most)
        return Span(front * stride, size - back * stride, size), Span(front * divisor, total - back * divisor, total)


def _steps(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(count), np.arange(count) + 1
