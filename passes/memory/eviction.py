"""Chooses which buffers to drop and compute again, so that an order of jobs stays under a limit. All are numbers here.

It plays the order through. When room runs out, it drops the buffer that is cheapest to compute again for its size and
for the time until it is needed, after Kirisame et al.'s Dynamic Tensor Rematerialization. Then it takes back each
repetition for which there turns out to be room.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np
from attrs import Factory, define, frozen

MAX_REPEATS = 6  # a schedule may have so many runs for each job, on average
SPARING_ROUNDS = 3
STEPS_PER_RUN = 12  # a step of effort is a look at one job or buffer


@frozen
class Job:
    reads: tuple[int, ...]
    makes: tuple[int, ...]
    reuses: tuple[int, ...]  # the buffers that can serve as its first new one, if nothing needs them afterwards
    scratch: int
    cost: float
    repeatable: bool


@frozen
class Problem:
    jobs: tuple[Job, ...]  # in a valid order
    sizes: tuple[int, ...]
    pinned: frozenset[int]  # the buffers that cannot be computed again
    kept: frozenset[int]  # those that outlive the jobs


class Policy(NamedTuple):
    patience: float  # the power of the time until a buffer's next use
    foresight: float  # the weight of the dropped buffers that would be computed from it


@define(eq=False)
class Run:
    """One execution of a job."""

    job: int
    is_repeat: bool
    sources: dict[int, Run] = Factory(lambda: {})  # for each buffer that it reads, the run that made it


class Schedule(NamedTuple):
    runs: list[Run]
    peak: int
    cost: float  # of the repeats


@define
class Effort:
    """The steps that a search may still take. Unlike a clock, it gives the same result on every machine."""

    left: int


def schedule(problem: Problem, limit: int, policy: Policy, effort: Effort) -> Schedule | None:
    """A schedule within the limit. None if this policy finds none with that much effort."""
    runs = _Player(problem, limit, policy, effort).play()
    return None if runs is None else _measured(problem, runs)


def plain(problem: Problem) -> Schedule:
    """Each job once."""
    runs, makers = list[Run](), dict[int, Run]()
    for number, job in enumerate(problem.jobs):
        runs.append(Run(number, False, {buffer: makers[buffer] for buffer in job.reads}))
        makers.update(dict.fromkeys(job.makes, runs[-1]))
    return _measured(problem, runs)


def floor(problem: Problem) -> int:
    """No schedule takes less than its hungriest job does alone."""
    held = ((job, (*job.reads, *job.makes[bool(job.reuses) :])) for job in problem.jobs)
    return max((job.scratch + sum(problem.sizes[buffer] for buffer in buffers) for job, buffers in held), default=0)


def spared(problem: Problem, found: Schedule, limit: int) -> Schedule:
    """The schedule less the repeats whose earlier result can be kept within the limit. The best bargains go first."""
    copies = {run: Run(run.job, run.is_repeat) for run in found.runs}
    for run, copy in copies.items():
        copy.sources = {buffer: copies[source] for buffer, source in run.sources.items()}
    runs = list(copies.values())
    for _ in range(SPARING_ROUNDS):
        stand_ins = _keepable(problem, runs, limit)
        if not stand_ins:
            break
        for run in runs:
            for buffer, source in run.sources.items():
                while (source, buffer) in stand_ins:
                    source = run.sources[buffer] = stand_ins[source, buffer]
        runs = _needed(runs)
    return _measured(problem, runs)


def _keepable(problem: Problem, runs: list[Run], limit: int) -> dict[tuple[Run, int], Run]:
    levels, ends = _levels(problem, runs)
    readers: dict[Run, set[Run]] = {}
    for run in runs:
        for source in run.sources.values():
            readers.setdefault(source, set()).add(run)
    saving: dict[Run, float] = {}
    latest: dict[int, Run] = {}
    options: list[tuple[float, int, int, int, Run, Run]] = []
    for at, run in enumerate(runs):
        job = problem.jobs[run.job]
        own = (source for source in dict.fromkeys(run.sources.values()) if source.is_repeat)
        saving[run] = job.cost + sum(saving[source] / len(readers[source]) for source in own)
        for buffer in job.makes if run.is_repeat else ():
            start = ends[latest[run.job], buffer]
            if ends[run, buffer] > at:
                price = problem.sizes[buffer] * max(at - start, 1) ** 0.5
                options.append((-saving[run] / price, at, start, buffer, run, latest[run.job]))
        latest[run.job] = run
    found: dict[tuple[Run, int], Run] = {}
    for _, at, start, buffer, run, earlier in sorted(options, key=lambda option: option[:4]):
        if levels[start:at].max(initial=0) + problem.sizes[buffer] <= limit:
            levels[start:at] += problem.sizes[buffer]
            found[run, buffer] = earlier
    return found


def _needed(runs: list[Run]) -> list[Run]:
    read: set[Run] = set()
    for run in reversed(runs):
        if run in read or not run.is_repeat:
            read.update(run.sources.values(), [run])
    return [run for run in runs if run in read]


def _levels(
    problem: Problem, runs: list[Run]
) -> tuple[np.ndarray[tuple[int], np.dtype[np.float64]], dict[tuple[Run, int], int]]:
    """The bytes alive during each run, and for each buffer that a run makes, the last run to read it."""
    sizes, changes, ends = problem.sizes, [0] * (len(runs) + 1), dict[tuple[Run, int], int]()
    for at, run in enumerate(runs):
        for buffer in problem.jobs[run.job].makes:
            changes[at] += sizes[buffer]
            ends[run, buffer] = len(runs) if buffer in problem.kept and not run.is_repeat else at
        for buffer, source in run.sources.items():
            ends[source, buffer] = max(ends[source, buffer], at)
    for (_, buffer), end in ends.items():
        changes[min(end + 1, len(runs))] -= sizes[buffer]
    levels = np.cumsum(np.array(changes[:-1], np.float64))
    for at, run in enumerate(runs):
        job = problem.jobs[run.job]
        in_place = any(ends[run.sources[buffer], buffer] == at for buffer in job.reuses)
        levels[at] += job.scratch - (sizes[job.makes[0]] if in_place else 0)
    return levels, ends


def _measured(problem: Problem, runs: list[Run]) -> Schedule:
    runs = _needed(runs)
    cost = sum(problem.jobs[run.job].cost for run in runs if run.is_repeat)
    return Schedule(runs, int(_levels(problem, runs)[0].max(initial=0)), cost)


class _Player:
    """A buffer is wanted while a job that is pending reads it. A job is pending until its first run, and again while
    a buffer that it makes is wanted and gone."""

    def __init__(self, problem: Problem, limit: int, policy: Policy, effort: Effort) -> None:
        self._problem, self._limit, self._policy, self._effort = problem, limit, policy, effort
        self._jobs, self._sizes = problem.jobs, problem.sizes
        self._maker = {buffer: number for number, job in enumerate(problem.jobs) for buffer in job.makes}
        self._uses: dict[int, list[int]] = {buffer: [] for buffer in self._maker}  # the first runs to come, last first
        for number in reversed(range(len(problem.jobs))):
            for buffer in problem.jobs[number].reads:
                self._uses[buffer].append(number)
        self._repeats: dict[int, dict[int, None]] = {buffer: {} for buffer in self._maker}  # its pending readers
        self._due: dict[int, int] = {}  # for each pending repeat, the job that will first need it
        self._resident: dict[int, Run] = {}
        self._locks = dict.fromkeys(self._maker, 0)
        self._prices: dict[int, float] = {}  # of the last look at each; dropping others can only raise them
        self._level = self._now = 0
        self._runs: list[Run] = []

    def play(self) -> list[Run] | None:
        most = MAX_REPEATS * len(self._jobs)
        for now in range(len(self._jobs)):
            self._now, stack = now, [(now, list[int]())]
            while stack:
                number, locked = stack[-1]
                reads = self._jobs[number].reads
                for buffer in reads:
                    if buffer in self._resident and buffer not in locked:
                        locked.append(buffer)
                        self._locks[buffer] += 1
                if missing := [buffer for buffer in reads if buffer not in self._resident]:
                    stack.append((max(self._maker[buffer] for buffer in missing), []))
                    continue
                stack.pop()
                self._effort.left -= STEPS_PER_RUN
                if len(self._runs) > most or self._effort.left < 0 or not self._run(number, is_repeat=bool(stack)):
                    return None
        return self._runs

    def _run(self, number: int, *, is_repeat: bool) -> bool:
        job, sizes = self._jobs[number], self._sizes
        self._due.pop(number, None)
        for buffer in job.reads:
            if is_repeat:
                self._repeats[buffer].pop(number, None)
            else:
                self._uses[buffer].pop()
        if is_repeat:
            self._prices.clear()
        needed = job.scratch + sum(sizes[buffer] for buffer in job.makes)
        while self._level + needed - self._reusable_bytes(job) > self._limit:
            if not self._drop_one():
                return False
        run = Run(number, is_repeat, {buffer: self._resident[buffer] for buffer in job.reads})
        self._runs.append(run)
        for buffer in job.makes:
            if buffer not in self._resident:
                self._resident[buffer] = run
                self._level += sizes[buffer]
        for buffer in job.reads:
            self._locks[buffer] -= 1
        for buffer in (*job.reads, *job.makes):
            if not self._is_wanted(buffer):
                self._release(buffer)
        return True

    def _reusable_bytes(self, job: Job) -> int:
        return 0 if all(map(self._is_wanted, job.reuses)) else self._sizes[job.makes[0]]

    def _is_wanted(self, buffer: int) -> bool:
        return bool(self._uses[buffer] or self._repeats[buffer]) or buffer in self._problem.kept

    def _release(self, buffer: int) -> None:
        del self._resident[buffer]
        self._level -= self._sizes[buffer]

    def _next_use(self, buffer: int) -> int:
        uses = self._uses[buffer]
        return min([uses[-1] if uses else len(self._jobs), *map(self._due.__getitem__, self._repeats[buffer])])

    def _drop_one(self) -> bool:
        prices, patience = self._prices, self._policy.patience
        free = (buffer for buffer in self._resident if not self._locks[buffer] and self._is_repeatable(buffer))
        gains = {b: self._sizes[b] * max(self._next_use(b) - self._now, 0.5) ** patience for b in free}
        queue = [(prices.get(buffer, 0.0) / gain, buffer, False) for buffer, gain in gains.items()]
        heapq.heapify(queue)
        self._effort.left -= len(self._resident)
        while queue:
            _, buffer, is_fresh = heapq.heappop(queue)
            if is_fresh:
                self._drop(buffer)
                return True
            prices[buffer] = self._price(buffer)
            if prices[buffer] < np.inf:
                heapq.heappush(queue, (prices[buffer] / gains[buffer], buffer, True))
        return False

    def _is_repeatable(self, buffer: int) -> bool:
        return self._jobs[self._maker[buffer]].repeatable and buffer not in self._problem.pinned

    def _price(self, buffer: int) -> float:
        """The cost of the jobs that would bring it back, and of the pending repeats that would then wait for those."""
        jobs, maker, resident = self._jobs, self._maker, self._resident
        before, pending = {maker[buffer]}, [maker[buffer]]
        for number in pending:
            for read in jobs[number].reads:
                if read not in resident:
                    if not self._is_repeatable(read):
                        return np.inf
                    if maker[read] not in before:
                        before.add(maker[read])
                        pending.append(maker[read])
        later = list(self._repeats[buffer])
        after = set(later)
        for number in later:
            for made in jobs[number].makes:
                for reader in self._repeats[made] if made not in resident else ():
                    if reader not in after:
                        after.add(reader)
                        later.append(reader)
        self._effort.left -= len(pending) + len(later)
        return sum([jobs[n].cost for n in pending]) + self._policy.foresight * sum([jobs[n].cost for n in later])

    def _drop(self, buffer: int) -> None:
        due = self._next_use(buffer)
        self._release(buffer)
        pending = [self._maker[buffer]]
        while pending:
            number = pending.pop()
            if due < self._due.get(number, len(self._jobs) + 1):
                self._due[number] = due
                for read in self._jobs[number].reads:
                    self._repeats[read][number] = None
                    if read not in self._resident:
                        pending.append(self._maker[read])
