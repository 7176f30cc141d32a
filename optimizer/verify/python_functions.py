"""Verifying the functions that Python calls on a loaded SavedModel, which the main graph may never run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import define, evolve, field

from ...graph import Effects, Error, Module
from ...graph.metadata import endpoints
from ...graph.metadata.object_graph import SIGNATURES, Trace
from ...graph.metadata.trace_signatures import add_signature, counterparts, effects_of
from ...graph.tensors import dims
from ..errors import VerificationError
from ..interface.preserve import Interface
from .compare import Tolerance, difference, largest_error
from .evidence import is_blank
from .trials import observe, plan_trials

_KEY = "regraft_verify"


@define
class Coverage:
    runs: int = 0
    tensors: int = 0
    largest_error: float = 0.0
    checked: dict[str, None] = field(factory=dict[str, None])  # Python's names
    unchecked: dict[str, str] = field(factory=dict[str, str])  # each with the reason


def check_functions(original: Module, optimized: Module, inputs: Mapping[str, Any], tolerance: Tolerance) -> Coverage:
    """Run each kept trace beside the original's, on those `inputs` that suit it and made-up ones for the rest."""
    coverage, pairs = Coverage(), list(counterparts(original, optimized))
    if not pairs:
        return coverage
    called = set(optimized.callees(optimized.graph))
    before, after = _Bench(original), _Bench(optimized)
    for path, old, new in pairs:
        if path.startswith(f"{SIGNATURES}.") and new.function.name in called:
            continue  # the signature's own trials have run it
        # Folding may change a variable's value, so only those that the function may write are compared by name.
        writes = bool(effects_of(old) & Effects.WRITES)
        try:
            old_call = before.calling(old, "")
            given = {key: array for key, array in inputs.items() if _suits(old, key, array)}
            fetches = tuple(endpoints.offered_names(old_call, "outputs"))
            trials = plan_trials(old_call, Interface(fetches, () if fetches else (_KEY,)), given or None)
        except Error as error:
            coverage.unchecked[path] = str(error)
            continue
        new_call = after.calling(evolve(new, inputs=old.inputs), "" if writes else "optimized/")
        for trial in trials:
            seen = observe(new_call, trial)
            if found := difference(seen, trial.expected, tolerance):
                raise VerificationError(
                    f"The optimized model differs from the original in its function {path}: {found}."
                )
            if not isinstance(seen, Error) and not is_blank(trial.results):
                shared = seen.keys() & trial.expected.keys()
                errors = (largest_error(seen[name], trial.expected[name]) for name in shared)
                coverage.largest_error = max(coverage.largest_error, *errors)
                coverage.runs, coverage.tensors = coverage.runs + 1, coverage.tensors + len(shared)
                coverage.checked[path] = None
        if old.function.results and all(is_blank(trial.results) for trial in trials):
            coverage.unchecked[path] = "It gives only NaNs, infinities or empty tensors."
    return coverage


class _Bench:
    """A copy of a module whose main graph calls one trace at a time."""

    def __init__(self, module: Module) -> None:
        self._module = copy = module.copy()
        self._start = copy.journal.position

    def calling(self, trace: Trace, prefix: str) -> Module:
        module = self._module
        module.journal.rollback(self._start)
        captures = [evolve(item, node=item.node and module.graph[item.node.name]) for item in trace.captures]
        own = evolve(trace, function=module.functions[trace.function.name], captures=tuple(captures))
        module.set("signatures", {})
        call = add_signature(module, _KEY, own, own_variables=prefix)
        if not call.outputs:  # such as a training step: only a target can make it run
            module.graph.add("NoOp", name=_KEY, controls=[call])
        module.set("entry_points", {})
        if all(item.kind in ("variable", "constant") for item in trace.captures):
            module.set("init_op", None)
            module.set("saver", None)
        return module


def _suits(trace: Trace, key: str, array: Any) -> bool:
    return key in trace.inputs and dims.compatible(trace.inputs[key].shape, np.shape(array))
