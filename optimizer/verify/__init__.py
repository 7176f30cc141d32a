"""Checking a rewritten module against the original by running both, and naming the rewrite that made them differ."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from attrs import evolve, field, frozen

from ...graph import Error, Module
from ...graph.errors import listing
from ...graph.ir.verify import verify
from ...graph.metadata import endpoints, signature_defs
from ..errors import VerificationError
from .compare import Tolerance, difference, largest_error
from .evidence import blanks, is_blank, is_flat
from .python_functions import check_functions
from .trials import Trial, observe, plan_trials

__all__ = [
    "Tolerance",
    "Trial",
    "Verified",
    "check",
    "check_written",
    "plan_trials",
    "require_evidence",
    "with_functions",
]


@frozen
class Verified:
    runs: int
    blank_runs: int  # others, which gave no finite value and so do not count
    tensors: int  # outputs and variables compared, over all runs
    largest_error: float  # as a share of the largest value in its tensor
    doubts: list[str]  # why agreeing on these runs proves little, or nothing about some of the outputs
    functions: list[str] = field(factory=list[str])  # Python's names for those that were run besides the signatures


def require_evidence(trials: list[Trial]) -> None:
    """Raise if any model at all would agree with the original on these runs."""
    runs = [trial.results for trial in trials]
    if not any(runs):
        raise Error("Cannot verify, because the model gives no values and changes no variable. Add a --fetch.")
    if all(map(is_blank, runs)):
        advice = "Give real inputs" if any(trial.made_up for trial in trials) else "Give other inputs"
        raise Error(f"Cannot verify, because in the original model {_doubts(trials)[0]}. {advice} with --inputs.")


def check(module: Module, trials: list[Trial], start: int, tolerance: Tolerance) -> Verified:
    """`trials` were run when the journal was at `start`."""
    return _compare(module, trials, tolerance, lambda trial, found: _blame(module, trial, start, tolerance, found))


def check_written(
    load: Callable[[], Module], module: Module, trials: list[Trial], start: int, tolerance: Tolerance
) -> Verified:
    """Like `check`, but runs what `load` reads back from the files of `module`, which is run only to lay the blame."""

    def blame(trial: Trial, found: str) -> VerificationError:
        if in_memory := difference(observe(module, trial), trial.expected, tolerance):
            return _blame(module, trial, start, tolerance, in_memory)
        return VerificationError(
            f"The written model differs from the original: {found}. The rewrites are right, and the fault is in "
            "saving or loading it; another format may avoid it."
        )

    try:
        written = load()
    except Error as error:
        raise VerificationError(f"The written model cannot be loaded again: {error}") from None
    if written.packaging.is_saved_model and (lost := _changed_signatures(module, written)):
        raise VerificationError(f"The written model lacks the signatures {listing(lost)}, or gives them other tensors.")
    return _compare(written, trials, tolerance, blame)


def with_functions(
    verified: Verified, original: Module, optimized: Module, inputs: Mapping[str, Any], tolerance: Tolerance
) -> Verified:
    """Check the functions of the object graph too, and add their runs."""
    found = check_functions(original, optimized, inputs, tolerance)
    if not verified.runs and not found.runs:
        reason = next(iter(found.unchecked.values()), "It has no signature and no function.")
        raise Error(f"Cannot verify, because none of the model's functions can be checked. {reason}")
    doubts = [f"the function {path} could not be checked" for path in found.unchecked]
    return evolve(
        verified,
        runs=verified.runs + found.runs,
        tensors=verified.tensors + found.tensors,
        largest_error=max(verified.largest_error, found.largest_error),
        doubts=[*verified.doubts, *doubts],
        functions=list(found.checked),
    )


def _compare(
    module: Module, trials: list[Trial], tolerance: Tolerance, blame: Callable[[Trial, str], VerificationError]
) -> Verified:
    compared, worst = 0, 0.0
    for trial in trials:
        seen = observe(module, trial)
        if found := difference(seen, trial.expected, tolerance):
            raise blame(trial, found)
        if not isinstance(seen, Error):
            shared = seen.keys() & trial.expected.keys()
            compared += len(shared)
            worst = max([worst, *(largest_error(seen[name], trial.expected[name]) for name in shared)])
    blank = sum(is_blank(trial.results) for trial in trials)
    return Verified(len(trials) - blank, blank, compared, worst, _doubts(trials))


def _doubts(trials: list[Trial]) -> list[str]:
    runs = [trial.results for trial in trials]
    if found := blanks(runs):
        return [f"{name} is {fault} on every run" for name, fault in found.items()]
    several = len(trials) > 1 or any(array.size > 1 for run in runs for array in run.values())
    if several and any(trial.feeds for trial in trials) and is_flat(runs):
        return ["each result holds one and the same value throughout"]
    return []


def _changed_signatures(module: Module, written: Module) -> list[str]:
    """Trials go by the names of tensors, and users by a signature's keys."""

    def wiring(owner: Module, key: str) -> list[dict[str, list[str]]]:
        sides = (owner.signatures[key].inputs, owner.signatures[key].outputs) if key in owner.signatures else ()
        return [{name: endpoints.tensor_names(info) for name, info in side.items()} for side in sides]

    keys = [key for key in signature_defs.surviving(module) if key in endpoints.public_signatures(module)]
    return [key for key in keys if wiring(module, key) != wiring(written, key)]


def _blame(module: Module, trial: Trial, start: int, tolerance: Tolerance, found: str) -> VerificationError:
    journal = module.journal
    end, rewrites = journal.position, [rewrite for rewrite in journal.rewrites if rewrite.start >= start]

    def differs_after(index: int) -> bool:
        """A plugin may leave the graph invalid between two steps. The next valid graph then answers for the step."""
        for rewrite in rewrites[index:]:
            journal.seek(rewrite.end)
            if _is_valid(module):
                break
        return difference(observe(module, trial), trial.expected, tolerance) is not None

    # The pass is found first: between its steps, a pass that is right as a whole may compute something else.
    runs = [list(run) for _, run in itertools.groupby(range(len(rewrites)), lambda index: rewrites[index].pass_name)]
    message = f"The optimized model differs from the original: {found}."
    try:
        first = bisect.bisect_left(runs, True, key=lambda run: differs_after(run[-1]))
        if first == len(runs):
            return VerificationError(message)
        steps = runs[first]
        guilty = rewrites[steps[bisect.bisect_left(steps, True, hi=len(steps) - 1, key=differs_after)]]
    finally:
        journal.seek(end)
    place = (f" at the node {guilty.node!r}" if guilty.node else "") + (
        f" in the function {guilty.function!r}" if guilty.function else ""
    )
    culprit = f"the rule {guilty.rule!r} of the pass {guilty.pass_name!r}{place}"
    return VerificationError(
        f"{message} The first guilty rewrite is {culprit}; --disable that pass to avoid it.", guilty
    )


def _is_valid(module: Module) -> bool:
    try:
        verify(module)
    except Error:
        return False
    return True
