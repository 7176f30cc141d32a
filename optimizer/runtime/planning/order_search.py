"""The search for an order of tasks that keeps few bytes alive. Tasks and buffers are plain numbers here."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from attrs import field, frozen

BEAM_WORK = 8_000  # the beam's width times the number of tasks that allocate
BEAM_MOVES = 40_000  # a wide graph has many moves from each state; the beam narrows to stay within these
MAX_BEAM_TASKS = 80


@frozen
class Tasks:
    """Numbered tasks and buffers. A buffer lives from the task that makes it to the last that reads it."""

    sources: list[list[int]]  # for each task, the tasks that go before it
    makes: list[list[int]]  # for each task, its new buffers
    reads: list[list[int]]  # each buffer once
    reuses: list[list[int]]  # the buffers that can serve as its first new one, if it is their last reader
    sizes: list[int]  # for each buffer
    kept: set[int]  # the buffers that outlive the tasks
    opaque: list[int]  # the tasks that need an unknown amount besides, as calls and loops do
    scratch: Mapping[int, int] = field(factory=dict[int, int])  # the bytes that a task takes only while it runs
    prompt: Collection[int] = ()  # the tasks that read only shapes, and so should not keep a buffer waiting

    def levels(self, order: Sequence[int]) -> list[int]:
        """For each task, the bytes that are alive while it runs."""
        sizes, unread = self.sizes, _reader_counts(self)
        live, levels = 0, [0] * len(order)
        for task in order:
            made = self.makes[task]
            live += sum([sizes[buffer] for buffer in made])
            reused = any(unread[buffer] == 1 for buffer in self.reuses[task])
            levels[task] = (live - sizes[made[0]] if reused else live) + self.scratch.get(task, 0)
            for buffer in self.reads[task]:
                unread[buffer] -= 1
            live -= sum([sizes[buffer] for buffer in (*made, *self.reads[task]) if not unread[buffer]])
        return levels

    def peak(self, order: Sequence[int]) -> int:
        return max(self.levels(order), default=0)

    def by_priority(self, priorities: Sequence[int] | None = None) -> list[int]:
        """The order that always takes the ready task with the lowest priority."""
        return by_priority(self.sources, priorities)

    def with_early_frees(self, order: Sequence[int]) -> list[int]:
        """The given order, except that a ready task runs at once if it frees as much as it takes."""
        return _with_early_frees(self, order)

    def renumbered(self, order: Sequence[int]) -> Tasks:
        """The same tasks, numbered in that order. Buffers keep their numbers."""
        number = {task: at for at, task in enumerate(order)}
        return Tasks(
            [[number[source] for source in self.sources[task]] for task in order],
            [self.makes[task] for task in order],
            [self.reads[task] for task in order],
            [self.reuses[task] for task in order],
            self.sizes,
            self.kept,
            [number[task] for task in self.opaque],
            {number[task]: size for task, size in self.scratch.items()},
            {number[task] for task in self.prompt},
        )


def by_priority(sources: Sequence[Sequence[int]], priorities: Sequence[int] | None = None) -> list[int]:
    """Order the tasks by always taking the ready one with the lowest priority, by default its number.

    Tasks on a cycle are left out.
    """
    priorities = range(len(sources)) if priorities is None else priorities
    followers, waiting = _followers(sources), [len(own) for own in sources]
    ready = sorted((priorities[task], task) for task, count in enumerate(waiting) if not count)
    order: list[int] = []
    while ready:
        _, task = heapq.heappop(ready)
        order.append(task)
        for follower in followers[task]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (priorities[follower], follower))
    return order


def first_come(sources: Sequence[Sequence[int]]) -> list[int]:
    """The tasks in the order in which they become ready. Tasks on a cycle are left out."""
    followers, waiting = _followers(sources), [len(own) for own in sources]
    ready = deque(task for task, count in enumerate(waiting) if not count)
    order: list[int] = []
    while ready:
        order.append(ready.popleft())
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                ready.append(follower)
    return order


def lean_order(tasks: Tasks, file_order: list[int]) -> list[int]:
    """The best of several heuristics, and of a beam search if the tasks are few. The file's order wins a tie."""
    as_filed = tasks.levels(file_order)
    best, lowest, bound = file_order, max(as_filed, default=0), _lower_bound(tasks)
    for search in (_with_early_frees, _depth_first, _beam):
        if lowest > bound and (order := search(tasks, best)):
            levels = tasks.levels(order)
            if max(levels) < lowest and all(levels[task] <= as_filed[task] for task in tasks.opaque):
                best, lowest = order, max(levels)
    return best


def _followers(sources: Sequence[Collection[int]]) -> list[list[int]]:
    followers: list[list[int]] = [[] for _ in sources]
    for task, own in enumerate(sources):
        for source in own:
            followers[source].append(task)
    return followers


def _readers(tasks: Tasks) -> list[list[int]]:
    readers: list[list[int]] = [[] for _ in tasks.sizes]
    for task, buffers in enumerate(tasks.reads):
        for buffer in buffers:
            readers[buffer].append(task)
    return readers


def _reader_counts(tasks: Tasks) -> list[int]:
    """The number of readers of each buffer. A kept buffer gets one extra, so that it is never freed."""
    return [len(own) + (buffer in tasks.kept) for buffer, own in enumerate(_readers(tasks))]


def _lower_bound(tasks: Tasks) -> int:
    """A lower bound on the peak of any order: the most that one task needs by itself."""
    rows = zip(tasks.makes, tasks.reads, tasks.reuses, strict=True)
    held = ((*(made[1:] if reuses else made), *read) for made, read, reuses in rows)
    return max((sum([tasks.sizes[buffer] for buffer in buffers]) for buffers in held), default=0)


def _depth_first(tasks: Tasks, valid: list[int]) -> list[int]:
    """Finish one operand before starting the next, first the one that needs most beyond what it leaves behind."""
    left = [sum([tasks.sizes[buffer] for buffer in made]) for made in tasks.makes]
    need = [0] * len(valid)
    operands: list[list[int]] = [[] for _ in valid]
    for task in valid:
        operands[task] = sorted(dict.fromkeys(tasks.sources[task]), key=lambda source: left[source] - need[source])
        held = 0
        for source in operands[task]:
            need[task] = max(need[task], held + need[source])
            held += left[source]
        need[task] = max(need[task], held + left[task])
        if not tasks.makes[task]:  # it hands on what it reads
            left[task] = sum([tasks.sizes[buffer] for buffer in tasks.reads[task]])
    needed = {source for own in tasks.sources for source in own}
    ends = sorted((task for task in valid if task not in needed), key=lambda task: left[task] - need[task])
    done: dict[int, None] = {}
    stack = [(task, False) for task in reversed(ends)]
    while stack:
        task, ready = stack.pop()
        if ready:
            done[task] = None
        elif task not in done:
            stack.append((task, True))
            stack += [(source, False) for source in reversed(operands[task])]
    return _with_early_frees(tasks, list(done))


def _with_early_frees(tasks: Tasks, guide: Sequence[int]) -> list[int]:
    """Follow `guide`, but run at once any ready task that frees as much as it takes."""
    sizes, readers, unread = tasks.sizes, _readers(tasks), _reader_counts(tasks)
    followers, waiting = _followers(tasks.sources), [len(own) for own in tasks.sources]
    growth = [
        sum([sizes[buffer] for buffer in made if unread[buffer]]) - sum([sizes[b] for b in read if unread[b] == 1])
        for made, read in zip(tasks.makes, tasks.reads, strict=True)
    ]
    done: dict[int, None] = {}
    for first in guide:
        pending = [first]
        while pending:
            task = pending.pop()
            if task in done:
                continue
            done[task] = None
            affected = list(followers[task])
            for follower in affected:
                waiting[follower] -= 1
            for buffer in tasks.reads[task]:
                unread[buffer] -= 1
                if unread[buffer] == 1 and buffer not in tasks.kept:
                    last = next(reader for reader in readers[buffer] if reader not in done)
                    growth[last] -= sizes[buffer]
                    affected.append(last)
            ready = [other for other in reversed(affected) if not waiting[other]]
            pending += [other for other in ready if growth[other] <= 0]
            pending += [other for other in ready if other in tasks.prompt]
    return list(done)


class _Partial(NamedTuple):
    """An order so far. Sets of tasks are the bits of an integer."""

    peak: int
    live: int
    done: int
    ready: tuple[int, ...]
    order: tuple[int, ...]


def _beam(tasks: Tasks, valid: list[int]) -> list[int] | None:
    """Extend the most promising partial orders by one task at a time. On a dozen tasks or so it misses nothing."""
    rounds = sum(map(bool, tasks.makes))
    if rounds > MAX_BEAM_TASKS or len(valid) > 8 * MAX_BEAM_TASKS:
        return None
    sizes, followers = tasks.sizes, _followers([set(own) for own in tasks.sources])
    needs = [sum(1 << source for source in set(own)) for own in tasks.sources]
    never = 1 << len(valid)
    readers = [sum(1 << task for task in own) + never * (b in tasks.kept) for b, own in enumerate(_readers(tasks))]

    def extended(state: _Partial, pending: list[int]) -> _Partial:
        """The order extended by these tasks, and then by all that allocate nothing, which can only help."""
        most, live, done, _, order = state
        ready = [task for task in state.ready if task not in pending]
        while pending:
            task = pending.pop()
            made, done, order = tasks.makes[task], done | 1 << task, (*order, task)
            live += sum([sizes[buffer] for buffer in made])
            reused = any(not readers[buffer] & ~done for buffer in tasks.reuses[task])
            most = max(most, (live - sizes[made[0]] if reused else live) + tasks.scratch.get(task, 0))
            live -= sum([sizes[buffer] for buffer in (*made, *tasks.reads[task]) if not readers[buffer] & ~done])
            for follower in followers[task]:
                if not needs[follower] & ~done:
                    (ready if tasks.makes[follower] else pending).append(follower)
        return _Partial(most, live, done, tuple(ready), order)

    first = [task for task in valid if not needs[task]]
    states = [extended(_Partial(0, 0, 0, tuple(first), ()), [task for task in first if not tasks.makes[task]])]
    to_beat = tasks.peak(valid)
    for _ in range(rounds):
        best: dict[int, _Partial] = {}
        moves = 0
        for state in states:
            for task in state.ready:
                after = extended(state, [task])
                if after.peak < (best[after.done].peak if after.done in best else to_beat):
                    best[after.done] = after
            moves += len(state.ready)
            if moves > BEAM_MOVES // rounds:
                break
        states = heapq.nsmallest(BEAM_WORK // rounds, best.values(), key=lambda state: state.peak + state.live)
    return list(states[0].order) if states else None
