"""What the runtimes that may read the result need the passes to leave alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from .node import Node, Value

if TYPE_CHECKING:
    from .graph import Graph

MAX_REPLACED = 32  # nodes; a rule's pattern is smaller


class Replacement:
    """What a rule offers for `node`: a `value` for its first used output, and the nodes that it `built` for that."""

    def __init__(self, node: Node, values: Sequence[Value], built: Sequence[Node]) -> None:
        self.node, self.value, self.built = node, values[0], built
        self._kept = {*values, *(value for new in built for value in new.inputs)}

    @cached_property
    def replaced(self) -> list[Node]:
        """The node, and the sources that the replacement bypasses."""
        found = [self.node]
        for node in found:
            bypassed = dict.fromkeys(v.node for v in node.inputs if v not in self._kept and v.node not in found)
            found += list(bypassed)[: MAX_REPLACED - len(found)]
        return found

    def brought_in(self, ops: Collection[str]) -> list[Node]:
        """The built nodes with any of these ops, unless they only rebuild a replaced node of the same op."""
        return [new for new in self.built if new.op in ops and all(old.op != new.op for old in self.replaced)]


class Restraints:
    """One runtime's limits on rewriting one graph. This class allows everything; a Target's subclass overrides it.

    An instance lasts for one run of one pass, so it may cache what it learns of the whole graph.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def spared(self) -> Collection[Node]:
        """The nodes that must stay as they are spelled: no rule is tried on them, and none is merged."""
        return ()

    def objection(self, replacement: Replacement) -> str | None:
        """Why a rule may not make this replacement. It is asked for each one, so it must look only nearby."""
        return None

    def has_op(self, op: str) -> bool:
        """Whether a pass that can choose between two ops may write this one."""
        return True

    def may_fold(self, node: Node) -> bool:
        return True

    def merge_keys(self) -> Mapping[Node, Hashable]:
        """Two equal nodes are merged only if they have the same key here, or none."""
        return {}

    def may_merge(self, node: Node, other: Node) -> bool:
        return True

    def keeps_input(self, node: Node, position: int) -> bool:
        """Whether this input of a call, a conditional or a loop must stay, even if its functions do not need it."""
        return False

    def needs(self, *ops: str) -> bool:
        """Whether an output needs a node with one of these ops. Other nodes must have no bearing on a rewrite."""
        return self.is_needed(*self.graph.find(*ops))

    def is_needed(self, *nodes: Node) -> bool:
        """Whether an output needs any of these nodes."""
        graph, module = self.graph, self.graph.module
        named = () if graph.name else (*module.outputs, *module.targets)
        outputs = {name.partition(":")[0] for name in named} or graph.preserved
        pending, seen = list(nodes), set(nodes)
        while pending:
            node = pending.pop()
            if node.name in outputs or node.op == "_Retval":
                return True
            fresh = [consumer for consumer in node.consumers() if consumer not in seen]
            seen.update(fresh)
            pending += fresh
        return False


class Held(Restraints):
    """Leaves these nodes of the main graph as they are."""

    def __init__(self, graph: Graph, names: Collection[str]) -> None:
        super().__init__(graph)
        self._nodes = {graph[name] for name in names if not graph.name and name in graph}

    def spared(self) -> Collection[Node]:
        return self._nodes

    def may_fold(self, node: Node) -> bool:
        return node not in self._nodes


class _Combined(Restraints):
    """Allows what all of several runtimes allow."""

    def __init__(self, graph: Graph, parts: list[Restraints]) -> None:
        super().__init__(graph)
        self._parts = parts

    def spared(self) -> Collection[Node]:
        return {node for part in self._parts for node in part.spared()}

    def objection(self, replacement: Replacement) -> str | None:
        for part in self._parts:
            if reason := part.objection(replacement):
                return reason
        return None

    def has_op(self, op: str) -> bool:
        return all(part.has_op(op) for part in self._parts)

    def may_fold(self, node: Node) -> bool:
        return all(part.may_fold(node) for part in self._parts)

    def merge_keys(self) -> Mapping[Node, Hashable]:
        tables = [part.merge_keys() for part in self._parts]
        return {node: tuple(other.get(node) for other in tables) for table in tables for node in table}

    def may_merge(self, node: Node, other: Node) -> bool:
        return all(part.may_merge(node, other) for part in self._parts)

    def keeps_input(self, node: Node, position: int) -> bool:
        return any(part.keeps_input(node, position) for part in self._parts)


class ActiveRestraints:
    """The restraints that hold while one pass runs, made for each graph when it first asks."""

    def __init__(self, kinds: Iterable[Callable[[Graph], Restraints]] = ()) -> None:
        self._kinds = list(kinds)
        self._by_graph: dict[Graph, Restraints] = {}
        self.objections: dict[str, str] = {}  # by rule, why it was first held back

    def of(self, graph: Graph) -> Restraints:
        if graph not in self._by_graph:
            self._by_graph[graph] = _Combined(graph, [kind(graph) for kind in self._kinds])
        return self._by_graph[graph]
