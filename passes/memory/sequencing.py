"""Writes a lean order into the main graph, as far as that is safe and lowers the peak."""

from __future__ import annotations

from collections.abc import Callable

from ... import Context, Error, Graph, Node, TensorType, Value, estimate_memory
from ...analysis import PLACEHOLDERS, MemoryProfile, memory_profile, reachable
from .gates import gates
from .safety import Safety

BATCHES = (16, 1, 1024)  # the order is for the first of these that the graph takes, and is checked at all of them
Shapes = dict[Value, tuple[int, ...]]


def sequence(graph: Graph, context: Context) -> None:
    fetches, targets = _purpose(graph)
    # A tensor that may be fed or not counts as computed, so that the order holds for every edge of the graph.
    nodes = reachable([*(value.node for value in fetches), *targets])
    inputs = [node.outputs[0] for node in nodes if node.op in PLACEHOLDERS]
    trials: list[Shapes] = []
    for batch in BATCHES:
        if (shapes := {value: _shape(value, batch) for value in inputs}) not in trials:
            trials.append(shapes)

    def profile() -> MemoryProfile:
        return _first_that_fits(trials, lambda types: memory_profile(graph, types, fetches, targets))

    try:
        edges = _edges(profile())
    except Error as error:
        context.note(f"The memory pass changed nothing, since the graph cannot be planned. {error}")
        return
    if not edges:
        return
    before = _peaks(graph, trials, fetches, targets)
    with graph.rewrite("hold_back") as step:
        while edges:  # with fewer orders to choose from, the search may find a better one
            for source, node in edges:
                graph.add_control(node, source)
            edges = _edges(profile())
        # The search is a heuristic, and its order is for one guess at the unknown sizes.
        if any(after > earlier for after, earlier in zip(_peaks(graph, trials, fetches, targets), before, strict=True)):
            step.undo()
            context.note("The memory pass changed nothing, since its order would raise an estimate at some batch size.")


def _purpose(graph: Graph) -> tuple[list[Value], list[Node]]:
    """The fetches and targets that the model is for, which leaves out its saver and its initializers."""
    fetches, targets = graph.module.outputs, graph.module.targets
    if fetches or targets:
        return [graph.value(name) for name in fetches], [graph[name] for name in targets]
    kept = [node for node in graph if node.preserved]
    values = [value for node in kept for value in node.outputs if value.fetched]
    return values, [node for node in kept if not node.fed and not any(value.fetched for value in node.outputs)]


def _first_that_fits(
    trials: list[Shapes], profile_for: Callable[[dict[Value, TensorType]], MemoryProfile]
) -> MemoryProfile:
    *preferred, last = ({value: TensorType(value.dtype, shape) for value, shape in own.items()} for own in trials)
    for types in preferred:
        try:
            return profile_for(types)
        except Error:
            continue
    return profile_for(last)


def _edges(profile: MemoryProfile) -> list[tuple[Node, Node]]:
    safety = Safety(profile.graph)
    nodes = {number: node for number, node in enumerate(profile.nodes) if node}  # the rest are loops

    def allowed(first: int, later: int) -> bool:
        return first in nodes and later in nodes and safety.may_wait(nodes[later], nodes[first])

    return [(nodes[first], nodes[later]) for first, later in gates(profile.tasks, allowed)]


def _shape(placeholder: Value, batch: int) -> tuple[int, ...]:
    """A first dimension that is unknown is taken for the batch, and any other for a typical size."""
    declared = (None, None) if placeholder.shape is None else placeholder.shape
    return tuple((BATCHES[0] if axis else batch) if size is None else size for axis, size in enumerate(declared))


def _peaks(graph: Graph, trials: list[Shapes], fetches: list[Value], targets: list[Node]) -> list[int]:
    """By both estimators, at several batch sizes."""
    names, ends = [_full_name(value) for value in fetches], [f"^{node.name}" for node in targets]
    peaks: list[int] = []
    for trial in trials:
        shapes = {_full_name(value): shape for value, shape in trial.items()}
        for method in ("exact", "classic"):
            try:
                peaks.append(
                    estimate_memory(graph.module, names, targets=ends, shapes=shapes, method=method).peak_bytes
                )
            except Error:  # the graph does not take this batch size
                peaks.append(0)
    return peaks


def _full_name(value: Value) -> str:
    """With its port, so that no signature's key is taken for it."""
    return f"{value.node.name}:{value.index}"
