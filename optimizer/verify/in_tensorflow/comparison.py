"""Whether two models agree in TensorFlow, and what each costs there."""

from __future__ import annotations

import importlib.util
import itertools
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....graph import Error
from ....graph.errors import listing
from ....graph.tensors.dtypes import Array
from ..compare import Tolerance, difference, largest_error
from ..evidence import blanks, is_blank, is_flat
from .calls import Pair
from .process import Run, TensorFlowError, run

REPORT_VERSION = 1
MAX_FEED_CHOICES = 4  # each try starts TensorFlow


def require_tensorflow() -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise Error("regraft compare needs TensorFlow: install regraft with the extra `tensorflow`.")


def compare(pair: Pair, inputs: Mapping[str, Any], tolerance: Tolerance, rounds: int) -> dict[str, Any]:
    """The report that `--json` prints. The models take turns, so that a busy machine slows both alike."""
    feeds, first = _first_run(pair, inputs)
    before, after, failure = [first], list[Run](), None
    try:
        for _ in range(rounds):
            after.append(run(pair.calls[1], feeds[1]))
            if len(before) < rounds:
                before.append(_run_before(pair, feeds[0]))
    except TensorFlowError as error:
        failure = f"{pair.models[1].path} does not run. {error}"

    expected, *repeats = (_observed(pair, item) for item in before)
    unsteady = [
        name for name in expected if any(difference(seen, {name: expected[name]}, tolerance) for seen in repeats)
    ]
    steady = {name: array for name, array in expected.items() if name not in unsteady}
    if not failure and is_blank(steady):
        raise Error(
            f"Cannot compare, because {pair.models[0].path} gives other outputs on each run: {listing(unsteady)}."
        )
    seen = [_observed(pair, item) for item in after]
    found = failure or next(filter(None, (difference(item, steady, tolerance) for item in seen)), None)
    doubts = [f"{name} changes from run to run in the first model, so it was left out" for name in unsteady]
    doubts += [f"{name} is {fault}" for name, fault in blanks([steady]).items()]
    if not doubts and any(array.size > 1 for array in steady.values()) and is_flat([steady]):
        doubts.append("each output holds one and the same value throughout")
    return {
        "format_version": REPORT_VERSION,
        "same": not found,
        "difference": found,
        "largest_error": None if found else max(largest_error(seen[0][name], array) for name, array in steady.items()),
        "doubts": doubts,
        "outputs": pair.names,
        "tensorflow": first.version,
        "before": _figures(before),
        "after": _figures(after) if after else None,
    }


def _run_before(pair: Pair, feeds: Mapping[str, Array]) -> Run:
    try:
        return run(pair.calls[0], feeds)
    except TensorFlowError as error:
        raise Error(f"Cannot compare, because {pair.models[0].path} does not run. {error}") from None


def _first_run(pair: Pair, inputs: Mapping[str, Any]) -> tuple[list[dict[str, Array]], Run]:
    """Feeds on which the first model gives a finite value, and that run."""
    failures: list[str] = []
    for feeds in itertools.islice(pair.feed_choices(inputs), MAX_FEED_CHOICES):
        try:
            first = _run_before(pair, feeds[0])
        except Error as error:
            failures.append(str(error))
            continue
        if not is_blank(_observed(pair, first)):
            return feeds, first
        failures.append(f"Cannot compare, because {pair.models[0].path} gives only NaNs, infinities or empty tensors.")
    raise Error(failures[0] + ("" if inputs else " If the made-up inputs are at fault, give real ones with --inputs."))


def _observed(pair: Pair, measured: Run) -> dict[str, Array]:
    return {f"the output {name!r}": array for name, array in zip(pair.names, measured.outputs, strict=True)}


def _figures(runs: list[Run]) -> dict[str, Any]:
    """Medians over the processes. A step's is over all steps, with the range that holds eight in ten of them."""
    low, middle, high = np.percentile([step for item in runs for step in item.steps], [10, 50, 90]).tolist()
    return {
        "load_seconds": statistics.median(item.load_seconds for item in runs),
        "first_call_seconds": statistics.median(item.first_call_seconds for item in runs),
        "step_seconds": middle,
        "step_spread_seconds": [low, high],
        "steps": sum(len(item.steps) for item in runs),
        "resident_bytes": statistics.median_low(item.resident_bytes for item in runs),
    }
