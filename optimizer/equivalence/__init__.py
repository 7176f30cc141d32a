"""Checking a rewritten module against the original by running both, and naming the rewrite that made them differ."""

from __future__ import annotations

import bisect

from attrs import frozen

from ...graph import Error, Module
from ...graph.journal import Rewrite
from ..errors import VerificationError
from .compare import Tolerance, difference, largest_error
from .trials import Trial, observe, plan_trials

__all__ = ["Tolerance", "Trial", "Verified", "check", "plan_trials"]


@frozen
class Verified:
    runs: int
    tensors: int  # outputs and variables compared, over all runs
    largest_error: float  # as a share of the largest value in its tensor


def check(module: Module, trials: list[Trial], start: int, tolerance: Tolerance) -> Verified:
    """`trials` were run when the journal was at `start`."""
    compared, worst = 0, 0.0
    for trial in trials:
        seen = observe(module, trial)
        if found := difference(seen, trial.expected, tolerance):
            raise _blame(module, trial, start, tolerance, found)
        if not isinstance(seen, Error):
            shared = seen.keys() & trial.expected.keys()
            compared += len(shared)
            worst = max([worst, *(largest_error(seen[name], trial.expected[name]) for name in shared)])
    return Verified(len(trials), compared, worst)


def _blame(module: Module, trial: Trial, start: int, tolerance: Tolerance, found: str) -> VerificationError:
    journal = module.journal
    end, rewrites = journal.position, [rewrite for rewrite in journal.rewrites if rewrite.start >= start]

    def differs_after(rewrite: Rewrite) -> bool:
        journal.seek(rewrite.end)
        module.forget_effects()
        return difference(observe(module, trial), trial.expected, tolerance) is not None

    try:
        first = bisect.bisect_left(rewrites, True, key=differs_after)
    finally:
        journal.seek(end)
    message = f"The optimized model differs from the original: {found}."
    if first == len(rewrites):
        return VerificationError(message)
    guilty = rewrites[first]
    place = (f" at the node {guilty.node!r}" if guilty.node else "") + (
        f" in the function {guilty.function!r}" if guilty.function else ""
    )
    culprit = f"the rule {guilty.rule!r} of the pass {guilty.pass_name!r}{place}"
    return VerificationError(
        f"{message} The first guilty rewrite is {culprit}; --disable that pass to avoid it.", guilty
    )
