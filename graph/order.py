"""Walks in dependency order."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .errors import GraphError
from .node import MERGES, NEXT_ITERATIONS, Node


def forward_sources(node: Node) -> list[Node]:
    """A node's sources, less a loop's back edge: the only edge that may close a cycle."""
    sources = node.sources()
    return [source for source in sources if source.op not in NEXT_ITERATIONS] if node.op in MERGES else sources


def topological(roots: Iterable[Node], sources: Callable[[Node], list[Node]] = forward_sources) -> list[Node]:
    """The roots and all that `sources` leads to, each after its sources. What is in order already stays as it is."""
    done: dict[Node, None] = {}
    is_done = done.__contains__
    for root in roots:
        if root in done:
            continue
        first = sources(root)
        if all(map(is_done, first)):
            done[root] = None
            continue
        path = {root: iter(first)}
        stack = [root]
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
    return list(done)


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
