"""Puts the nodes that touch large tensors in one order, and computes tensors again where holding them does not fit."""

from __future__ import annotations

import functools
import itertools
import math

from ... import Node, Value
from ...analysis import DO_NOT_REMOVE, MemoryProfile
from . import eviction
from .chain import chain
from .eviction import Effort, Policy, Problem, Run, Schedule
from .jobs import Jobs

POLICIES = (Policy(1.0, 1.0), Policy(0.5, 1.0), Policy(1.0, 0.3))
EFFORT = 2_000_000  # for one limit: a few seconds
PRECISION = 100  # the lowest peak is looked for to one part in so many
_REGROUPED = (("Mul", "Div"), ("Add", "AddV2", "AddN", "Sub"))
Copies = dict[Node, list[Node]]


def recompute(profile: MemoryProfile, limit: int, *, most_flops_per_byte: float | None = None) -> Copies:
    """Bring the peak under `limit`, or as near as can be, by order alone if that is enough."""
    jobs = Jobs(profile, most_flops_per_byte=most_flops_per_byte)
    room = limit - profile.held_bytes - jobs.small_bytes
    orders = jobs.orders()
    problems = tuple(map(jobs.problem, orders))
    at, found = _cheapest(problems, room)
    return _Writer(jobs, [profile.nodes[task] for task in orders[at]]).write(found.runs)


@functools.lru_cache(maxsize=4)  # the search asks again when it carries out its best trial
def _cheapest(problems: tuple[Problem, ...], room: int) -> tuple[int, Schedule]:
    found = [(at, eviction.plain(problem)) for at, problem in enumerate(problems)]
    if all(schedule.peak > room for _, schedule in found):
        effort = Effort(EFFORT)
        for policy, (at, problem) in itertools.product(POLICIES, enumerate(problems)):
            if room >= eviction.floor(problem) and (schedule := eviction.schedule(problem, room, policy, effort)):
                found.append((at, eviction.spared(problem, schedule, room)))
    if all(schedule.peak > room for _, schedule in found):
        at, lowest = _lowest(problems)
        return at, eviction.spared(problems[at], lowest, max(room, lowest.peak))
    return min((pair for pair in found if pair[1].peak <= room), key=lambda pair: (pair[1].cost, pair[1].peak))


@functools.lru_cache(maxsize=4)
def _lowest(problems: tuple[Problem, ...]) -> tuple[int, Schedule]:
    """By bisection. A further order or policy is followed up only if it beats the best so far."""
    best, effort = min(enumerate(map(eviction.plain, problems)), key=lambda pair: pair[1].peak), Effort(2 * EFFORT)
    for policy, (at, problem) in itertools.product(POLICIES, enumerate(problems)):
        failed = max(eviction.floor(problem) - 1, 1)
        bisects = best[1].cost == 0
        while effort.left > 0 and (beaten := best[1].peak - best[1].peak // PRECISION - 1) > failed:
            room = min(math.isqrt(failed * best[1].peak) + 1, beaten) if bisects else beaten
            share = Effort(allowed := effort.left // 2 + 1)
            schedule = eviction.schedule(problem, room, policy, share)
            effort.left -= allowed - share.left
            if schedule and schedule.peak <= room:
                best, bisects = (at, schedule), True
            else:
                failed = room
    return best


def _element_counts(node: Node) -> list[Node]:
    """TensorFlow's optimizer turns Prod(Shape(x)) into Size(x), which holds x until it has run."""
    readers = node.outputs[0].readers if node.op == "Shape" else ()
    return [reader for reader in readers if reader.op == "Prod" and reader.sources()[1].op == "Const"]


def _may_be_regrouped(node: Node) -> bool:
    """TensorFlow's optimizer regroups nested sums and products, unless they are marked, and so changes their order."""
    family = next((ops for ops in _REGROUPED if node.op in ops), None)
    readers = list(node.outputs[0].readers if family else ())
    return family is not None and len(readers) == 1 and all(reader.op in family for reader in readers)


class _Writer:
    """Writes a schedule into the graph."""

    def __init__(self, jobs: Jobs, nodes: list[Node | None]) -> None:
        self._jobs, self._nodes = jobs, nodes
        self._profile, self._graph = jobs.profile, jobs.profile.graph
        self._inputs = {node: node.inputs for node in (*filter(None, nodes), *jobs.views)}  # as they were
        self._made: dict[tuple[Node, Run], Node] = {}
        self._copies: Copies = {}
        self._waiting: dict[Node, list[Node]] = {}  # the writers that wait for the copies of each node

    def write(self, runs: list[Run]) -> Copies:
        graph, writers = self._graph, self._jobs.writers
        readers: dict[Run, list[tuple[Node, int]]] = {}
        for run in runs:
            node = self._nodes[run.job]
            for position, value in enumerate(node.inputs if node and not run.is_repeat else ()):
                if node and (source := self._source(run, value)):
                    readers.setdefault(source, []).append((node, position))
        repeated = [node for run in runs if run.is_repeat and (node := self._nodes[run.job])]
        self._waiting = {node: writers.to_put_off(node) for node in (*repeated, *self._jobs.views)}
        order: dict[Node, None] = {}
        for run in runs:
            node = self._nodes[run.job]
            if node and run.is_repeat:
                copy = self._repeat(node, run, readers.get(run, []))
                order[copy] = None
                for writer in self._waiting[node]:
                    if order.pop(writer, run) is None:
                        order[writer] = None
            elif node:
                order.update(dict.fromkeys([node, *_element_counts(node)]))
        with graph.rewrite("order") as step:
            step.reason = "so that few large tensors are alive at once"
            graph.remove_unused(self._copies)
            alive = [node for node in order if node.alive]
            chain(graph, alive, self._jobs.run)
            for node in filter(_may_be_regrouped, alive):
                graph.update(node, attrs={DO_NOT_REMOVE: True})
        return self._copies

    def _source(self, run: Run, value: Value) -> Run | None:
        """The repeat that makes this input of a run, if the first run does not."""
        buffer = self._profile.buffer(value)
        source = None if buffer is None else run.sources.get(buffer)
        return source if source and source.is_repeat else None

    def _repeat(self, node: Node, run: Run, readers: list[tuple[Node, int]]) -> Node:
        with self._graph.rewrite("recompute", node) as step:
            inputs = [self._value(value, self._source(run, value)) for value in self._inputs[node]]
            copy = self._copy(node, run, inputs)
            for reader, position in readers:
                self._graph.set_input(reader, position, self._value(reader.inputs[position], run))
            size = sum(map(self._profile.bytes, node.outputs))
            later = f"{readers[0][0].name!r} needs it" if readers else "it is needed"
            step.reason = f"so that the {size:,} bytes of {node.name!r} are not held until {later}"
        return copy

    def _value(self, value: Value, run: Run | None) -> Value:
        """The same tensor from a repeat, through copies of the views that led to it."""
        if run is None:
            return value
        buffer, path = self._profile.buffer(value), [value]
        while (path[-1].node, run) not in self._made:
            path.append(next(v for v in self._inputs[path[-1].node] if self._profile.buffer(v) == buffer))
        found = self._made[path[-1].node, run].outputs[path[-1].index]
        for view, shared in zip(path[-2::-1], path[::-1], strict=False):
            inputs = [found if v is shared else v for v in self._inputs[view.node]]
            found = self._copy(view.node, run, inputs).outputs[view.index]
        return found

    def _copy(self, node: Node, run: Run, inputs: list[Value]) -> Node:
        copy = self._made[node, run] = self._graph.copy(node, inputs, name=f"{node.name}/recomputed")
        self._copies.setdefault(node, []).append(copy)
        for writer in self._waiting[node]:
            self._graph.add_control(writer, copy)
        return copy
