"""Walks in dependency order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import TYPE_CHECKING, TypeVar

from ..errors import GraphError
from .node import MERGES, NEXT_ITERATIONS, Node

if TYPE_CHECKING:
    from .graph import Graph

T = TypeVar("T")


def forward_sources(node: Node) -> list[Node]:
    """A node's sources, less a loop's back edge: the only edge that may close a cycle."""
    sources = node.sources()
    return [source for source in sources if source.op not in NEXT_ITERATIONS] if node.op in MERGES else sources


def topological(roots: Iterable[Node], sources: Callable[[Node], list[Node]] = forward_sources) -> list[Node]:
    """The roots and all that `sources` leads to, each after its sources. What is in order already stays as it is."""
    done: dict[Node, None] = {}
    for root in roots:
        _visit(root, sources, done)
    return list(done)


def fill_upstream(
    known: dict[Node, T], root: Node, sources: Callable[[Node], list[Node]], compute: Callable[[Node], T]
) -> None:
    """Compute the entry of the root and of all that `sources` leads to, each after those of its sources."""
    pending, waiting = [root], set[Node]()
    while pending:
        node = pending[-1]
        if node not in known:
            if node in waiting:
                waiting.remove(node)
            elif missing := list(filterfalse(known.__contains__, sources(node))):
                waiting.add(node)
                if not waiting.isdisjoint(missing):
                    topological([node], sources)  # it names the cycle
                pending += missing
                continue
            known[node] = compute(node)
        pending.pop()


def _visit(root: Node, sources: Callable[[Node], list[Node]], done: dict[Node, None]) -> None:
    if root in done:
        return
    first = sources(root)
    for source in first:
        if source not in done:
            break
    else:
        done[root] = None
        return
    path, stack = {root: iter(first)}, [root]
    while stack:
        for source in path[stack[-1]]:
            if source not in done:
                if source in path:
                    raise _cycle(stack[stack.index(source) :])
                path[source] = iter(sources(source))
                stack.append(source)
                break
        else:
            del path[stack[-1]]
            done[stack.pop()] = None


class Order:
    """A graph's topological order, mended from the journal rather than found afresh."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._nodes: list[Node] = []
        self._changes = graph.changes()

    def current(self) -> list[Node]:
        if touched := self._changes.take():
            known, self._nodes = self._nodes, []  # a cycle raises, and then nothing is known
            self._mend(known, set(touched))
        elif len(self._nodes) < len(self._graph):
            self._mend([], set())
        return list(self._nodes)

    def _mend(self, known: list[Node], touched: set[Node]) -> None:
        """Update the order after edits. A node whose edges are unchanged still comes after its sources."""
        done: dict[Node, None] = {}
        for node in known:
            if node not in touched:
                done[node] = None
            elif node.alive:
                _visit(node, forward_sources, done)
        if len(done) < len(self._graph):
            for node in self._graph.nodes.values():
                _visit(node, forward_sources, done)
        self._nodes = list(done)


def reachable(roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]] = Node.sources) -> dict[Node, None]:
    """The roots and all that they need, as an ordered set."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for neighbour in neighbours(pending.pop()):
            if neighbour not in found:
                found[neighbour] = None
                pending.append(neighbour)
    return found


def _cycle(nodes: list[Node]) -> GraphError:
    names = [repr(node.name) for node in reversed(nodes)]
    shown = " -> ".join([*names[:8], *(["..."] if len(names) > 8 else []), names[0]])
    return GraphError(f"The graph has a cycle: {shown}. Only a NextIteration into a Merge may close one.")
