"""What a comparison finds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from attrs import define, field, frozen

from ..graph import Graph
from ..node import Node

FORMAT_VERSION = 1
BOUNDARY_OPS = ("_Arg", "_Retval")  # a function's arguments and results, which a file does not hold as nodes
Status: TypeAlias = Literal["added", "removed", "changed", "renamed"]
Kind: TypeAlias = Literal["function", "signature", "variable", "asset"]
KINDS: tuple[Kind, ...] = ("function", "signature", "variable", "asset")


@define(eq=False, repr=False)
class Change:
    """A node that differs. `node` is as it is afterwards, or as it last was."""

    node: Node
    before: Node | None
    after: Node | None
    aspects: tuple[str, ...] = ()  # of "op", "inputs", "controls", "attributes" and "device"
    attributes: tuple[str, ...] = ()
    largest_difference: float | None = None  # between tensors of numbers that have one type and shape

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def function(self) -> str:
        """Empty for the main graph."""
        return self.node.graph.name

    @property
    def status(self) -> Status:
        if self.before is None:
            return "added"
        if self.after is None:
            return "removed"
        return "changed" if self.aspects else "renamed"

    @property
    def report(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": self.name, "op": self.node.op, "function": self.function or None}
        if self.before and self.after:
            entry.update(old_name=self.before.name, old_op=self.before.op)
            entry.update(aspects=list(self.aspects), attributes=list(self.attributes))
            entry.update(largest_difference=_json_number(self.largest_difference))
        return entry

    def __repr__(self) -> str:
        return f"<{self.status} {self.node!r}>"


@frozen
class Remark:
    """A difference in something other than a node."""

    kind: Kind
    name: str
    status: Status
    detail: str = ""
    largest_difference: float | None = None

    @property
    def report(self) -> dict[str, Any]:
        largest = _json_number(self.largest_difference)
        return {"name": self.name, "status": self.status, "detail": self.detail, "largest_difference": largest}


@frozen(eq=False)
class GraphPair:
    """The two main graphs, or two versions of a function's body. A function may be on one side only."""

    before: Graph | None
    after: Graph | None
    twins: Mapping[Node, Node]  # each matched node's counterpart, in both directions
    changes: list[Change]

    @property
    def name(self) -> str:
        return next(graph.name for graph in (self.after, self.before) if graph is not None)


@define(eq=False, repr=False)
class Diff:
    """How two modules differ; false if they do not. `nodes_before - len(removed) + len(added)` is `nodes_after`.

    A node may be both renamed and changed.
    """

    graphs: list[GraphPair]
    remarks: list[Remark]
    nodes_before: int = field(init=False)
    nodes_after: int = field(init=False)
    added: list[Change] = field(init=False)
    removed: list[Change] = field(init=False)
    changed: list[Change] = field(init=False)
    renamed: list[Change] = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.nodes_before = sum(node_count(pair.before) for pair in self.graphs)
        self.nodes_after = sum(node_count(pair.after) for pair in self.graphs)
        changes = [change for pair in self.graphs for change in pair.changes]
        self.added = [c for c in changes if c.before is None and c.node.op not in BOUNDARY_OPS]
        self.removed = [c for c in changes if c.after is None and c.node.op not in BOUNDARY_OPS]
        self.changed = [c for c in changes if c.aspects]
        self.renamed = [c for c in changes if c.before and c.after and c.before.name != c.after.name]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.renamed or self.remarks)

    @property
    def report(self) -> dict[str, Any]:
        """As `--json` prints it."""
        nodes = {"added": self.added, "removed": self.removed, "changed": self.changed, "renamed": self.renamed}
        return {
            "format_version": FORMAT_VERSION,
            "different": bool(self),
            "nodes": {"before": self.nodes_before, "after": self.nodes_after},
            **{status: [change.report for change in changes] for status, changes in nodes.items()},
            **{f"{kind}s": [remark.report for remark in self.remarks if remark.kind == kind] for kind in KINDS},
        }

    def __repr__(self) -> str:
        counts = f"{len(self.removed)} removed, {len(self.added)} added, {len(self.changed)} changed"
        return f"<Diff: {counts}, {len(self.renamed)} renamed>"


def node_count(graph: Graph | None) -> int:
    return 0 if graph is None else len(graph) - len(graph.find(*BOUNDARY_OPS))


def _json_number(number: float | None) -> float | str | None:
    """JSON has no infinity."""
    return number if number is None or math.isfinite(number) else str(number)
