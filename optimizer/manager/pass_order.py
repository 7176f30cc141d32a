"""Which passes a configuration asks for, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from attrs import define, field

from ...graph.errors import listing, suggestion
from ..config.rewriter_config import Config, MemoryOptimization, Toggle
from ..errors import ConfigError
from ..plugins.discovery import Plugins
from ..plugins.hooks import Pass

# A toggle's field, and the name of its pass.
TOGGLES = {
    "function_optimization": "function",
    "common_subgraph_elimination": "common_subgraph_elimination",
    "debug_stripper": "debug_stripper",
    "constant_folding": "constfold",
    "shape_optimization": "shape",
    "arithmetic_optimization": "arithmetic",
    "loop_optimization": "loop",
    "dependency_optimization": "dependency",
    "implementation_selector": "implementation_selector",
    "auto_mixed_precision": "auto_mixed_precision",
    "auto_mixed_precision_onednn_bfloat16": "auto_mixed_precision_onednn_bfloat16",
    "auto_mixed_precision_mkl": "auto_mixed_precision_mkl",
    "auto_mixed_precision_cpu": "auto_mixed_precision_cpu",
    "pin_to_host_optimization": "pin_to_host",
    "layout_optimizer": "layout",
    "remapping": "remap",
    "scoped_allocator_optimization": "scoped_allocator",
    "experimental_conditional_code_motion": "conditional_code_motion",
}
ALIASES = {**TOGGLES, "model_pruning": "pruning", "memory_optimization": "memory", "auto_parallel": "autoparallel"}
# Grappler's optimizers also have these names in its logs. A plugin may be ordered against one that regraft lacks.
_OTHER_GRAPPLER_PASSES = frozenset(
    {"model_pruner", "function_optimizer", "shape_optimizer", "arithmetic_optimizer", "loop_optimizer", "remapper"}
    | {"dependency_optimizer", "memory_optimizer", "pin_to_host_optimizer", "scoped_allocator_optimizer"}
)


@define
class Schedule:
    rounds: list[Pass] = field(factory=list[Pass])  # repeated until nothing changes
    finals: list[Pass] = field(factory=list[Pass])
    aggressive: set[str] = field(factory=set[str])
    options: dict[str, dict[str, Any]] = field(factory=dict[str, dict[str, Any]])
    notes: list[str] = field(factory=list[str])
    faults: list[str] = field(factory=list[str])


def schedule(config: Config, plugins: Plugins) -> Schedule:
    plan = Schedule()
    only, enable, disable, aggressive, tuned = (
        _known(names, plugins)
        for names in (config.only, config.enable, config.disable, config.aggressive, config.options)
    )
    if clash := [name for name in (*only, *enable, *aggressive) if name in disable]:
        raise ConfigError(f"The pass {clash[0]!r} is both asked for and disabled.")
    if config.disable_meta_optimizer and not (only or enable or aggressive):
        return plan
    toggles = _toggles(config, plan.notes)
    listed = [ALIASES.get(name, name) for name in config.optimizers]
    custom = [ALIASES.get(name, name) for name in config.custom_optimizers]
    ordered = running_order(plugins, plan.faults, custom=custom)
    turned_on = [name for name, toggle in toggles.items() if toggle in (Toggle.ON, Toggle.AGGRESSIVE)]
    if lacking := [name for name in dict.fromkeys([*(listed or turned_on), *custom]) if name not in plugins.passes]:
        plan.notes.append(f"The configuration asks for passes that regraft does not have: {listing(lacking)}.")

    if only or config.disable_meta_optimizer:
        wanted, listed = {*only}, []
    elif listed:
        wanted = {*custom}
    else:
        wanted = {*custom, *(item.name for item in ordered if _runs(item, toggles, config, plugins))}
    wanted.update(enable, aggressive)
    chosen = [plugins.passes[name] for name in listed if name in plugins.passes]
    chosen += [item for item in ordered if item.name in wanted and item.name not in listed]
    chosen = [item for item in chosen if item.name not in disable]

    plan.rounds, plan.finals = ([item for item in chosen if item.final == final] for final in (False, True))
    plan.aggressive = {*aggressive, *(name for name, toggle in toggles.items() if toggle is Toggle.AGGRESSIVE)}
    for name, own in [
        *zip(custom, config.custom_optimizers.values(), strict=True),
        *zip(tuned, config.options.values(), strict=True),
    ]:
        plan.options.setdefault(name, {}).update(own)
    if idle := [name for name in tuned if all(item.name != name for item in chosen)]:
        plan.notes.append(f"Options were given to {listing(idle)}, which did not run. Add --enable to run it.")
    return plan


def running_order(plugins: Plugins, faults: list[str], custom: Iterable[str] = ()) -> list[Pass]:
    """Every pass, by `before` and `after` and otherwise as registered. Plugins in a cycle are left out and named."""
    passes, custom = dict(plugins.passes), set(custom)

    def precedence(item: Pass) -> tuple[bool, bool, bool]:
        return item.final, not plugins.is_builtin(item), not plugins.is_builtin(item) and item.name not in custom

    while True:
        try:
            ordered = _sorted(sorted(passes.values(), key=precedence))
            return sorted(ordered, key=lambda item: item.final)
        except CycleError as error:
            cycle: list[str] = error.args[1]
            for name in [name for name in cycle[1:] if not plugins.is_builtin(passes[name])] or cycle[1:]:
                faults.append(
                    f"{plugins.title(passes.pop(name))} was left out: it is ordered in a cycle, {' -> '.join(cycle)}."
                )


def order_warnings(plugins: Plugins) -> list[str]:
    """Names each unknown pass in a `before` or an `after`. It is no fault: the name may be an absent plugin's."""
    known = {*plugins.passes, *ALIASES, *ALIASES.values(), *_OTHER_GRAPPLER_PASSES}
    return [
        f"{plugins.title(item)} asks to run {word} {name!r}, which is no pass.{suggestion(name, plugins.passes)}"
        for item in plugins.passes.values()
        for word, names in (("before", item.before), ("after", item.after))
        for name in names
        if name not in known
    ]


def _sorted(wanted: list[Pass]) -> list[Pass]:
    """In this order, but for a pass that must come earlier: that one goes just before the pass that needs it."""
    passes = {item.name: item for item in wanted}
    earlier = {name: [other for other in _unaliased(item.after) if other in passes] for name, item in passes.items()}
    for name, item in passes.items():
        for other in _unaliased(item.before):
            earlier.get(other, []).append(name)
    TopologicalSorter(earlier).prepare()  # raises on a cycle
    ordered: dict[str, Pass] = {}
    pending = list(reversed(passes))
    while pending:
        if missing := [other for other in passes if other in earlier[pending[-1]] and other not in ordered]:
            pending += reversed(missing)
        else:
            name = pending.pop()
            ordered[name] = passes[name]
    return list(ordered.values())


def _unaliased(names: Iterable[str]) -> list[str]:
    return [ALIASES.get(name, name) for name in names]


def _known(names: Iterable[str], plugins: Plugins) -> list[str]:
    found = [name if name in plugins.passes else ALIASES.get(name, name) for name in names]
    for name in found:
        if name not in plugins.passes:
            hint = suggestion(name, plugins.passes) or " `regraft passes` lists them."
            raise ConfigError(f"There is no pass {name!r}.{hint}" + "".join(f" {fault}" for fault in plugins.faults))
    return found


def _toggles(config: Config, notes: list[str]) -> dict[str, Toggle]:
    """Every switch of the configuration, as a Toggle by pass name."""
    toggles: dict[str, Toggle] = {name: getattr(config, field_name) for field_name, name in TOGGLES.items()}
    if mlir := [name for name, toggle in toggles.items() if toggle > Toggle.AGGRESSIVE]:
        notes.append(f"regraft has no MLIR passes, so the toggles of {listing(mlir)} count as DEFAULT.")
    if config.disable_model_pruning:
        toggles["pruning"] = Toggle.OFF
    if config.arithmetic_optimization is Toggle.OFF:
        toggles["common_subgraph_elimination"] = Toggle.OFF
    if config.cpu_layout_conversion:
        toggles["layout"] = Toggle.ON
    if config.auto_parallel and config.auto_parallel.get("enable"):
        toggles["autoparallel"] = Toggle.ON
    memory = config.memory_optimization
    if memory in (MemoryOptimization.SCHEDULING_HEURISTICS, MemoryOptimization.HEURISTICS):
        toggles["memory"] = Toggle.ON
    if memory in (MemoryOptimization.RECOMPUTATION_HEURISTICS, MemoryOptimization.HEURISTICS):
        toggles["recompute"] = Toggle.ON
    if memory in (MemoryOptimization.MANUAL, MemoryOptimization.SWAPPING_HEURISTICS):
        notes.append(f"memory_optimization {memory.name} was not applied: regraft reads no hints, and never swaps.")
    return toggles


def _runs(item: Pass, toggles: Mapping[str, Toggle], config: Config, plugins: Plugins) -> bool:
    toggle = toggles.get(item.name, Toggle.DEFAULT)
    if toggle is Toggle.OFF or (not plugins.is_builtin(item) and config.use_plugin_optimizers is Toggle.OFF):
        return False
    return item.default or toggle in (Toggle.ON, Toggle.AGGRESSIVE)
