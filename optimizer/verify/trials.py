"""Runs of the original model, kept so that a rewritten one can be held to them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from ...graph import Effects, Error, Module, Node, Value
from ...graph.ir.node import PLACEHOLDERS
from ...graph.ir.topological import reachable
from ...graph.metadata import collection_defs, endpoints, initializers
from ...graph.ops.common.resources import unbox_as
from ...graph.ops.state.lookup_table import Table
from ...graph.proto.messages import parsed
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array
from ..interface.preserve import Interface
from ..runtime.errors import NoKernelError
from ..runtime.feeds import signature_defaults
from ..runtime.resource_manager import STAND_IN_SEED
from ..runtime.session import Session
from .compare import Observed, finite
from .evidence import blanks, is_blank, is_flat
from .samples import PIXELS, STYLES, Sampler

MAX_SHAPE_CHOICES = 8
MAX_BLANK_TRIALS = 12  # after which no other shapes are tried
WANTED_TRIALS = 2  # with made-up inputs, so that a flag is seen both ways
_SETTERS = ("Assign", "AssignVariableOp", "IsVariableInitialized", "VarIsInitializedOp")


@frozen
class Trial:
    """Each target alone, in order, and then the fetches. Names are those of tensors, never a signature's keys."""

    fetches: tuple[str, ...]
    targets: tuple[str, ...]
    feeds: Mapping[str, Any]
    expected: Observed = field(factory=dict[str, Array])
    results: Observed = field(factory=dict[str, Array])  # of those, the ones that the run computed
    made_up: bool = False  # whether any of the feeds is


def plan_trials(module: Module, interface: Interface, inputs: Mapping[str, Any] | None) -> list[Trial]:
    """Run the module as it stands. What cannot be run is an error, so that it is never taken for verified."""
    given = {endpoints.find_input(module, name): array for name, array in (inputs or {}).items()}
    trials: list[Trial] = []
    for fetches in _fetch_groups(module, interface):
        defaults = signature_defaults(module, fetches, inputs) if inputs else {}
        known = given | {module.graph.value(name): array for name, array in defaults.items()}
        found = _trials_of(module, Trial(fetches, interface.targets, {}), interface, known)
        if isinstance(found, Error):
            advice = "" if inputs is not None else " If the made-up inputs are at fault, give real ones with --inputs."
            if isinstance(found, NoKernelError):
                advice = " Or leave out --verify, and check the result in TensorFlow with `regraft compare`."
            raise Error(f"Cannot verify, because the original model does not run: {found}{advice}")
        trials += found
    return trials


def observe(module: Module, trial: Trial) -> Observed | Error:
    try:
        feeds = {name: array for name, array in trial.feeds.items() if name.rpartition(":")[0] in module.graph}
        session = _started(module, trial, feeds)
        for target in trial.targets:
            session.run([], feeds, targets=[target])
        outputs: Sequence[Array] = session.run(trial.fetches, feeds) if trial.fetches else ()
    except Error as error:
        return error
    seen = {_output(name): array for name, array in zip(trial.fetches, outputs, strict=True)}
    seen |= {_variable(name): array for name, array in session.variables().items()}
    return {name: array for name, array in seen.items() if not dtypes.is_handle(array.dtype)}


def initializers_of(module: Module, trial: Trial) -> list[Node]:
    """The nodes that must run, in this order, between loading the module and the trial."""
    listed = _listed_initializers(module, trial)
    roots = [*initializers.nodes_named(module, [*trial.fetches, *trial.targets]), *listed]
    return [*listed, *initializers.left_to_run(module, roots)]


def made_up_feeds(module: Module, fetches: Sequence[str], given: Mapping[Value, Any]) -> Iterator[dict[str, Any]]:
    """The given feeds, with choices for the others that the fetches need. None has been tried."""
    choices = _feed_choices(module, Trial(tuple(fetches), (), {}), Interface(tuple(fetches)), given)
    return (feeds for alike in choices for feeds in itertools.islice(alike, 0, None, 2))


def _output(name: str) -> str:
    return f"the output {name!r}"


def _variable(name: str) -> str:
    return f"the variable {name!r}"


def _started(module: Module, trial: Trial, feeds: Mapping[str, Any]) -> Session:
    session = Session(_repeatable(module))
    assets = {name: path.encode() for name, path in module.asset_feeds.items() if name not in feeds}
    for node in initializers_of(module, trial):
        session.run([], {**assets, **feeds}, targets=[f"^{node.name}"])
    return session


def _listed_initializers(module: Module, trial: Trial) -> list[Node]:
    """What whoever imports a MetaGraph runs first, as far as the trial needs it and nothing else runs it."""
    names = [] if module.init_op else collection_defs.initializers(module)
    if not module.checkpoint and (variables := module.packaging.collections.get("variables")) is not None:
        names = [*(parsed("VariableDef", entry).initializer_name for entry in variables.bytes_list.value), *names]
    if not names:
        return []
    run = reachable(initializers.nodes_named(module, [*trial.fetches, *trial.targets]))
    state, chosen = initializers.state_of(module, run), list[Node]()
    for node in reversed(initializers.nodes_named(module, dict.fromkeys(names))):  # one may read an earlier one's
        if node not in run and initializers.filled_by(module, [node], state):
            state |= initializers.state_of(module, reachable([node]))
            chosen.append(node)
    return chosen[::-1]


def _table_keys(session: Callable[[], Session], handle: Value) -> list[Any]:
    try:
        return list(unbox_as(session().run(_full_name(handle)), Table).entries)
    except Error:  # a trial will tell why, if it matters
        return []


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
    """Inputs are tried until enough runs show something. Those with NaNs count only for want of better."""
    trials: list[Trial] = []
    failure: Error | None = None
    for alike in _feed_choices(module, blank, interface, given):
        for number, feeds in enumerate(alike):
            if number == len(STYLES) and _shows_all(trials):
                break
            trial = _in_runnable_order(module, evolve(blank, feeds=feeds, made_up=len(feeds) > len(given)))
            if isinstance(trial, Error):
                failure = failure or trial
            else:
                trials.append(trial)
            clean = [trial for trial in trials if all(finite(array).all() for array in trial.results.values())]
            if len(clean) >= WANTED_TRIALS and _shows_all(clean):
                return clean
        if len(trials) >= MAX_BLANK_TRIALS or not all(is_blank(trial.results) for trial in trials):
            break
    return trials or failure or Error("no inputs could be made up for it.")


def _shows_all(trials: Sequence[Trial]) -> bool:
    runs = [trial.results for trial in trials]
    return not blanks(runs) and not is_flat(runs)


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
    session = functools.cache(lambda: _started(module, blank, known))
    sampler = Sampler(module, wanted, functools.partial(_table_keys, session))
    for layout in itertools.islice(sampler.layouts(needed), MAX_SHAPE_CHOICES):
        drawn = map(functools.partial(sampler.feeds, layout), [*STYLES, PIXELS])
        yield ({_full_name(value): array for value, array in feeds.items()} | known for feeds in drawn)


def _in_runnable_order(module: Module, trial: Trial) -> Trial | Error:
    """Targets come in no order, and an initializer must go first: try those that only write before those that read."""
    trial = evolve(trial, targets=tuple(sorted(trial.targets, key=lambda name: _reads_state(module.graph[name]))))
    seen = observe(module, trial)
    return seen if isinstance(seen, Error) else evolve(trial, expected=seen, results=_results(module, trial, seen))


def _results(module: Module, trial: Trial, seen: Observed) -> Observed:
    """What a trial observed, less the variables that are as loaded and the outputs that are always empty."""
    loaded = Session(module).variables() if trial.targets else {}
    kept = {
        _variable(name) for name, array in loaded.items() if np.array_equal(array, seen.get(_variable(name), array))
    }
    written = [name for name in seen if trial.targets and name not in kept and name not in map(_output, trial.fetches)]
    outputs = [_output(name) for name in trial.fetches if 0 not in (module.graph.value(name).shape or ())]
    return {name: seen[name] for name in (*outputs, *written) if name in seen}


def _reads_state(target: Node) -> bool:
    def is_use(node: Node) -> bool:
        handles = [value for value in node.inputs if value.node.info.effects is Effects.HANDLE]
        return bool(handles) and not node.op.startswith(("Initialize", "LookupTableImport")) and node.op not in _SETTERS

    return any(map(is_use, reachable([target])))


def _repeatable(module: Module) -> Module:
    """With every unseeded random op given one and the same seed, so that its draws do not depend on its name."""

    def unseeded(where: Module) -> Sequence[Node]:
        random = (node for graph in where.graphs() for node in graph if node.info.effects is Effects.RANDOM)
        return [node for node in random if node.attrs.get("seed") == 0 and node.attrs.get("seed2") == 0]

    if not unseeded(module):
        return module
    copy = module.copy()
    for node in unseeded(copy):
        node.graph.update(node, attrs={"seed": STAND_IN_SEED})
    return copy


def _full_name(value: Value) -> str:
    return f"{value.node.name}:{value.index}"
