"""The peak that `optimize` reports before and after, where it is quick to find."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...graph import Error, Module, Node
from ...graph.ir.node import ENTERS, WHILES
from ...graph.ir.topological import reachable
from ..interface.preserve import Interface
from .background import in_background

MAX_NODES = 5_000  # with every call written out
_LOOPS = ENTERS | WHILES


class Peaks:
    """Two estimates cost more than all the passes, so they are made beside the passes and the writing."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._pending: list[Callable[[], Any]] = []

    def start(self, interface: Interface) -> None:
        """Call it before the passes and after them."""
        if _is_quick(self._module, interface):
            self._pending.append(in_background(lambda: _peak(self._module, interface)))

    def report(self) -> dict[str, Any]:
        match [collect() for collect in self._pending]:
            case [[before, was_exact, assumed], [after, is_exact, assuming]]:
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
        found = estimate_exact(module, fetches, targets=[f"^{name}" for name in interface.targets], file_order=False)
    except Error:
        return None
    if any(assumption.text == UNKNOWN_SIZE for assumption in found.assumptions):
        return None
    shapes = found.unsettled.values()
    only_batch = all(shape is not None and None not in shape[1:] for shape in shapes)
    words = ["batch of 1" if only_batch else "unknown sizes as 1"] if shapes else []
    words += ["roughly"] if len(found.assumptions) > len(words) else []
    return found.peak_bytes, found.exact, ", ".join(words)


def _is_quick(module: Module, interface: Interface) -> bool:
    """A loop costs as much as its iterations do."""
    graph = module.graph
    if len(graph) > 10 * MAX_NODES:
        return False
    needed = reachable(
        [*(graph.value(name).node for name in interface.fetches), *map(graph.__getitem__, interface.targets)]
    )
    sizes: dict[str, float] = {}
    for function in reversed(module.called(name for node in needed for name in node.callees())):
        sizes[function.name] = math.inf if function.body is None else _size(function.body, sizes)
    return _size(needed, sizes) <= MAX_NODES


def _size(nodes: Iterable[Node], functions: Mapping[str, float]) -> float:
    """A function that has no size yet is recursive."""
    size = 0.0
    for node in nodes:
        size += math.inf if node.op in _LOOPS else 1 + sum(functions.get(name, math.inf) for name in node.callees())
    return size
