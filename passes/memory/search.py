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
from .typical import TypicalRun

MARGIN = 0.02  # of a rewritten graph's peak, left for what TensorFlow's own optimizer and threads change
MAX_CORRECTIONS = 2  # of the limit that a mix aims for, when the estimate finds more than its methods did
BISECTIONS = 3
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


class _Trial(NamedTuple):
    mix: tuple[Method, ...]
    aim: int
    peak: int
    weights: int
    cost: float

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
    needed = start.persistent_bytes + start.peak_bytes
    report: dict[str, Any] = {"needed_bytes": needed} | {method.key: [] for mix in MIXES for method in mix}
    if needed > budget.bytes and (best := _best(start, measure, budget.bytes)).needed < needed:
        report |= _carry_out(best.mix, best.aim, start, measure)[1] | {"needed_bytes": best.needed}
    context.report["budget"] = report


def _best(start: MemoryProfile, measure: Measure, budget: int) -> _Trial:
    """The trials that aim for 0 do not depend on the budget, so a budget that a refusal names is sure to be met."""
    trials: list[_Trial] = []
    for mix in MIXES:
        aim = int((budget - start.persistent_bytes) / (1 + MARGIN))
        for _ in range(1 + MAX_CORRECTIONS if aim > start.held_bytes else 0):
            trials.append(trial := _try(mix, aim, start, measure))
            if not 0 < trial.needed - budget <= aim // 4:
                break
            aim -= trial.needed - budget + aim // 200
    if all(trial.needed > budget for trial in trials):
        trials = [_try(mix, 0, start, measure) for mix in MIXES]
        trials += [_relaxed(trial, start, measure, budget) for trial in trials if trial.needed <= budget]
    return min(trials, key=lambda trial: (max(trial.needed, budget), trial.cost))


def _relaxed(fitting: _Trial, start: MemoryProfile, measure: Measure, budget: int) -> _Trial:
    """Where a graph does not follow its plan closely, the highest aim that still fits is found by bisection."""
    low, high = start.held_bytes, budget - start.persistent_bytes
    for _ in range(BISECTIONS):
        trial = _try(fitting.mix, (low + high) // 2, start, measure)
        if trial.needed <= budget:
            low, fitting = trial.aim, min(fitting, trial, key=lambda found: found.cost)
        else:
            high = trial.aim
    return fitting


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


def _try(mix: tuple[Method, ...], aim: int, start: MemoryProfile, measure: Measure) -> _Trial:
    with start.graph.rewrite("trial") as step:
        found, _ = _carry_out(mix, aim, start, measure)
        step.undo()
    return _Trial(mix, aim, found.peak_bytes, found.persistent_bytes, _cost(found))


def _carry_out(
    mix: tuple[Method, ...], aim: int, whole: MemoryProfile, measure: Measure
) -> tuple[MemoryProfile, dict[str, list[dict[str, Any]]]]:
    """Returns the profile of the result, and the entries for the report."""
    report: dict[str, list[dict[str, Any]]] = {}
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
    """Of the graphs that pass the aim, the one whose own tensors take the most.

    The first counts even if an earlier method has brought it under the aim: only an order makes that hold on threads.
    """
    found = [profile for profile in (whole, *whole.callees) if profile.graph not in done]
    own = {profile: _own_bytes(profile) for profile in found if profile.peak_bytes > aim or not done}
    largest = max(own, key=own.__getitem__, default=None)
    return largest if largest and own[largest] > MARGIN * whole.peak_bytes else None


def _own_bytes(profile: MemoryProfile) -> int:
    tasks = profile.tasks
    levels = tasks.levels(range(len(tasks.sources)))
    return max((level - tasks.scratch.get(task, 0) for task, level in enumerate(levels)), default=0)


def _cost(profile: MemoryProfile) -> float:
    """The time of a run, in FLOPs. Each byte that is made is written once and read about once."""
    return profile.total_flops + 2 * FLOPS_PER_BYTE * profile.allocated_bytes + FLOPS_PER_NODE * profile.executions
