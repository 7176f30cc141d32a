"""Making a failing case as small as it will go."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from attrs import evolve

from ....graph import Error, Graph, Module, Node, Value
from ....graph.ir.graph import split_name
from ....graph.ir.node import PLACEHOLDERS
from ....graph.ir.topological import reachable
from ....graph.ir.verify import verify
from ....graph.tensors.dtypes import Array
from .case import Case, Run
from .trial import Fault, Outcome, Trial

MAX_ATTEMPTS = 1500
Step = Callable[[], Case | None]


def shrink(trial: Trial, case: Case, fault: Fault) -> tuple[Case, Fault]:
    """Take any step that keeps the kind of fault, until none does."""
    errors = _errors(trial.outcomes(case, case.module))
    attempts, progress = 0, True
    while progress:
        progress, place = False, 0
        while place < len(steps := list(_steps(trial, case))) and attempts < MAX_ATTEMPTS:
            attempts += 1
            found = _attempt(trial, steps[place], errors)
            if found and found[1].kind == fault.kind and _size(found[0]) < _size(case):
                (case, fault), progress = found, True
            else:
                place += 1
    return case, fault


def _attempt(trial: Trial, step: Step, errors: set[str]) -> tuple[Case, Fault] | None:
    try:
        case = step()
        if case is None:
            return None
        case = _pruned(case)
        verify(case.module)
        expected = trial.outcomes(case, case.module)
    except Error:
        return None
    # An error of the step's own making is one that an optimizer may drop.
    fault = trial.fault(case, expected) if _errors(expected) <= errors else None
    return (case, fault) if fault else None


def _errors(outcomes: list[Outcome]) -> set[str]:
    return {str(outcome) for outcome in outcomes if isinstance(outcome, Error)}


def _size(case: Case) -> tuple[int, int]:
    nodes = [node for graph in case.module.graphs() for node in graph]
    asked = sum(1 + len(run.fetches) + len(run.targets) + len(run.feeds) for run in case.runs)
    return len(nodes), asked + sum(len(node.inputs) + len(node.controls) for node in nodes)


def _steps(trial: Trial, case: Case) -> Iterator[Step]:
    """The bolder ones first."""
    interface, graph = case.interface, case.module.graph
    first = 1 if case.stateful and not case.runs[0].fetches else 0  # the init ops stay while their variables do
    for name in reversed([name for name in case.facts if _outside_loops(graph, name)]):
        yield partial(_fetching_only, case, name, first)
    for name in (*interface.fetches, *interface.targets, *(interface.feeds or ())):
        yield partial(_without, case, name)
    for index in range(len(case.runs)):
        yield partial(evolve, case, runs=case.runs[:index] + case.runs[index + 1 :])
    for body in case.module.graphs():
        for node in reversed(list(body)):
            is_vital = node.name in case.vital
            if not body.name and node.inputs and (not is_vital or node.op == "ReadVariableOp"):
                for value in node.outputs:
                    yield from (partial(_cut, trial, case, value, fed=fed) for fed in (True, False) if value.readers)
            if is_vital:
                continue
            if node.pure or node.callees() or node.op == "CheckNumerics" or _ends_cond(node):
                for value in node.outputs:
                    for source in node.inputs if value.readers else ():
                        if source.dtype == value.dtype:
                            yield partial(_bypassed, case, value, source)
            if node.op != "Enter":
                yield from (partial(_not_waiting, case, node, source) for source in node.controls)


def _ends_cond(node: Node) -> bool:
    return node.op == "Merge" and all(value.op != "NextIteration" for value in node.inputs)


def _outside_loops(graph: Graph, name: str) -> bool:
    return split_name(name)[0] in graph and not graph.frames.of_outputs(graph.value(name).node)


def _fetching_only(case: Case, name: str, first: int) -> Case:
    steps = [evolve(run, fetches=(name,), targets=()) for run in case.runs[first:]]
    return evolve(case, runs=(*case.runs[:first], *steps))


def _without(case: Case, name: str) -> Case:
    def less(run: Run) -> Run:
        fetches, targets = (tuple(other for other in names if other != name) for names in (run.fetches, run.targets))
        return Run(fetches, targets, {other: array for other, array in run.feeds.items() if other != name})

    return evolve(case, runs=tuple(map(less, case.runs)))


def _copy_in(module: Module, node: Node) -> Node:
    body = module.functions[node.graph.name].body if node.graph.name else module.graph
    return (body or module.graph)[node.name]


def _cut(trial: Trial, case: Case, value: Value, *, fed: bool) -> Case | None:
    """Put a placeholder or a constant in its place, with the value that it had."""
    if not _outside_loops(value.node.graph, value.name) or value.name not in case.facts:
        return None
    probes = tuple(evolve(run, fetches=(value.name,)) if run.fetches else run for run in case.runs)
    outcomes = trial.outcomes(evolve(case, runs=probes), case.module)
    arrays: list[Array] = [outcome[0] for outcome in outcomes if not isinstance(outcome, Error) and outcome]
    if not arrays:
        return None
    module = case.module.copy()
    node, runs = _copy_in(module, value.node), case.runs
    if fed:
        attrs = {"dtype": arrays[-1].dtype, "shape": value.shape}
        new = module.graph.add("Placeholder", name="input", attrs=attrs)
        runs = tuple(evolve(run, feeds={**run.feeds, new.name: arrays[-1]}) if run.fetches else run for run in runs)
    else:
        new = module.graph.constant(arrays[-1], name="constant").node
    module.graph.replace_uses(node.outputs[value.index], new.outputs[0])
    return evolve(case, module=module, runs=runs)


def _bypassed(case: Case, value: Value, source: Value) -> Case:
    module = case.module.copy()
    node = _copy_in(module, value.node)
    node.graph.replace_uses(node.outputs[value.index], _copy_in(module, source.node).outputs[source.index])
    return evolve(case, module=module)


def _not_waiting(case: Case, node: Node, source: Node) -> Case:
    module = case.module.copy()
    copy = _copy_in(module, node)
    copy.graph.remove_control(copy, _copy_in(module, source))
    return evolve(case, module=module)


def _pruned(case: Case) -> Case:
    module, interface = case.module.copy(), case.interface
    asked = [module.graph[split_name(name)[0]] for name in (*interface.fetches, *interface.targets)]
    for graph in module.graphs():
        needed = reachable([node for node in graph if node.preserved] if graph.name else asked)
        with graph.rewrite("prune"):
            for node in graph:
                if node not in needed:
                    graph.discard(node)
    module.functions = {function.name: function for function in reversed(module.called())}
    runs = [
        evolve(run, feeds={name: array for name, array in run.feeds.items() if split_name(name)[0] in module.graph})
        for run in case.runs
        if run.fetches or run.targets
    ]
    if not runs:
        raise Error("Nothing is left to run.")
    fed = {split_name(name)[0] for run in runs for name in run.feeds}
    if any(node.name not in fed for node in module.graph.find(*PLACEHOLDERS)):
        raise Error("A placeholder is not fed.")
    return evolve(case, module=module, runs=tuple(runs))
