"""Writes the executor's order into the main graph, as far as that is safe and lowers the peak."""

from __future__ import annotations

from collections.abc import Sequence

from ... import Context, Error, Graph, Node, TensorType, Value
from ...analysis import PLACEHOLDERS
from ...graph.errors import ShapeError
from ...optimizer.config.parse import ShapeSpec
from ...optimizer.interface.preserve import marked
from ...optimizer.memory.classic import estimate_classic
from ...optimizer.memory.exact import estimate_exact
from ...optimizer.runtime.feeds import declared_shape
from ...optimizer.runtime.planning.prune import Selection
from ...optimizer.runtime.planning.schedule import GUESSED_DIM, Schedule
from ...tensors import dims
from .gates import gates
from .safety import Safety

CHECKED_BATCHES = (1, GUESSED_DIM, 1024)


def sequence(graph: Graph, context: Context) -> None:
    fetches, targets = _purpose(graph)
    # A tensor that may be fed or not counts as computed, so that the order holds for every edge of the graph.
    nodes = Selection.of(graph, (), fetches, targets, whole=True).nodes
    inputs = [node.outputs[0] for node in nodes if node.op in PLACEHOLDERS]
    selection = Selection.of(graph, inputs, fetches, targets, whole=True)
    try:
        edges = _edges(selection)
        before = _peaks(selection, targets) if edges else []
    except Error as error:
        context.note(f"The memory pass changed nothing, since the graph cannot be planned. {error}")
        return
    if not edges:
        return
    start = graph.journal.position
    while edges:  # with fewer orders to choose from, the executor's search may find a better one
        for source, node in edges:
            graph.add_control(node, source)
            graph.journal.commit("hold_back", node)
        edges = _edges(selection)
    # The executor's search is a heuristic, and its order is for one guess at the unknown sizes.
    if any(after > earlier for after, earlier in zip(_peaks(selection, targets), before, strict=True)):
        graph.journal.rollback(start)
        context.note("The memory pass changed nothing, since its order would raise an estimate at some batch size.")


def _purpose(graph: Graph) -> tuple[list[Value], list[Node]]:
    """The fetches and targets that the model is for, which leaves out its saver and its initializers."""
    fetches, targets = graph.module.outputs, graph.module.targets
    if not (fetches or targets):
        kept = marked(graph)
        fetches, targets = kept.fetches, kept.targets
    return [graph.value(name) for name in fetches], [graph[name] for name in targets]


def _edges(selection: Selection) -> list[tuple[Node, Node]]:
    fed = {value: TensorType(value.dtype, _shape(value, GUESSED_DIM)) for value in selection.fed}
    schedule, safety = Schedule(selection, fed), Safety(selection.graph)
    tasks = schedule.blocks[()]
    nodes = {number: task for number, task in enumerate(tasks) if isinstance(task, Node)}  # the rest are loops

    def allowed(first: int, later: int) -> bool:
        return first in nodes and later in nodes and safety.may_wait(nodes[later], nodes[first])

    return [(nodes[first], nodes[later]) for first, later in gates(schedule.problem(tasks), allowed)]


def _shape(placeholder: Value, batch: int) -> ShapeSpec | None:
    """A first dimension that is unknown is taken for the batch."""
    declared = declared_shape(placeholder)
    shape = None if declared is None else tuple(map(dims.known, declared))
    return (batch, *shape[1:]) if shape and shape[0] is None else shape


def _peaks(selection: Selection, targets: Sequence[Node]) -> list[int]:
    """By both estimators, at several batch sizes."""
    module = selection.graph.module
    fetches, ends = [_full_name(value) for value in selection.fetches], [f"^{node.name}" for node in targets]
    trials = (tuple((_full_name(v), _shape(v, batch)) for v in selection.fed) for batch in CHECKED_BATCHES)
    peaks: list[int] = []
    for feeds in map(dict, dict.fromkeys(trials)):
        try:
            exact = estimate_exact(module, fetches, feeds, targets=ends, file_order=False)
            peaks += exact.peak_bytes, estimate_classic(module, fetches, feeds, targets=ends).peak_bytes
        except ShapeError:  # the graph does not take this batch size
            peaks += 0, 0
    return peaks


def _full_name(value: Value) -> str:
    """With its port, so that no signature's key is taken for it."""
    return f"{value.node.name}:{value.index}"
