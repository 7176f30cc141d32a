"""Keeps a repeated node from seeing a variable that the step has updated since the node first ran."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property

from ... import Effects, Graph, Node, Value
from ...analysis import MERGES, is_volatile, reachable, variable_key
from ...tensors import dtypes
from .chain import Conditions

_ANY = "any variable"


class Writers:
    """A view of a reference variable shows later writes, so its writers must wait for the repeats of its readers.

    What was read from a resource variable stays as it is. Its writers wait too, or else they would copy the variable.
    """

    def __init__(self, graph: Graph, run: Collection[Node], ordered: Sequence[Node]) -> None:
        """`ordered` are the nodes of the run that will be put in one order."""
        self._graph = graph
        self._of: dict[Hashable, list[Node]] = {}
        for node in graph:
            if node in run and not node.pure and node.effects & (Effects.WRITES | Effects.UNKNOWN):
                for variable in _written(node):
                    self._of.setdefault(variable, []).append(node)
        self._early = reachable(source for node in ordered for source in node.sources()) if self._of else {}
        self._bits = {node: 1 << at for at, node in enumerate(node for own in self._of.values() for node in own)}

    def allow_repeating(self, node: Node) -> bool:
        """Whether each write that it could see comes before it, or can be put off."""
        volatile = [value for value in node.inputs if is_volatile(value)]
        if volatile and self._graph.name:  # the writer may be in a caller
            return False
        return all(
            self._can_wait(writer, node) or self._before[node] & self._bits[writer]
            for writer in self._writers(volatile)
        )

    def to_put_off(self, node: Node) -> list[Node]:
        """The writers that should wait for a repeat of the node."""
        return [writer for writer in self.last_writers(node) if self._can_wait(writer, node)]

    def last_writers(self, node: Node) -> list[Node]:
        """The writers of the variables whose values it reads, if nothing that is ordered follows them."""
        values = [value for value in node.inputs if self._of and value.dtype != dtypes.RESOURCE]
        seen = [value for value in values if _variable(value) != _ANY or is_volatile(value)]
        return [writer for writer in self._writers(seen) if writer not in self._early]

    def _writers(self, values: list[Value]) -> list[Node]:
        variables = [_variable(value) for value in values]
        keys = self._of if _ANY in variables else [*variables, _ANY] if variables else []
        return list(dict.fromkeys(writer for key in keys for writer in self._of.get(key, ())))

    def _can_wait(self, writer: Node, node: Node) -> bool:
        """Whether the writer can be delayed: it must follow the node already, and nothing ordered may follow it."""
        follows = self._after[node] & self._bits[writer]
        return bool(follows) and writer not in self._early and self._conditions.may_wait(writer, node)

    @cached_property
    def _conditions(self) -> Conditions:
        return Conditions(self._graph)

    @cached_property
    def _before(self) -> dict[Node, int]:
        found: dict[Node, int] = {}
        for node in self._graph.order():
            found[node] = self._bits.get(node, 0)
            for source in node.sources():
                found[node] |= found.get(source, 0)
        return found

    @cached_property
    def _after(self) -> dict[Node, int]:
        found: dict[Node, int] = {}
        for node in reversed(self._graph.order()):
            found[node] = self._bits.get(node, 0)
            for consumer in node.consumers():
                found[node] |= found.get(consumer, 0)
        return found


def _written(node: Node) -> set[Hashable]:
    """A call, or an op that is not known, may write to anything."""
    if node.callees() or not node.info.known:
        return {_ANY}
    return {_variable(value) for value in node.inputs if value.is_reference or value.dtype == dtypes.RESOURCE}


def _variable(value: Value) -> Hashable:
    """The variable whose buffer or handle a value is."""
    node = value.node
    while node.inputs and (node.info.aliases == 0 or node.op == "ReadVariableOp") and node.op not in MERGES:
        value = node.inputs[0]
        node = value.node
    if value.dtype == dtypes.RESOURCE:
        return value
    return variable_key(node) if value.is_reference and "shared_name" in node.attrs else _ANY
