"""Settles the order of accesses to state that no edge orders, so that no result depends on the plan's order.

Where a graph leaves it open, reads go before writes, and writes go in the file's order.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from ....graph import Effects, Node, Value
from ....graph.tensors import dtypes
from .buffer_sharing import Sharing
from .order_search import by_priority

_WORLD = "world"  # what a writer without a handle writes to: the terminal, say
_GENERATORS = "generators"  # those in functions, which their callers share
Accesses = dict[Hashable, bool]  # for each piece of state, whether it is written


def accesses(node: Node, sharing: Sharing) -> Accesses:
    """The state that a node touches, and whether it writes each.

    A value that shares a reference variable's buffer shows later writes, so using it is a read too.
    """
    writes = _writes(node)
    found: Accesses = {}
    for value in node.inputs:
        origin = sharing.origin(value)
        if origin.is_reference or origin.dtype == dtypes.RESOURCE:
            written = writes and (value.is_reference or not origin.is_reference)
            found[_identity(origin)] = written or found.get(_identity(origin), False)
    if writes and not any(found.values()):
        found[_WORLD] = True
    if _calls_for_draws(node):
        found[_GENERATORS] = True
    return found


def may_race(node: Node) -> bool:
    """Whether the node's place in the order may change another node's result."""
    return _writes(node) or _calls_for_draws(node)


def settle(sources: list[list[int]], touched: Mapping[int, Accesses]) -> None:
    """Add to each task's `sources` whatever must go before it for the sake of the state that both touch."""
    writers = {task for task, own in touched.items() if any(own[state] for state in own if state != _GENERATORS)}
    if not any(any(own.values()) for own in touched.values()):
        return
    last_write: dict[Hashable, int] = {}
    reads: dict[Hashable, list[int]] = {}
    priorities: Sequence[int] = [task + len(sources) * (task in writers) for task in range(len(sources))]
    for task in by_priority(sources, priorities):
        for state, written in touched.get(task, {}).items():
            if state in last_write:
                sources[task].append(last_write[state])
            if written:
                sources[task] += reads.pop(state, ())
                last_write[state] = task
            else:
                reads.setdefault(state, []).append(task)


def _writes(node: Node) -> bool:
    return not node.info.pure and bool(node.effects & (Effects.WRITES | Effects.UNKNOWN))


def _calls_for_draws(node: Node) -> bool:
    return node.info.effects is Effects.CALLS and Effects.RANDOM in node.effects


def _identity(origin: Value) -> Hashable:
    attrs = origin.node.attrs
    return (attrs.get("container"), name) if (name := attrs.get("shared_name")) else origin
