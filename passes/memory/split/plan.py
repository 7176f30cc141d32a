"""Chooses the regions to split, and into how many slices: the cheapest that bring the peak under a limit."""

from __future__ import annotations

import bisect
import itertools
from typing import NamedTuple

from .... import Node, Value
from ....tensors import MAX_ELEMENTS
from .dataflow import Dataflow
from .regions import Growth, Paths, Region
from .spans import unit
from .timeline import Price, Step, Timeline, price

MAX_SLICES = MAX_ELEMENTS  # the estimate follows no longer vector of bounds
MAX_NODES = 12_000  # of a graph and all its slices, unless two slices for each region take more
MAX_WORK = 3.0  # overlapping slices may take so many times their region's time
MAX_SEEDS = 3  # of the tensors that are alive at a peak
EFFORT = 6_000  # values that all growths together may take in, before each is held to SMALL_REGION
SMALL_REGION = 60
HEADROOM = 1.3  # TensorFlow's own optimizer may reorder a slice's products, and so hold one more of its tensors
NEAR = 1.03  # a peak within this of the lowest counts as the lowest


class Split(NamedTuple):
    region: Region
    slices: int


class _Option(NamedTuple):
    region: Region
    stretch: range
    steps: list[Step]
    base: int  # the bytes that are alive at the region, without its scratch space
    others: int  # the highest level of the other steps in its stretch
    counts: list[int]  # worth trying, in rising order
    relief: int  # the bytes over the limit, summed over the steps that it replaces


class _Precedent(NamedTuple):
    seed: int  # which of the largest tensors it grew from
    axis: int
    size: int  # the most values in its region
    floor: int


def plan(flow: Dataflow, limit: int) -> list[Split]:
    """Cheap regions may leave too large a border for the next, and then the regions that go lowest are tried."""
    peak, splits = _Planner(flow, limit, max(limit, 0)).plan()
    if peak > limit > 0:
        lowest, others = _Planner(flow, limit, 0).plan()
        return others if lowest < peak else splits
    return splits


class _Planner:
    def __init__(self, flow: Dataflow, limit: int, enough: int) -> None:
        """Of the regions that can go as low as `enough`, or else lowest, it takes the cheapest for what they free."""
        self._flow, self._limit, self._enough = flow, limit, enough
        self._paths, self._timeline = Paths(flow), Timeline(flow)
        self._excess = sum(max(level - limit, 0) for level in self._timeline.levels)
        self._prices: dict[tuple[Region, int], Price] = {}
        self._chosen: dict[Region, _Option] = {}
        self._effort = EFFORT
        # Layers repeat, so what was best for one kind of peak is tried first for the next of that kind.
        self._precedents: dict[object, _Precedent] = {}

    def plan(self) -> tuple[int, list[Split]]:
        """The lowest peak that its regions allow, and the splits."""
        timeline, floors = self._timeline, dict[object, int]()
        while True:
            levels = [
                level + floors.get(step.owner, 0) for step, level in zip(timeline.steps, timeline.levels, strict=True)
            ]
            peak = max(levels, default=0)
            option = self._best(levels.index(peak), peak) if peak > self._limit else None
            if option is None:
                break
            self._chosen[option.region] = option
            floors[option.region] = self._price(option.region, option.counts[-1]).scratch
            timeline.replace(option.stretch, option.steps, option.region)
            self._paths.take(option.region)
        aim, headroom = (self._limit, HEADROOM) if peak <= self._limit else (peak * NEAR, 1)
        splits = [
            Split(region, self._fewest(option, int((aim - timeline.levels[timeline.place[region]]) / headroom)))
            for region, option in self._chosen.items()
        ]
        return peak, splits

    def _best(self, at: int, peak: int) -> _Option | None:
        flow, owner = self._flow, self._timeline.steps[at].owner
        if not isinstance(owner, Node):
            return None
        seeds = self._timeline.alive(at)[:MAX_SEEDS]
        kind = owner.op, *((seed.op, flow.held(seed), len(seed.shape or ())) for seed in seeds)
        if known := self._precedents.get(kind):
            regions = Growth(flow, self._paths).regions(seeds[known.seed], known.axis, known.size)
            option = self._option(regions[-1], at) if regions else None
            if option and self._floor(option) <= min(max(self._enough, known.floor * NEAR), peak / NEAR):
                return option
        options: list[tuple[_Option, _Precedent]] = []
        seen: set[tuple[Value, int]] = set()
        for number, seed in enumerate(seeds):
            for axis in range(len(seed.shape or ())):
                if (seed, axis) in seen or not flow.map(seed, axis) or flow.lengths.of(seed, axis).at(0) < 2:
                    continue
                growth = Growth(flow, self._paths)
                for region in growth.regions(seed, axis, max(self._effort, SMALL_REGION)):
                    if option := self._option(region, at):
                        size = sum(value.node in region.members for value in region.maps)
                        options.append((option, _Precedent(number, axis, size, self._floor(option))))
                self._effort -= len(growth.maps)
                seen.update((value, found.axis) for value, found in growth.maps.items())
        lowest = int(min((found.floor for _, found in options), default=peak) * NEAR)
        if lowest >= peak:
            return None
        enough = max(self._enough, lowest)

        def cost(option: _Option) -> float:
            count = self._fewest(option, max(enough, self._limit) - option.base)
            return self._price(option.region, count).cost / option.relief

        option, self._precedents[kind] = min(
            (pair for pair in options if pair[1].floor <= enough), key=lambda pair: cost(pair[0])
        )
        return option

    def _option(self, region: Region, peak_at: int) -> _Option | None:
        timeline, paths, lengths = self._timeline, self._paths, self._flow.lengths
        places = [timeline.place[node] for node in region.members if node in timeline.place]
        relief = sum(max(timeline.levels[at] - self._limit, 0) for at in places)
        if not relief or not min(places) <= peak_at <= max(places):
            return None
        units = unit(region, lengths).at(0)
        allowed = (MAX_NODES - len(self._flow.order)) * relief // (self._excess * len(region.maps))
        most = min(
            MAX_SLICES, max(allowed, 2), units, *(lengths.of(x, region.maps[x].axis).at(0) for x in region.exits)
        )
        # More slices are of use only if that makes the largest smaller.
        counts = [next(alike) for _, alike in itertools.groupby(range(2, most + 1), lambda count: -(-units // count))]
        if counts and self._price(region, counts[-1]).work > MAX_WORK:
            del counts[bisect.bisect_right(counts, MAX_WORK, key=lambda count: self._price(region, count).work) :]
        if not counts:
            return None
        own = paths.bits(region.members)
        stretch, steps, at = timeline.rearranged(region, lambda node: paths.above[node] & own)
        return _Option(region, stretch, steps, *timeline.level(stretch, steps, at), counts, relief)

    def _floor(self, option: _Option) -> int:
        return max(option.base + self._price(option.region, option.counts[-1]).scratch, option.others)

    def _fewest(self, option: _Option, room: int) -> int:
        room = max(room, self._price(option.region, option.counts[-1]).scratch)
        at = bisect.bisect_left(
            option.counts, True, key=lambda count: self._price(option.region, count).scratch <= room
        )
        return option.counts[at]

    def _price(self, region: Region, count: int) -> Price:
        if (region, count) not in self._prices:
            self._prices[region, count] = price(self._flow, self._timeline.of_node, region, count)
        return self._prices[region, count]
