"""Chooses the regions to split, and into how many slices: the cheapest that bring the peak under a limit."""

from __future__ import annotations

import bisect
import itertools
from typing import NamedTuple

from .... import Node
from ....tensors import MAX_ELEMENTS
from .dataflow import Dataflow
from .regions import Growth, Paths, Region
from .spans import unit
from .timeline import Price, Step, Timeline, price

MAX_SLICES = MAX_ELEMENTS  # the estimate follows no longer vector of bounds
MAX_COPIES = 12_000  # nodes, in all the slices of a graph
MAX_WORK = 3.0  # overlapping slices may take so many times their region's time
MAX_SEEDS = 3  # of the tensors that are alive at a peak
EFFORT = 20_000  # values that all growths together may take in, before each is held to SMALL_REGION
SMALL_REGION = 100
NEAR = 1.03  # a peak within this of the lowest counts as the lowest


class Split(NamedTuple):
    region: Region
    count: int


class _Option(NamedTuple):
    region: Region
    stretch: range
    steps: list[Step]
    base: int  # the bytes that are alive at the region, without its scratch space
    others: int  # the highest level of the other steps in its stretch
    counts: list[int]  # worth trying, in rising order
    relief: int  # the bytes over the limit, summed over the steps that it replaces


def plan(flow: Dataflow, limit: int) -> list[Split]:
    """A cheap region may leave too large a border for the next, so the regions that go lowest are tried as well."""
    plans = [_Planner(flow, limit, enough).plan() for enough in dict.fromkeys((max(limit, 0), 0))]
    return min(plans, key=lambda found: (max(found[0], limit), found[1]))[2]


class _Planner:
    def __init__(self, flow: Dataflow, limit: int, enough: int) -> None:
        """Of the regions that can go as low as `enough`, or else lowest, it takes the cheapest for what they free."""
        self._flow, self._limit, self._enough = flow, limit, enough
        self._paths, self._timeline = Paths(flow), Timeline(flow)
        self._excess = sum(max(level - limit, 0) for level in self._timeline.levels)
        self._prices: dict[tuple[Region, int], Price] = {}
        self._chosen: dict[Region, _Option] = {}
        self._effort = EFFORT

    def plan(self) -> tuple[int, float, list[Split]]:
        """The peak, the cost and the splits."""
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
        aim = self._limit if peak <= self._limit else int(peak * NEAR)
        splits = [
            Split(region, self._fewest(option, aim - timeline.levels[timeline.place[region]]))
            for region, option in self._chosen.items()
        ]
        return peak, sum(self._price(*split).cost for split in splits), splits

    def _best(self, at: int, peak: int) -> _Option | None:
        if not isinstance(self._timeline.steps[at].owner, Node):
            return None
        options: list[_Option] = []
        seen = set[object]()
        for seed in self._timeline.alive(at)[:MAX_SEEDS]:
            for axis in range(len(seed.shape or ())):
                if (
                    (seed, axis) in seen
                    or not self._flow.map(seed, axis)
                    or self._flow.lengths.of(seed, axis).at(0) < 2
                ):
                    continue
                growth = Growth(self._flow, self._paths)
                regions = growth.regions(seed, axis, max(min(self._effort, MAX_COPIES // 2), SMALL_REGION))
                self._effort -= len(growth.maps)
                seen.update((value, found.axis) for value, found in growth.maps.items())
                options += [option for region in regions if (option := self._option(region)) and at in option.stretch]
        floors = [max(self._floor(option), option.others) for option in options]
        if not options or min(floors) * NEAR >= peak:
            return None
        enough = max(self._enough, int(min(floors) * NEAR))

        def cost(option: _Option) -> float:
            count = self._fewest(option, max(enough, self._limit) - option.base)
            return self._price(option.region, count).cost / option.relief

        return min((option for option, floor in zip(options, floors, strict=True) if floor <= enough), key=cost)

    def _option(self, region: Region) -> _Option | None:
        timeline, paths, lengths = self._timeline, self._paths, self._flow.lengths
        places = [timeline.place[node] for node in region.members if node in timeline.place]
        relief = sum(max(timeline.levels[at] - self._limit, 0) for at in places)
        if not relief:
            return None
        units = unit(region, lengths).at(0)
        allowed = MAX_COPIES * relief // (self._excess * len(region.maps))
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
        return option.base + self._price(option.region, option.counts[-1]).scratch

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
