"""The peak that `optimize` reports before and after, where it is quick to find."""

from __future__ import annotations

from collections.abc import Mapping

from ...graph import Effects, Error, Graph, Module
from ...graph.node import ENTERS
from ..interface import Interface
from .exact import estimate_exact
from .walk import UNKNOWN_SIZE

MAX_NODES = 5_000  # with every call written out
_LOOPS = (*ENTERS, "While", "StatelessWhile")


def peak_for_summary(module: Module, interface: Interface) -> tuple[int, bool, str] | None:
    """The peak, whether it is exact, and if not a few words on what was assumed. Unknown dimensions count as 1."""
    if not (interface.fetches or interface.targets) or not _is_quick(module):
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


def _is_quick(module: Module) -> bool:
    """A loop costs as much as its iterations do."""
    if len(module.graph) > MAX_NODES or any(graph.has(*_LOOPS) for graph in module.graphs()):
        return False
    sizes: dict[str, int] = {}
    for function in reversed(module.called()):
        sizes[function.name] = MAX_NODES if function.body is None else _size(function.body, sizes)
    return _size(module.graph, sizes) <= MAX_NODES


def _size(graph: Graph, functions: Mapping[str, int]) -> int:
    """A function that has no size yet is recursive."""
    calls = (node for node in graph if node.row.effects is Effects.CALLS)
    return len(graph) + sum(functions.get(name, MAX_NODES) for node in calls for name in node.callees())
