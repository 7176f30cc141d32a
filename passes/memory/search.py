"""The search for the cheapest mix of methods that brings a run under a budget.

To add a method, write a `Method` and list the mixes that use it in `MIXES`. Each mix is tried on the graph itself,
measured with the estimate and undone; the best is then carried out again, so that its steps stay apart for `explain`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ... import Context, Error, Graph, MemoryBudget, Module, Node
from ...analysis import MemoryProfile, memory_profile
from .jobs import FLOPS_PER_BYTE, FLOPS_PER_NODE
from .recompute import recompute
from .split import split
from .threads import unordered_peak
from .typical import TypicalRun

MARGIN = 0.02  # of a rewritten graph's peak, left for what TensorFlow's own optimizer and threads change
MAX_CORRECTIONS = 2  # of the limit that a mix aims for, when the estimate finds more than its methods did
BISECTIONS = 3
EFFORT = 16_000  # once the trials' graphs have so many nodes together, the search corrects and bisects no more
LARGE = 2_000  # nodes
DOUBTFUL = 0.3  # a budget under this share of the peak
WORTH_RELAXING = 1.25  # a budget so many times the lowest peak
MAX_GRAPHS = 8  # that one method is applied to: the main graph, and the functions that hold the most
CHEAP_FLOPS_PER_BYTE = 8  # element-wise ops, normalizations and pools stay under this; products do not
CHEAP_TIME = 0.1  # the share that recomputing without a budget may add to a run's time
CHEAP_AIMS = (0.4, 0.6, 0.8)  # shares of the peak


class Method(NamedTuple):
    """`apply(profile, limit)` edits `profile.graph`, which may be a function's body, to get `peak_bytes` to `limit`.

    Where it cannot, and so with a limit of 0, it gets as near as it can. It does the same each time that it is given
    the same graph. It returns, for each node that it copied, the copies; the report lists these under `key`.
    """

    key: str
    apply: Callable[[MemoryProfile, int], Mapping[Node, Sequence[Node]]]


RECOMPUTE = Method("recomputed", recompute)  # it orders too, and does no more if that is enough
SPLIT = Method("split", split)
MIXES: list[tuple[Method, ...]] = [(RECOMPUTE,), (SPLIT, RECOMPUTE)]  # the methods of each are applied in turn
Measure = Callable[[], MemoryProfile]
Entries = dict[str, list[dict[str, Any]]]  # for the report


class _Trial(NamedTuple):
    mix: tuple[Method, ...]
    aim: int
    peak: int
    weights: int
    cost: float
    size: int
    entries: Entries | None = None  # if it was not undone

    @property
    def needed(self) -> int:
        return self.weights + math.ceil(self.peak * (1 + MARGIN))


def fit(module: Module, budget: MemoryBudget, context: Context) -> None:
    """If nothing fits, the graph is left as small as it gets, and the report's `needed_bytes` tells how small."""
    graph = module.graph
    inputs = {graph.value(name): found for name, found in budget.inputs.items() if name.rpartition(":")[0] in graph}

    def measure() -> MemoryProfile:
        return memory_profile(graph, inputs, map(graph.value, budget.fetches), map(graph.__getitem__, budget.targets))

    start = measure()
    needed = start.persistent_bytes + max(map(unordered_peak, (start, *start.callees)))
    report: dict[str, Any] = {"needed_bytes": needed} | {method.key: [] for mix in MIXES for method in mix}
    if needed > budget.bytes and (best := _Search(start, measure, budget.bytes, needed).best()).needed < needed:
        entries = best.entries or _carry_out(best.mix, best.aim, start, measure)[1]
        report |= entries | {"needed_bytes": best.needed}
    context.report["budget"] = report


class _Search:
    """The trials that aim for 0 do not depend on the budget, so a budget that a refusal names is sure to be met."""

    def __init__(self, start: MemoryProfile, measure: Measure, budget: int, unchanged: int) -> None:
        """`unchanged` is the budget that the graph needs as it is."""
        self._start, self._measure, self._budget, self._unchanged = start, measure, budget, unchanged
        self._room = int((budget - start.persistent_bytes) / (1 + MARGIN))
        self._trials: list[_Trial] = []

    def best(self) -> _Trial:
        # On a large graph a trial that misses takes long, so a budget that may well be out of reach is tested first.
        is_doubtful = _size(self._start) > LARGE and self._room < DOUBTFUL * self._start.peak_bytes
        for mix in () if is_doubtful else MIXES:
            self._aim_for_budget(mix)
        if not self._fitting():
            for mix in MIXES:
                self._lowest(mix)
            for lowest in self._fitting():
                if not is_doubtful:
                    self._relax(lowest)
                elif self._room > WORTH_RELAXING * lowest.peak:
                    self._aim_for_budget(lowest.mix)
        found = self._fitting() or [trial for trial in self._trials if not trial.aim]
        return min(found, key=lambda trial: (max(trial.needed, self._budget), trial.cost))

    def _aim_for_budget(self, mix: tuple[Method, ...]) -> None:
        aim = self._room
        for _ in range(1 + MAX_CORRECTIONS if aim > self._start.held_bytes else 0):
            excess = self._try(mix, aim).needed - self._budget
            if not 0 < excess <= aim // 4 or self._is_spent():
                break
            aim -= excess + aim // 200

    def _lowest(self, mix: tuple[Method, ...]) -> None:
        """A refusal needs only the smallest graph and not its steps, so the last trial stays if it is that graph."""
        lowest = min([self._unchanged, *(trial.needed for trial in self._trials if not trial.aim)])
        keep = range(self._budget + 1, lowest) if mix is MIXES[-1] else range(0)
        self._trials.append(_try(mix, 0, self._start, self._measure, keep))

    def _relax(self, fitting: _Trial) -> None:
        """Where a graph does not follow its plan closely, the highest aim that still fits is found by bisection."""
        low, high = self._start.held_bytes, self._budget - self._start.persistent_bytes
        for _ in range(BISECTIONS):
            if self._is_spent():
                break
            trial = self._try(fitting.mix, (low + high) // 2)
            low, high = (trial.aim, high) if trial.needed <= self._budget else (low, trial.aim)

    def _try(self, mix: tuple[Method, ...], aim: int) -> _Trial:
        self._trials.append(_try(mix, aim, self._start, self._measure))
        return self._trials[-1]

    def _fitting(self) -> list[_Trial]:
        return [trial for trial in self._trials if trial.needed <= self._budget]

    def _is_spent(self) -> bool:
        return sum(trial.size for trial in self._trials) > EFFORT


def recompute_cheaply(module: Module, context: Context) -> None:
    """Without a budget, the aim is the lowest peak that little time buys, at a typical size."""
    mix = (Method("recomputed", functools.partial(recompute, most_flops_per_byte=CHEAP_FLOPS_PER_BYTE)),)
    measure = TypicalRun(module.graph).profile
    try:
        start = measure()
    except Error as error:
        context.note(f"The recompute pass changed nothing, since the graph cannot be planned. {error}")
        return
    for share in CHEAP_AIMS:
        trial = _try(mix, int(share * start.peak_bytes), start, measure)
        if _cost(start) < trial.cost <= (1 + CHEAP_TIME) * _cost(start) and trial.peak < 0.95 * start.peak_bytes:
            _carry_out(mix, trial.aim, start, measure)
            return


def _try(mix: tuple[Method, ...], aim: int, start: MemoryProfile, measure: Measure, keep: range = range(0)) -> _Trial:
    """The trial is undone, unless the budget that it needs is in `keep`."""
    with start.graph.rewrite("trial") as step:
        found, entries = _carry_out(mix, aim, start, measure)
        trial = _Trial(mix, aim, found.peak_bytes, found.persistent_bytes, _cost(found), _size(found))
        if trial.needed in keep:
            return trial._replace(entries=entries)
        step.undo()
    return trial


def _carry_out(
    mix: tuple[Method, ...], aim: int, whole: MemoryProfile, measure: Measure
) -> tuple[MemoryProfile, Entries]:
    """Returns the profile of the result, and the entries for the report."""
    report: Entries = {}
    for method in mix:
        done: set[Graph] = set()
        while len(done) < MAX_GRAPHS and (profile := _next_graph(whole, aim, done)):
            done.add(profile.graph)
            report.setdefault(method.key, []).extend(
                {"name": node.name, "function": node.graph.name, "copies": [copy.name for copy in copies]}
                for node, copies in method.apply(profile, aim).items()
            )
            whole = measure()
    return whole, report


def _next_graph(whole: MemoryProfile, aim: int, done: set[Graph]) -> MemoryProfile | None:
    """Of the graphs that may pass the aim, the one whose own tensors take the most.

    The first counts even if an earlier method has brought it under the aim: only an order makes that hold on threads.
    """
    found = [profile for profile in (whole, *whole.callees) if profile.graph not in done]
    own = {profile: _own_bytes(profile) for profile in found if not done or unordered_peak(profile) > aim}
    largest = max(own, key=own.__getitem__, default=None)
    return largest if largest and own[largest] > MARGIN * whole.peak_bytes else None


def _own_bytes(profile: MemoryProfile) -> int:
    tasks = profile.tasks
    levels = tasks.levels(range(len(tasks.sources)))
    return max((level - tasks.scratch.get(task, 0) for task, level in enumerate(levels)), default=0)


def _size(profile: MemoryProfile) -> int:
    return sum(len(own.needed) for own in (profile, *profile.callees))


def _cost(profile: MemoryProfile) -> float:
    """The time of a run, in FLOPs. Each byte that is made is written once and read about once."""
    return profile.total_flops + 2 * FLOPS_PER_BYTE * profile.allocated_bytes + FLOPS_PER_NODE * profile.executions
