"""Control edges that make their node wait for nothing more than it already does."""

from __future__ import annotations

from collections.abc import Hashable

from ...graph import Graph, Node
from ...graph.analysis.barriers import Barriers
from ...graph.node import MERGES
from ...graph.order import topological


def drop_needless_controls(graph: Graph) -> None:
    if not any(node.controls for node in graph.nodes.values()):
        return
    barriers = Barriers(graph)
    # Consumers first: what only they waited for is then gone before it is looked at.
    for node in reversed(topological(graph)):
        if node.alive and node.controls:
            lifted = node.op == "Const" and _readers_wait_anyway(node, barriers)
            needless = list(node.controls) if lifted else _needless(node, barriers)
            for source in needless:
                graph.remove_control(node, source)
            if needless:
                graph.remove_unused(needless)
                graph.journal.commit("needless_control", node)
            if lifted:
                barriers.forget(node)


def _needless(node: Node, barriers: Barriers) -> list[Node]:
    # A Merge does not wait for all its data inputs.
    covered = set[Hashable]().union(*map(barriers.of_value, () if node.op in MERGES else node.inputs))
    needless: list[Node] = []
    for source in sorted(node.controls, key=lambda source: -len(barriers.of_node(source))):
        waits = barriers.of_node(source)
        if waits <= covered:
            needless.append(source)
        covered |= waits
    return needless


def _readers_wait_anyway(constant: Node, barriers: Barriers) -> bool:
    """Then the constant need not be in their branch, and can be shared with others. It cannot leave a loop."""
    if constant.preserved or constant.waiters or constant.graph.frames.of_outputs(constant):
        return False
    wanted = barriers.of_node(constant)
    for reader in constant.outputs[0].readers:
        others = [barriers.of_value(value) for value in reader.inputs if value.node.op != "Const"]
        if reader.op in MERGES or not wanted <= set[Hashable]().union(*others, *map(barriers.of_node, reader.controls)):
            return False
    return True
