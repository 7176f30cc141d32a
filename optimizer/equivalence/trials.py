"""Runs of the original model, kept so that a rewritten one can be held to them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from ...graph import Effects, Error, Module, Node, Value, dtypes, endpoints
from ...graph.dtypes import Array
from ...graph.node import PLACEHOLDERS
from ...graph.order import reachable
from ..interface import Interface
from ..runtime.executor import Executor
from ..runtime.store import STAND_IN_SEED
from .compare import Observed, is_finite
from .samples import STYLES, sample, shape_choices

MAX_SHAPE_CHOICES = 4
WANTED_TRIALS = 2  # with made-up inputs, so that a flag is seen both ways
_SETTERS = ("Assign", "AssignVariableOp", "IsVariableInitialized", "VarIsInitializedOp")


@frozen
class Trial:
    """Each target alone, in order, and then the fetches. Names are those of tensors, never a signature's keys."""

    fetches: tuple[str, ...]
    targets: tuple[str, ...]
    feeds: Mapping[str, Any]
    expected: Observed = field(factory=dict[str, Array])


def plan_trials(module: Module, interface: Interface, inputs: Mapping[str, Any] | None) -> list[Trial]:
    """Run the module as it stands. What cannot be run is an error, so that it is never taken for verified."""
    given = {endpoints.find_input(module, name): array for name, array in (inputs or {}).items()}
    trials: list[Trial] = []
    for fetches in _fetch_groups(module, interface):
        found = _trials_of(module, Trial(fetches, interface.targets, {}), interface, given)
        if isinstance(found, Error):
            advice = "" if inputs is not None else " If the made-up inputs are at fault, give real ones with --inputs."
            raise Error(f"Cannot verify, because the original model does not run: {found}{advice}")
        trials += found
    return trials


def observe(module: Module, trial: Trial) -> Observed | Error:
    try:
        executor = Executor(_repeatable(module))
        feeds = {name: array for name, array in trial.feeds.items() if name.rpartition(":")[0] in module.graph}
        for target in trial.targets:
            executor.run([], feeds, targets=[target])
        outputs: Sequence[Array] = executor.run(trial.fetches, feeds) if trial.fetches else ()
    except Error as error:
        return error
    seen = {f"the output {name!r}": array for name, array in zip(trial.fetches, outputs, strict=True)}
    seen |= {f"the variable {name!r}": array for name, array in executor.variables().items()}
    return {name: array for name, array in seen.items() if not dtypes.is_handle(array.dtype)}


def _fetch_groups(module: Module, interface: Interface) -> list[tuple[str, ...]]:
    """Signatures are run one by one, as their users would."""
    graph = module.graph
    wanted = [graph.value(name) for name in interface.fetches]
    groups: list[list[Value]] = []
    for signature in endpoints.public_signatures(module).values():
        names = [name for info in signature.outputs.values() for name in endpoints.tensor_names(info)]
        groups.append([value for value in wanted if _full_name(value) in names or value.name in names])
    groups.append([value for value in wanted if not any(value in group for group in groups)])
    return list(dict.fromkeys(tuple(map(_full_name, group)) for group in groups if group)) or [()]


def _trials_of(module: Module, blank: Trial, interface: Interface, given: Mapping[Value, Any]) -> list[Trial] | Error:
    trials: list[Trial] = []
    failure: Error | None = None
    for alike in _feed_choices(module, blank, interface, given):
        for feeds in alike:
            trial = _in_runnable_order(module, evolve(blank, feeds=feeds))
            if isinstance(trial, Error):
                failure = failure or trial
            else:
                trials.append(trial)
            telling = [trial for trial in trials if all(map(is_finite, trial.expected.values()))]
            if len(telling) == WANTED_TRIALS:
                return telling
        if trials:
            break
    return trials or failure or Error("no inputs could be made up for it.")


def _feed_choices(
    module: Module, blank: Trial, interface: Interface, given: Mapping[Value, Any]
) -> Iterator[Iterator[dict[str, Any]]]:
    """For each choice of shapes, feeds in each style. What the user gave is always used."""
    graph = module.graph
    # A tensor inside the graph that may be fed is fed, since what computes it may be no more than leftovers.
    fed = {*given, *(value for value in map(graph.value, interface.feeds or ()) if not given)}
    loaded = {graph.value(name) for step in module.startup for name in step.feeds}

    def unfed_sources(node: Node) -> list[Node]:
        return [*(value.node for value in node.inputs if value not in fed), *node.controls]

    fetched = [graph.value(name) for name in blank.fetches]
    needed = list(
        reachable([*(v.node for v in fetched if v not in fed), *map(graph.__getitem__, blank.targets)], unfed_sources)
    )
    read = dict.fromkeys([*fetched, *(v for node in needed for v in (*node.inputs, *node.outputs[:1]))])
    wanted = [v for v in read if (v in fed or v.node.op in PLACEHOLDERS) and v not in given and v not in loaded]
    known = {_full_name(value): array for value, array in given.items()}
    if not wanted:
        yield iter([known])
        return
    rng = np.random.default_rng(0)
    for shapes in itertools.islice(shape_choices(wanted, needed), MAX_SHAPE_CHOICES):
        pairs = list(zip(wanted, shapes, strict=True))
        yield (known | {_full_name(v): sample(v, shape, style, rng) for v, shape in pairs} for style in STYLES)


def _in_runnable_order(module: Module, trial: Trial) -> Trial | Error:
    """Targets come in no order, and an initializer must go first: try those that only write before those that read."""
    trial = evolve(trial, targets=tuple(sorted(trial.targets, key=lambda name: _reads_state(module.graph[name]))))
    seen = observe(module, trial)
    return seen if isinstance(seen, Error) else evolve(trial, expected=seen)


def _reads_state(target: Node) -> bool:
    def is_use(node: Node) -> bool:
        handles = [value for value in node.inputs if value.node.row.effects is Effects.HANDLE]
        return bool(handles) and not node.op.startswith(("Initialize", "LookupTableImport")) and node.op not in _SETTERS

    return any(map(is_use, reachable([target])))


def _repeatable(module: Module) -> Module:
    """With every unseeded random op given one and the same seed, so that its draws do not depend on its name."""

    def unseeded(where: Module) -> Sequence[Node]:
        random = (node for graph in where.graphs() for node in graph if node.row.effects is Effects.RANDOM)
        return [node for node in random if node.attrs.get("seed") == 0 and node.attrs.get("seed2") == 0]

    if not unseeded(module):
        return module
    twin = module.copy()
    for node in unseeded(twin):
        node.graph.update(node, attrs=node.attrs.updated(node.row.attrs({"seed": STAND_IN_SEED}).stored))
    return twin


def _full_name(value: Value) -> str:
    return f"{value.node.name}:{value.index}"
