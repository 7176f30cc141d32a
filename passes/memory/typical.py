"""The run that a pass plans for when no one has said how large the inputs are."""

from __future__ import annotations

import contextlib

from ... import Error, Graph, Node, TensorType, Value
from ...analysis import PLACEHOLDERS, MemoryProfile, memory_profile, reachable

BATCHES = (16, 1, 1024)  # a plan is for the first of these that the graph takes


class TypicalRun:
    """A tensor that may be fed or not counts as computed, so that an order holds for every edge of the graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.fetches, self.targets = _purpose(graph)
        nodes = reachable([*(value.node for value in self.fetches), *self.targets])
        inputs = [node.outputs[0] for node in nodes if node.op in PLACEHOLDERS]
        self.shapes: list[
            dict[Value, tuple[int, ...]]
        ] = []  # of the inputs, at each batch size that makes a difference
        for batch in BATCHES:
            if (shapes := {value: _shape(value, batch) for value in inputs}) not in self.shapes:
                self.shapes.append(shapes)

    def profile(self) -> MemoryProfile:
        *preferred, last = ({value: TensorType(value.dtype, own[value]) for value in own} for own in self.shapes)
        for types in preferred:
            with contextlib.suppress(Error):
                return memory_profile(self.graph, types, self.fetches, self.targets)
        return memory_profile(self.graph, last, self.fetches, self.targets)


def _purpose(graph: Graph) -> tuple[list[Value], list[Node]]:
    """The fetches and targets that the model is for, which leaves out its saver."""
    fetches, targets = graph.module.outputs, graph.module.targets
    if fetches or targets:
        return [graph.value(name) for name in fetches], [graph[name] for name in targets]
    kept = [node for node in graph if node.preserved]
    values = [value for node in kept for value in node.outputs if value.fetched]
    return values, [node for node in kept if not node.fed and not any(value.fetched for value in node.outputs)]


def _shape(placeholder: Value, batch: int) -> tuple[int, ...]:
    """A first dimension that is unknown is taken for the batch, and any other for a typical size."""
    declared = (None, None) if placeholder.shape is None else placeholder.shape
    return tuple((BATCHES[0] if axis else batch) if size is None else size for axis, size in enumerate(declared))
