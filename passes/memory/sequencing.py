"""Writes a lean order into the main graph, as far as that is safe and lowers the peak."""

from __future__ import annotations

from ... import Context, Error, Graph, Node, Value, estimate_memory
from ...analysis import MemoryProfile
from .gates import gates
from .safety import Safety
from .typical import TypicalRun


def sequence(graph: Graph, context: Context) -> None:
    run = TypicalRun(graph)
    try:
        edges = _edges(run.profile())
    except Error as error:
        context.note(f"The memory pass changed nothing, since the graph cannot be planned. {error}")
        return
    if not edges:
        return
    before = _peaks(run)
    with graph.rewrite("hold_back") as step:
        while edges:  # with fewer orders to choose from, the search may find a better one
            for source, node in edges:
                graph.add_control(node, source)
            edges = _edges(run.profile())
        # The search is a heuristic, and its order is for one guess at the unknown sizes.
        if any(after > earlier for after, earlier in zip(_peaks(run), before, strict=True)):
            step.undo()
            context.note("The memory pass changed nothing, since its order would raise an estimate at some batch size.")


def _edges(profile: MemoryProfile) -> list[tuple[Node, Node]]:
    safety = Safety(profile.graph)
    nodes = {number: node for number, node in enumerate(profile.nodes) if node}  # the rest are loops

    def allowed(first: int, later: int) -> bool:
        return first in nodes and later in nodes and safety.may_wait(nodes[later], nodes[first])

    return [(nodes[first], nodes[later]) for first, later in gates(profile.tasks, allowed)]


def _peaks(run: TypicalRun) -> list[int]:
    """By both estimators, at several batch sizes."""
    names, ends = [_full_name(value) for value in run.fetches], [f"^{node.name}" for node in run.targets]
    peaks: list[int] = []
    for trial in run.shapes:
        shapes = {_full_name(value): shape for value, shape in trial.items()}
        for method in ("exact", "classic"):
            try:
                found = estimate_memory(run.graph.module, names, targets=ends, shapes=shapes, method=method)
                peaks.append(found.peak_bytes)
            except Error:  # the graph does not take this batch size
                peaks.append(0)
    return peaks


def _full_name(value: Value) -> str:
    """With its port, so that no signature's key is taken for it."""
    return f"{value.node.name}:{value.index}"
