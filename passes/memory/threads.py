"""What a graph may take when TensorFlow's threads run each node as soon as it is ready."""

from __future__ import annotations

import itertools
import math

from ...analysis import MemoryProfile
from .jobs import SMALL_SHARE, cost

RACE_MARGIN = 0.25  # real threads fall behind each other in ways that no estimate of the times foresees


def unordered_peak(profile: MemoryProfile) -> int:
    """The peak to allow for if no order is written into this graph. With nothing to race, it is `peak_bytes`."""
    if _runs_in_single_file(profile):
        return profile.peak_bytes
    return math.ceil(max(profile.peak_bytes, profile.held_bytes + _eager_peak(profile)) * (1 + RACE_MARGIN))


def _runs_in_single_file(profile: MemoryProfile) -> bool:
    """Whether one path leads through all the tasks that take much."""
    tasks, depths, count = profile.tasks, list[int](), 0
    for task, sources in enumerate(tasks.sources):
        taken = tasks.scratch.get(task, 0) + sum(tasks.sizes[buffer] for buffer in tasks.makes[task])
        count += (is_large := taken * SMALL_SHARE > profile.peak_bytes)
        depths.append(is_large + max((depths[source] for source in sources), default=0))
    return max(depths, default=0) == count


def _eager_peak(profile: MemoryProfile) -> int:
    """With a thread for every task that is ready."""
    tasks, starts, ends = profile.tasks, list[int](), list[int]()
    readers: dict[int, list[int]] = {}
    for task, node in enumerate(profile.nodes):
        starts.append(max((ends[source] for source in tasks.sources[task]), default=0))
        ends.append(starts[task] + (cost(profile, node) if node else 1))
        for buffer in tasks.reads[task]:
            readers.setdefault(buffer, []).append(task)

    def is_last_reader(task: int, buffer: int) -> bool:
        others = (other for other in readers.get(buffer, ()) if other != task)
        return buffer not in tasks.kept and all(ends[other] <= starts[task] for other in others)

    changes: list[tuple[int, int]] = []
    for task, made in enumerate(tasks.makes):
        scratch = tasks.scratch.get(task, 0)
        in_place = tasks.sizes[made[0]] if any(is_last_reader(task, buffer) for buffer in tasks.reuses[task]) else 0
        changes.append((starts[task], sum(tasks.sizes[buffer] for buffer in made) + scratch - in_place))
        changes.append((ends[task], in_place - scratch))
        for buffer in set(made) - tasks.kept:
            changes.append((max(ends[last] for last in (task, *readers.get(buffer, ()))), -tasks.sizes[buffer]))
    return max(itertools.accumulate(size for _, size in sorted(changes)), default=0)
