"""The peak and the FLOPs that `optimize` reports before and after, where they are quick to find."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ...graph import Error, Module, Node
from ...graph.ir.node import ENTERS, WHILES
from ...graph.ir.topological import reachable
from ..interface.preserve import Interface
from ..plugins.discovery import first_line

if TYPE_CHECKING:
    from ..memory.estimate import Estimate

_LOOPS = ENTERS | WHILES


class Peaks:
    """Estimates the peak before and after the passes, if the graph has at most `limit` nodes with calls written out."""

    def __init__(self, module: Module, limit: int, notes: list[str]) -> None:
        self._module, self._limit, self._notes = module, limit, notes
        self._found: list[Estimate | None] = []

    def take(self, interface: Interface) -> None:
        """Call it before the passes and after them."""
        if self._limit > 0 and None not in self._found:
            try:
                is_quick = _is_quick(self._module, interface, self._limit)
                self._found.append(_estimate(self._module, interface) if is_quick else None)
            except Exception as error:  # one line of the summary must not cost the user the model
                self._found.append(None)
                self._notes.append(f"The peak memory could not be estimated: {first_line(error)}.")

    @property
    def estimates(self) -> tuple[Estimate, Estimate] | None:
        found = list(filter(None, self._found))
        return (found[0], found[1]) if len(found) == 2 else None

    def report(self) -> dict[str, Any]:
        if self.estimates is None:
            return {}
        before, after = self.estimates
        certainty = {"exact": before.exact and after.exact, "assuming": _assumed(after) or _assumed(before)}
        return {
            "peak_bytes": {"before": before.peak_bytes, "after": after.peak_bytes, **certainty},
            "flops": {"before": sum(before.flops.values()), "after": sum(after.flops.values())},
        }


def _estimate(module: Module, interface: Interface) -> Estimate | None:
    """Unknown dimensions count as 1."""
    from ..memory.exact import estimate_exact
    from ..memory.size_interpreter import UNKNOWN_SIZE

    if not (interface.fetches or interface.targets):
        return None
    fetches = [f"{value.node.name}:{value.index}" for value in map(module.graph.value, interface.fetches)]
    try:
        found = estimate_exact(module, fetches, targets=[f"^{name}" for name in interface.targets], executor=False)
    except Error:
        return None
    return None if any(assumption.text == UNKNOWN_SIZE for assumption in found.assumptions) else found


def _assumed(found: Estimate) -> str:
    shapes = found.unsettled.values()
    only_batch = all(shape is not None and None not in shape[1:] for shape in shapes)
    words = ["batch of 1" if only_batch else "unknown sizes as 1"] if shapes else []
    words += ["roughly"] if len(found.assumptions) > len(words) else []
    return ", ".join(words)


def _is_quick(module: Module, interface: Interface, limit: int) -> bool:
    """A loop costs as much as its iterations do."""
    graph = module.graph
    if len(graph) > 10 * limit:
        return False
    needed = reachable(
        [*(graph.value(name).node for name in interface.fetches), *map(graph.__getitem__, interface.targets)]
    )
    sizes: dict[str, float] = {}
    for function in reversed(module.called(name for node in needed for name in node.callees())):
        sizes[function.name] = math.inf if function.body is None else _size(function.body, sizes)
    return _size(needed, sizes) <= limit


def _size(nodes: Iterable[Node], functions: Mapping[str, float]) -> float:
    """A function that has no size yet is recursive."""
    size = 0.0
    for node in nodes:
        size += math.inf if node.op in _LOOPS else 1 + sum(functions.get(name, math.inf) for name in node.callees())
    return size
