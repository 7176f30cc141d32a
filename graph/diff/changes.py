"""What a comparison finds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias

from attrs import define, frozen

from ..ir.function import BOUNDARY_OPS
from ..ir.graph import Graph
from ..ir.node import Node

Status: TypeAlias = Literal["added", "removed", "changed", "renamed"]
Kind: TypeAlias = Literal["function", "python function", "signature", "variable", "asset", "metadata"]


@define(eq=False, repr=False)
class Change:
    """A node that differs. `regraft.diff` hands these out, so every attribute is public."""

    before: Node | None
    after: Node | None
    aspects: tuple[str, ...] = ()  # of "op", "inputs", "controls", "attributes" and "device"
    attributes: tuple[str, ...] = ()
    largest_difference: float | None = None  # between tensors of numbers that have one type and shape

    @property
    def name(self) -> str:
        return subject(self).name

    @property
    def function(self) -> str:
        """Empty for the main graph."""
        return subject(self).graph.name

    @property
    def status(self) -> Status:
        if self.before is None:
            return "added"
        if self.after is None:
            return "removed"
        return "changed" if self.aspects else "renamed"

    def __repr__(self) -> str:
        return f"<{self.status} {subject(self)!r}>"


def subject(change: Change) -> Node:
    """The node as it is afterwards, or as it last was."""
    node = change.after or change.before
    assert node is not None
    return node


@frozen
class Remark:
    """A difference in something other than a node."""

    kind: Kind
    name: str
    status: Status
    detail: str = ""
    largest_difference: float | None = None


@frozen(eq=False)
class GraphPair:
    """The two main graphs, or two versions of a function's body. A function may be on one side only."""

    before: Graph | None
    after: Graph | None
    matches: Mapping[Node, Node]  # each matched node's counterpart, in both directions
    changes: list[Change]

    @property
    def name(self) -> str:
        return next(graph.name for graph in (self.after, self.before) if graph is not None)


class Comparison:
    """How two modules differ; false if they do not. `nodes_before - len(removed) + len(added)` is `nodes_after`.

    A node may be both renamed and changed.
    """

    def __init__(self, graphs: list[GraphPair], remarks: list[Remark]) -> None:
        self.graphs, self.remarks = graphs, remarks
        self.nodes_before = sum(_node_count(pair.before) for pair in graphs)
        self.nodes_after = sum(_node_count(pair.after) for pair in graphs)
        changes = [change for pair in graphs for change in pair.changes]
        self.added = [c for c in changes if c.before is None and subject(c).op not in BOUNDARY_OPS]
        self.removed = [c for c in changes if c.after is None and subject(c).op not in BOUNDARY_OPS]
        self.changed = [c for c in changes if c.aspects]
        self.renamed = [c for c in changes if c.before and c.after and c.before.name != c.after.name]

    @property
    def by_status(self) -> dict[Status, list[Change]]:
        return {"removed": self.removed, "added": self.added, "changed": self.changed, "renamed": self.renamed}

    def __bool__(self) -> bool:
        return any(self.by_status.values()) or bool(self.remarks)


def _node_count(graph: Graph | None) -> int:
    """A file does not hold a function's arguments and results as nodes."""
    return 0 if graph is None else len(graph) - len(graph.find(*BOUNDARY_OPS))
