"""The job's side of `--budget`: which run it is for, and whether the result meets it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...graph import Error, Module
from ...graph.errors import listing
from ...graph.metadata import endpoints, initializers
from ..config.parse import describe_size
from ..errors import BudgetError
from ..interface.preserve import Interface
from ..memory.advice import feed_advice
from ..memory.estimate import Estimate
from ..memory.estimator import as_feeds
from ..memory.exact import estimate_exact
from ..memory.query import Query
from ..plugins.hooks import MemoryBudget, Target

MAX_BLAMED = 5


class BudgetCheck:
    """Make it before the passes. `budget` is for their contexts, and `finish` judges what they made."""

    def __init__(
        self, module: Module, interface: Interface, limit: int, inputs: Mapping[str, Any], notes: list[str]
    ) -> None:
        self._module = module
        fetches = _fetches(module, interface, inputs, notes)
        steps = [name for name in interface.targets if not initializers.are_initializers(module, [module.graph[name]])]
        query = Query.of(module, fetches, as_feeds({}, inputs), [f"^{name}" for name in steps])
        if query.unsettled:
            advice = " ".join(feed_advice(query.unsettled))
            raise Error(f"A budget needs the inputs' sizes. Give --inputs IN.npz, or fix the shapes. {advice}")
        for value, name in query.names.items():
            if not value.fed and value.node.inputs:
                raise Error(f"The inputs hold {name!r}, which is no feed. Add --feed for it.")
        self.budget = MemoryBudget(
            limit,
            {f"{value.node.name}:{value.index}": found for value, found in query.known.items()},
            tuple(f"{value.node.name}:{value.index}" for value in query.fetches),
            tuple(node.name for node in query.targets),
        )
        self._before = self._estimate()

    def finish(
        self, found: Mapping[str, Any], target: Target | None, notes: list[str]
    ) -> tuple[dict[str, Any], tuple[Estimate, Estimate]]:
        """`found` is what the budget pass reported. Returns the report's entries, and both estimates."""
        before, after, limit = self._before, self._estimate(), self.budget.bytes
        needed = max(found.get("needed_bytes", 0), after.persistent_bytes + after.peak_bytes)
        if needed > limit:
            raise BudgetError(_refusal(limit, needed, after) + _held_back_by(target), needed)
        if not after.exact:
            guesses = " ".join(f"{item.text} At {listing(item.nodes, 3)}." for item in after.assumptions)
            notes.append(f"The budget is met only if these guesses hold. {guesses}")
        exact = before.exact and after.exact
        budget: dict[str, Any] = {"recomputed": [], "split": [], **found, "bytes": limit, "needed_bytes": needed}
        return {
            "budget": budget | {"persistent_bytes": after.persistent_bytes},
            "peak_bytes": {
                "before": before.peak_bytes,
                "after": after.peak_bytes,
                "exact": exact,
                "assuming": "" if exact else "roughly",
            },
            "flops": {"before": sum(before.flops.values()), "after": sum(after.flops.values())},
        }, (before, after)

    def _estimate(self) -> Estimate:
        budget, graph = self.budget, self._module.graph
        given = {name: found for name, found in budget.inputs.items() if endpoints.exists(graph, name)}
        feeds = {name: found.static_shape if found.tensor is None else found.constant for name, found in given.items()}
        targets = [f"^{name}" for name in budget.targets]
        return estimate_exact(self._module, budget.fetches, feeds, targets=targets, executor=False, any_machine=True)


def _fetches(module: Module, interface: Interface, inputs: Mapping[str, Any], notes: list[str]) -> list[str]:
    """All the fetches, unless they are the outputs of several signatures: a run is of one, which the inputs choose."""
    graph = module.graph
    wanted = [graph.value(name) for name in interface.fetches]
    signatures = {
        key: outputs
        for key, signature in endpoints.public_signatures(module).items()
        if (outputs := list(map(graph.value, endpoints.names_in(signature, "outputs")))) and {*outputs} <= {*wanted}
    }
    if len(signatures) > 1 and {*wanted} == {value for outputs in signatures.values() for value in outputs}:
        fitting = [key for key in signatures if {*module.signatures[key].inputs} == {*inputs}] or list(signatures)
        if len(fitting) > 1 and endpoints.DEFAULT_SIGNATURE not in fitting:
            raise Error(f"A budget is for one signature. Choose one with --signature: {listing(fitting)}.")
        key = fitting[0] if len(fitting) == 1 else endpoints.DEFAULT_SIGNATURE
        notes.append(f"The budget is for the signature {key!r}.")
        wanted = signatures[key]
    return [f"{value.node.name}:{value.index}" for value in wanted]


def _refusal(limit: int, needed: int, smallest: Estimate) -> str:
    [device] = smallest.devices.values()
    blamed = ", ".join(f"{item.tensor!r} ({describe_size(item.bytes)})" for item in device.live[:MAX_BLAMED])
    more = f" and {len(device.live) - MAX_BLAMED:,} more" if len(device.live) > MAX_BLAMED else ""
    return (
        f"The model does not fit in {describe_size(limit)}. The smallest budget that works is {needed} bytes "
        f"({describe_size(needed)}), of which the weights take {describe_size(smallest.persistent_bytes)}."
        + (f" At its peak these stand in the way: {blamed}{more}." if blamed else "")
    )


def _held_back_by(target: Target | None) -> str:
    if target is None or target.takes_control_edges:
        return ""
    return (
        f" Ordering, splitting and recomputing all need control edges, which {target.name} cannot read."
        " If the model is to run in TensorFlow, leave out --for."
    )
