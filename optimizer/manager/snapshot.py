"""Rollback for third-party passes, which may assign to a node's fields where they should have asked its graph.

The journal cannot undo what it never saw, so for these passes alone the manager notes how things stood.
"""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from ...graph import Module, Node
from ...graph.errors import GraphError
from ...graph.ir import edits
from ...graph.ir.node import NO_EDGES

_FIELDS = ("name", "op", "info", "attrs", "device", "extra", "inputs", "outputs")
_fields = attrgetter(*_FIELDS)


class Snapshot:
    def __init__(self, module: Module) -> None:
        self._journal = module.journal
        self._position = module.journal.position
        self._owners = [(owner, dict(vars(owner))) for owner in (module, *module.called())]
        self._graphs = {graph: list(graph) for graph in module.graphs()}
        self._nodes = {node: (_fields(node), dict(node.controls)) for nodes in self._graphs.values() for node in nodes}

    def values_of(self, field: str) -> list[Any]:
        """What each node held in this field."""
        position = _FIELDS.index(field)
        return [fields[position] for fields, _ in self._nodes.values()]

    def check(self) -> None:
        """Raise if a node has changed without the journal's knowledge."""
        journaled = set(self._journal.touched(self._position))
        for node, (fields, controls) in self._nodes.items():
            same = all(a is b or (type(a) is str and a == b) for a, b in zip(_fields(node)[:-1], fields, strict=False))
            if node not in journaled and not (same and node.controls == controls):
                raise GraphError(f"it assigned to a field of the node {fields[0]!r}; build a new node and use replace")

    def restore(self) -> None:
        for primitive, target, key, displaced in reversed(list(self._journal.edits(self._position))):
            if not isinstance(target, Node):
                primitive(target, key, displaced)
        for owner, state in self._owners:
            vars(owner).update(state)
        for graph in self._graphs:
            for node in graph:
                node.alive = False
            graph.edited += graph
            graph.module.edited_calls += graph.module.calls_in(graph)
            self._journal.edited += graph
            graph.types.clear()
            graph.nodes.clear()
            graph.by_op.clear()
        for node, (fields, controls) in self._nodes.items():
            _reset(node, fields)
            node.controls = controls or NO_EDGES
        for node in self._nodes:
            edits.presence(node, None, True)
        self._journal.truncate(self._position)


def _reset(node: Node, fields: tuple[Any, ...]) -> None:
    for name, value in zip(_FIELDS, fields, strict=True):
        setattr(node, name, value)
    node.graph.wide_inputs.pop(node, None)
    node.control_users = NO_EDGES
    for value in node.outputs:
        value.readers = NO_EDGES
