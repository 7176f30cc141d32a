"""Dropping checks and prints. It changes what a model does, so it runs only when asked for."""

from collections.abc import Iterable

from .. import Graph, Node, Pass, Value
from ..analysis import control_pivot, is_transparent, needs_pivot
from ..graph.ir.replace import LOOK_THROUGH_LIMIT

_PASSING = ("CheckNumerics", "CheckNumericsV2", "Print", "DebugIdentity", "DebugIdentityV2", "DebugIdentityV3")
_SILENT = ("Assert", "PrintV2")


def debug_stripper(graph: Graph) -> None:
    """Remove Assert, CheckNumerics, Print, PrintV2 and DebugIdentity."""
    for node in graph.find(*_PASSING, *_SILENT):
        with graph.journal.group("strip", node):
            _strip(node)


def _strip(node: Node) -> None:
    """It becomes an Identity or a NoOp, which dies with the same branch and follows the same effects."""
    graph, sources = node.graph, node.sources()
    passed = node.inputs[:1] if node.op in _PASSING else ()
    waits = _waits_behind(node.inputs[len(passed) :])
    graph.morph(node, "Identity" if passed else "NoOp", passed)
    for source in waits:
        graph.add_control(node, source)
    graph.remove_unused([node, *sources])


def _waits_behind(values: Iterable[Value]) -> list[Node]:
    """What waiting for these comes down to, without the pure computation that only the check needs."""
    waits: list[Node] = []
    pending: list[Node | Value] = list(values)
    seen: set[Node | Value] = set()
    while pending:
        item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if isinstance(item, Value) and needs_pivot(item):
            waits.append(control_pivot(item))
        elif isinstance(item, Value):
            pending.append(item.node)
        elif is_transparent(item) and len(seen) < LOOK_THROUGH_LIMIT:
            pending += (*item.inputs, *item.controls)
        else:
            waits.append(item)
    return waits


PASSES = [
    Pass(debug_stripper, default=False, after=["pruning", "function"], before=["constfold", "loop", "dependency"])
]
