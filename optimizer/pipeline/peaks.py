"""The peak that `optimize` reports before and after, where it is quick to find."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ...graph import Error, Module, Node
from ...graph.ir.node import ENTERS, WHILES
from ...graph.ir.topological import reachable
from ..interface.preserve import Interface
from ..plugins.discovery import first_line

_LOOPS = ENTERS | WHILES


class Peaks:
    """Estimates the peak before and after the passes, if the graph has at most `limit` nodes with calls written out."""

    def __init__(self, module: Module, limit: int, notes: list[str]) -> None:
        self._module, self._limit, self._notes = module, limit, notes
        self._found: list[tuple[int, bool, str] | None] = []

    def take(self, interface: Interface) -> None:
        """Call it before the passes and after them."""
        if self._limit > 0 and None not in self._found:
            try:
                is_quick = _is_quick(self._module, interface, self._limit)
                self._found.append(_peak(self._module, interface) if is_quick else None)
            except Exception as error:  # one line of the summary must not cost the user the model
                self._found.append(None)
                self._notes.append(f"The peak memory could not be estimated: {first_line(error)}.")

    def report(self) -> dict[str, Any]:
        match self._found:
            case [(before, was_exact, assumed), (after, is_exact, assuming)]:
                pair = {"before": before, "after": after}
                return {"peak_bytes": {**pair, "exact": was_exact and is_exact, "assuming": assuming or assumed}}
            case _:
                return {}


def _peak(module: Module, interface: Interface) -> tuple[int, bool, str] | None:
    """The peak, whether it is exact, and if not a few words on what was assumed. Unknown dimensions count as 1."""
    from ..memory.exact import estimate_exact
    from ..memory.size_interpreter import UNKNOWN_SIZE

    if not (interface.fetches or interface.targets):
        return None
    fetches = [f"{value.node.name}:{value.index}" for value in map(module.graph.value, interface.fetches)]
    try:
        found = estimate_exact(module, fetches, targets=[f"^{name}" for name in interface.targets], executor=False)
    except Error:
        return None
    if any(assumption.text == UNKNOWN_SIZE for assumption in found.assumptions):
        return None
    shapes = found.unsettled.values()
    only_batch = all(shape is not None and None not in shape[1:] for shape in shapes)
    words = ["batch of 1" if only_batch else "unknown sizes as 1"] if shapes else []
    words += ["roughly"] if len(found.assumptions) > len(words) else []
    return found.peak_bytes, found.exact, ", ".join(words)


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
