"""Facts about a function together with all that it calls, cached until one of those bodies is edited."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..registry.op import Effects

if TYPE_CHECKING:
    from .function import Function
    from .graph import Graph

_T = TypeVar("_T")
# In a function's body these are its own affair, and no effect of calling it.
_INTERNAL_EFFECTS = Effects.CALLS | Effects.CONTROL


class Summaries:
    """The cache of function summaries. The primitive edits call `forget`, so none is ever stale."""

    def __init__(self) -> None:
        self.known: dict[str, dict[object, Any]] = {}  # by the function's name, then by what computed it
        self._callers: dict[str, set[str]] = {}  # the functions whose summaries rest on each name

    def of(self, root: Function, summarize: Callable[[Function, dict[str, _T]], _T]) -> _T:
        """A function's summary.

        `summarize` gets the function and its callees' summaries, less those that are missing or lead back to it.
        """
        known, functions = self.known, root.module.functions
        if summarize in known.get(root.name, ()):
            return known[root.name][summarize]
        seen: set[Function] = set()
        stack: list[tuple[Function, Sequence[str] | None]] = [(root, None)]
        while stack:
            function, callees = stack.pop()
            if callees is not None:
                below = {name: known[name][summarize] for name in callees if summarize in known.get(name, ())}
                summary = summarize(function, below)
                known.setdefault(function.name, {})[summarize] = summary
                for name in callees:
                    self._callers.setdefault(name, set()).add(function.name)
            elif function not in seen and summarize not in known.get(function.name, ()):
                seen.add(function)
                callees = mentioned(function)
                stack += [(function, callees), *((functions[name], None) for name in callees if name in functions)]
        return known[root.name][summarize]

    def forget(self, name: str) -> None:
        """Drop the summaries of a function and of all that lead to it."""
        pending = [name]
        while pending:
            name = pending.pop()
            self.known.pop(name, None)
            pending += self._callers.pop(name, ())


def mentioned(function: Function) -> list[str]:
    return function.callees() if function.body is None else mentioned_in(function.body)


def mentioned_in(graph: Graph) -> list[str]:
    """The names that a graph's nodes call, whether or not the module has such functions."""
    module = graph.module
    nodes = module.calls_in(graph)
    missing = [node.op for node in nodes if not module.op_info(node.op).known]
    return list(dict.fromkeys([*(name for node in nodes for name in node.callees()), *missing]))


def call_effects(function: Function, callees: dict[str, Effects]) -> Effects:
    """The effects of calling a function."""
    functions, effects = function.module.functions, _own_effects(function)
    for found in callees.values():
        effects |= found
    if len(callees) < len(mentioned(function)):  # it recurses, or calls a function that is missing
        for other in function.module.called([function.name]):
            effects |= _own_effects(other) if all(name in functions for name in mentioned(other)) else Effects.UNKNOWN
    return effects


def _own_effects(function: Function) -> Effects:
    if function.body is None:
        return Effects.UNKNOWN
    effects = Effects.NONE
    for op, nodes in function.body.by_op.items():
        if nodes and op not in ("_Arg", "_Retval"):
            effects |= function.module.op_info(op).effects
    return effects & ~_INTERNAL_EFFECTS
