"""Changes that belong together, and those among them that are alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import TypeAlias

from ..ir.node import Node
from ..ir.topological import reachable
from .changes import Change, Comparison, GraphPair, subject

Hunk: TypeAlias = list[Change]
MAX_READERS = 4  # a node with more would tie unrelated changes together


def grouped_hunks(found: Comparison) -> list[list[Hunk]]:
    """Hunks with the same changes to the same ops form a group. The groups with the most changes come first."""
    groups: dict[Hashable, list[Hunk]] = {}
    for pair in found.graphs:
        for hunk in _hunks(pair):
            groups.setdefault(frozenset(Counter(map(_likeness, hunk)).items()), []).append(hunk)
    return sorted(groups.values(), key=lambda group: -len(group) * len(group[0]))


def _likeness(change: Change) -> Hashable:
    return change.before and change.before.op, change.after and change.after.op, change.aspects, change.attributes


def _hunks(pair: GraphPair) -> Iterator[Hunk]:
    """A node that comes, goes or gets another value joins the changed nodes that read it.

    One that is only rewired ends its hunk, or a whole chain of layers would be one.
    """
    changes = {node: change for change in pair.changes for node in (change.before, change.after) if node}
    links: dict[Node, list[Node]] = {subject(change): [] for change in pair.changes}
    for node, change in changes.items():
        for other in filter(None, map(changes.get, _joined(node, change))):
            links[subject(change)].append(subject(other))
            links[subject(other)].append(subject(change))
    seen: set[Node] = set()
    for start in links:
        if start not in seen:
            members = reachable([start], links.__getitem__)
            seen.update(members)
            yield [changes[node] for node in members]


def _joined(node: Node, change: Change) -> list[Node]:
    if change.before and change.after and (node.inputs or not change.aspects):
        return []
    readers = [reader for value in node.outputs for reader in value.readers] or list(node.control_users)
    return readers if len(readers) <= MAX_READERS else []
