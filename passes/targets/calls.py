"""Calls that are marked to stay calls. The marks are for TensorFlow's own compilers, and stop other runtimes."""

from __future__ import annotations

from ... import Effects, Graph, Node, Pass
from ...analysis import CallSite, is_marked

_COMPILER_MARKS = ("_noinline", "_XlaMustCompile", "_XlaCompile", "_XlaScope", "_XlaSeparateCompiledGradients")
_FUSION_MARKS = ("_implements", "api_implements", "api_preferred_device")


def unmark_calls(graph: Graph) -> None:
    """Drop `_noinline` and XLA's marks from calls and functions, so that they are inlined."""
    _drop_marks(graph, _COMPILER_MARKS)


def unmark_fused_calls(graph: Graph) -> None:
    """Drop the marks by which TFLite and cuDNN choose a fused kernel, so that those functions are inlined too."""
    _drop_marks(graph, _FUSION_MARKS)


def is_marked_call(node: Node) -> bool:
    """Whether TensorFlow would keep it as a call, where it inlines the others for a converter."""
    site = CallSite.of(node)
    if site is None or not site.is_call:
        return False
    both = (node.attrs, site.functions[0].attrs)
    return any(attrs.get("_noinline") or is_marked(attrs.without(*_FUSION_MARKS)) for attrs in both)


def _drop_marks(graph: Graph, marks: tuple[str, ...]) -> None:
    for node in graph:
        if node.info.effects is Effects.CALLS and any(mark in node.attrs.stored for mark in marks):
            graph.redefine(node, attrs=node.attrs.without(*marks))
            graph.journal.commit(node=node)
    if graph.name:
        function = graph.module.functions[graph.name]
        if any(mark in function.attrs.stored for mark in marks):
            graph.module.set("attrs", function.attrs.without(*marks), function)
            graph.journal.commit()


PASSES = [Pass(item, before=["function"], default=False) for item in (unmark_calls, unmark_fused_calls)]
