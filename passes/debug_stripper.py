"""Dropping checks and prints. It changes what a model does, so it runs only when asked for."""

from .. import Graph, Node, Pass
from ..analysis import look_through

_PASSING = ("CheckNumerics", "CheckNumericsV2", "Print", "DebugIdentity", "DebugIdentityV2", "DebugIdentityV3")
_SILENT = ("Assert", "PrintV2")


def debug_stripper(graph: Graph) -> None:
    """Remove Assert, CheckNumerics, Print, PrintV2 and DebugIdentity."""
    for node in graph.find(*_PASSING, *_SILENT):
        with graph.rewrite("strip", node):
            _strip(node)


def _strip(node: Node) -> None:
    """Make the node an Identity or a NoOp, which dies with the same branch and follows the same effects."""
    graph, sources = node.graph, node.sources()
    passed = node.inputs[:1] if node.op in _PASSING else ()
    dependencies = [found for value in node.inputs[len(passed) :] for found in look_through(value)]
    graph.update(node, op="Identity" if passed else "NoOp", inputs=passed)
    for dependency in dependencies:
        graph.add_control(node, dependency)
    graph.remove_unused([node, *sources])


PASSES = [
    Pass(debug_stripper, default=False, after=["pruning", "function"], before=["constfold", "loop", "dependency"])
]
