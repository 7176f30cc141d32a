"""The fewest control edges that keep any order of the tasks near the peak of a good one. Tasks are plain numbers.

While task `front` is the first of the good order not yet done, another scheduler may have run ahead into any later
task that does not depend on it. Where those could take more than the room left, some are made to wait for `front`.
Going from the last task to the first, each edge is the latest that is needed, and serves all that `front` depends on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ...analysis import Tasks

SLACK = 32  # an edge must save more than one part in so many of the peak
NEGLIGIBLE = 4096  # a task that takes less than one part in so many is not followed
MAX_PRUNED = 32  # trying to do without each of one task's control users is quadratic


class _Demand(NamedTuple):
    before: int  # the bytes alive when the task starts, in the good order
    taken: int  # what it adds while it runs
    early: int  # the same in any order: an input that others read may not be there to write over
    left: int  # the most that it leaves added, in any order


def gates(tasks: Tasks, allowed: Callable[[int, int], bool]) -> list[tuple[int, int]]:
    """Pairs of a task and a later one that should wait for it. The tasks are numbered in the good order."""
    demands = _demands(tasks)
    lowest = max((demand.before + demand.taken for demand in demands), default=0)
    limit, unchecked = lowest + lowest // SLACK, _careless_peak(tasks, demands, [])
    if unchecked <= limit:
        return []
    found = _needed(tasks, demands, limit, allowed)
    return found if _careless_peak(tasks, demands, found) < unchecked - lowest // SLACK else []


def _careless_peak(tasks: Tasks, demands: list[_Demand], edges: list[tuple[int, int]]) -> int:
    """The worst of three schedulers that pay memory no heed: breadth first, greediest first, and last first."""
    sources = [list(own) for own in tasks.sources]
    for first, later in edges:
        sources[later].append(first)
    depths: list[int] = []
    for own in sources:
        depths.append(1 + max((depths[source] for source in own), default=0))
    priorities = depths, [-demand.left for demand in demands], range(len(sources), 0, -1)
    held = evolve(tasks, sources=sources)
    return max(held.peak(held.by_priority(own)) for own in priorities)


def _needed(
    tasks: Tasks, demands: list[_Demand], limit: int, allowed: Callable[[int, int], bool]
) -> list[tuple[int, int]]:
    heavy = [task for task, demand in enumerate(demands) if demand.early * NEGLIGIBLE > limit]
    ahead = _Ahead([demands[task] for task in heavy])
    bits = {task: bit for bit, task in enumerate(heavy)}
    below: dict[int, int] = {}  # for each task, the heavy ones that depend on it, as bits
    reach: dict[int, int] = {}  # for each heavy task's bit, itself and those
    later = 0
    found: list[tuple[int, int]] = []
    for front in reversed(range(len(demands))):
        held_back = below.pop(front, 0)
        free = later & ~held_back
        busy = tasks.makes[front] or tasks.reads[front]  # to wait for a constant is not to wait
        if busy and free and ahead.most(free, demands[front]) > limit:
            candidates = (bit for bit in _bits(free) if allowed(front, heavy[bit]))
            for bit in ahead.to_hold_back(free, demands[front], limit, candidates, reach):
                found.append((front, heavy[bit]))
                held_back |= reach[bit]
        if front in bits:
            later |= 1 << bits[front]
            held_back = reach[bits[front]] = held_back | 1 << bits[front]
        for source in tasks.sources[front]:
            below[source] = below.get(source, 0) | held_back
    return found[::-1]


class _Ahead:
    """What sets of heavy tasks can take when they run early. A set is the bits of an integer."""

    def __init__(self, demands: list[_Demand]) -> None:
        self._left = np.array([demand.left for demand in demands], np.float64)
        self._passing = np.array([demand.early - demand.left for demand in demands], np.float64)

    def most(self, running: int, front: _Demand) -> float:
        """A bound on the bytes alive, with one task running at a time."""
        packed = np.frombuffer(running.to_bytes(len(self._left) // 8 + 1, "little"), np.uint8)
        chosen = np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool))
        return front.before + self._left[chosen].sum() + self._passing[chosen].max(initial=front.taken)

    def to_hold_back(
        self, free: int, front: _Demand, limit: int, candidates: Iterator[int], reach: dict[int, int]
    ) -> list[int]:
        """The earliest candidates until the rest fits, less those that turn out not to matter."""
        chosen: list[int] = []
        rest = free
        for bit in candidates:
            if rest >> bit & 1:
                chosen.append(bit)
                rest &= ~reach[bit]
                if self.most(rest, front) <= limit:
                    break
        reached = self.most(rest, front)
        if self.most(free, front) - reached <= limit // SLACK and reached > limit:
            return []  # what matters here may not be held back
        for bit in chosen[:] if len(chosen) <= MAX_PRUNED else ():
            rest = free
            for other in chosen:
                rest &= ~reach[other] if other != bit else rest
            if self.most(rest, front) <= max(limit, reached):
                chosen.remove(bit)
        return chosen


def _demands(tasks: Tasks) -> list[_Demand]:
    sizes = tasks.sizes
    readers = Counter(buffer for buffers in (*tasks.reads, tasks.kept) for buffer in buffers)
    unread = readers.copy()
    demands: list[_Demand] = []
    live = 0
    for task, (made, read, reuses) in enumerate(zip(tasks.makes, tasks.reads, tasks.reuses, strict=True)):
        new = sum(sizes[buffer] for buffer in made) + tasks.scratch.get(task, 0)
        taken = new - sizes[made[0]] if any(unread[buffer] == 1 for buffer in reuses) else new
        early = new - sizes[made[0]] if any(readers[buffer] == 1 for buffer in reuses) else new
        lasting = sum(sizes[buffer] for buffer in made if readers[buffer])
        left = max(0, lasting - sum(sizes[buffer] for buffer in read if readers[buffer] == 1))
        demands.append(_Demand(live, taken, early, left))
        unread.subtract(read)
        live += lasting - sum(sizes[buffer] for buffer in read if not unread[buffer])
    return demands


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
