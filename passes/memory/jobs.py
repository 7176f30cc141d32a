"""A run's large buffers and the nodes that touch them, as a problem for `eviction`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ... import Node
from ...analysis import MemoryProfile, writes_in_place
from .eviction import Job, Problem
from .variables import Writers

SMALL_SHARE = 300  # the smallest buffers, up to one part in so many of the peak together, are taken to be always alive
FLOPS_PER_BYTE = 4  # what a CPU computes in the time that it takes to move a byte
FLOPS_PER_NODE = 50_000  # the same for starting a kernel


def cost(profile: MemoryProfile, node: Node) -> int:
    """The time that a node takes, in FLOPs."""
    shared = {profile.buffer(value) for value in node.inputs}
    made = sum(profile.bytes(value) for value in node.outputs if profile.buffer(value) not in shared | {None})
    moved = made + sum(map(profile.bytes, node.inputs)) if made and not node.info.shape_only else made
    return FLOPS_PER_NODE + profile.flops(node) + FLOPS_PER_BYTE * moved


class Jobs:
    """A node that only hands on a large buffer, such as a Reshape, is no job: it is copied along with the buffer."""

    def __init__(self, profile: MemoryProfile, *, most_flops_per_byte: float | None = None) -> None:
        """With `most_flops_per_byte`, a node that computes more for each byte that it makes is never repeated."""
        self.profile, tasks = profile, profile.tasks
        self.small_bytes, large = _split_by_size(tasks.sizes, profile.peak_bytes // SMALL_SHARE)
        self.views: set[Node] = set()
        self._jobs: dict[int, Job] = {}
        self._pinned = set(tasks.kept)
        touching = [task for task, own in enumerate(tasks.reads) if not large.isdisjoint((*own, *tasks.makes[task]))]
        touching = sorted({*touching, *(task for task, size in tasks.scratch.items() if size > self.small_bytes)})
        self.run = profile.needed
        self.writers = Writers(profile.graph, self.run, [node for task in touching if (node := profile.nodes[task])])
        may_repeat = not writes_in_place(profile.graph)
        for task in touching:
            node, (reads, makes) = profile.nodes[task], (tasks.reads[task], tasks.makes[task])
            reuses = tasks.reuses[task] if makes and makes[0] in large else []
            reads, makes = [b for b in reads if b in large], [b for b in makes if b in large]
            is_plain = node is not None and may_repeat and _is_plain(node) and self.writers.allow_repeating(node)
            handed_on = {profile.buffer(value) for value in node.outputs}.intersection(reads) if node else set(reads)
            if node and handed_on and is_plain and len(reads) == 1 and _is_replaceable(node) and not tasks.makes[task]:
                self.views.add(node)
                continue
            self._pinned.update(buffer for buffer in reads if buffer in handed_on)
            if node and is_plain and most_flops_per_byte is not None:
                is_plain = profile.flops(node) <= most_flops_per_byte * sum(tasks.sizes[buffer] for buffer in makes)
            price = cost(profile, node) if node else 0
            self._jobs[task] = Job(
                (*reads,), (*makes,), (*reuses,), tasks.scratch.get(task, 0), price, is_plain and not handed_on
            )

    def orders(self) -> list[list[int]]:
        """Orders of the tasks that are jobs, each worth trying."""
        found = (self._on_demand(), range(len(self.profile.nodes)))
        of_jobs = (self._with_late_writers([task for task in order if task in self._jobs]) for order in found)
        return [*map(list, dict.fromkeys(map(tuple, of_jobs)))]

    def problem(self, order: Sequence[int]) -> Problem:
        tasks = self.profile.tasks
        jobs = tuple(self._jobs[task] for task in order)
        return Problem(jobs, tuple(tasks.sizes), frozenset(self._pinned), frozenset(tasks.kept))

    def _with_late_writers(self, order: list[int]) -> list[int]:
        """An update goes after the last reader of the old value, or TensorFlow would copy the variable."""
        nodes = self.profile.nodes
        place = {nodes[task]: float(at) for at, task in enumerate(order)}
        for at, task in enumerate(order):
            for writer in self.writers.last_writers(node) if (node := nodes[task]) else ():
                if writer is not node and writer in place:
                    place[writer] = max(place[writer], at + 0.5)
        return [task for _, task in sorted((place[nodes[t]] if nodes[t] else at, t) for at, t in enumerate(order))]

    def _on_demand(self) -> list[int]:
        """What shrinks its inputs or ends a path runs as soon as its depth allows, and the rest when that needs it.

        So each weight's gradient is finished as the backward pass comes by, and nothing large is made ahead of time.
        """
        tasks, depths = self.profile.tasks, list[int]()
        for task, own in enumerate(tasks.sources):
            depths.append((task in self._jobs) + max((depths[source] for source in own), default=0))
        needed = {source for own in tasks.sources for source in own}

        def is_goal(task: int) -> bool:
            read, made = (max((tasks.sizes[b] for b in own[task]), default=0) for own in (tasks.reads, tasks.makes))
            return task not in needed or (task in self._jobs and made < read and task not in tasks.prompt)

        done: dict[int, None] = {}
        stack = [(task, False) for task in sorted(filter(is_goal, range(len(depths))), key=depths.__getitem__)][::-1]
        while stack:
            task, is_ready = stack.pop()
            if is_ready:
                done[task] = None
            elif task not in done:
                stack.append((task, True))
                stack += [(source, False) for source in sorted(tasks.sources[task], key=depths.__getitem__)]
        return tasks.with_early_frees(list(done))


def _split_by_size(sizes: Sequence[int], allowance: int) -> tuple[int, set[int]]:
    """The bytes of the small buffers, and the large buffers. Those of one size are on one side."""
    total = largest = 0
    for size, alike in itertools.groupby(sorted(sizes)):
        if total + (together := sum(alike)) > allowance:
            break
        total, largest = total + together, size
    return total, {buffer for buffer, size in enumerate(sizes) if size > largest}


def _is_plain(node: Node) -> bool:
    """A second Switch or Merge of a conditional takes the same way as the first."""
    is_branching = node.op in ("Switch", "Merge") and not node.controls
    return (node.pure or is_branching) and not node.fed and not node.callees()


def _is_replaceable(node: Node) -> bool:
    return not node.preserved and not node.control_users
