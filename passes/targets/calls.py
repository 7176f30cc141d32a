"""Calls that are marked to stay calls. The marks are for TensorFlow's own compilers, and stop other runtimes."""

from __future__ import annotations

from ... import Effects, Graph, Node, Pass
from ...analysis import CallSite, is_marked

_COMPILER_MARKS = ("_noinline", "_XlaMustCompile", "_XlaCompile", "_XlaScope", "_XlaSeparateCompiledGradients")
_FUSION_MARKS = ("_implements", "api_implements", "api_preferred_device")


def unmark_calls(graph: Graph) -> None:
    """Drop `_noinline` and XLA's marks from calls and functions, so that they are inlined."""
    _drop_marks(graph, "unmark_calls", _COMPILER_MARKS)


def unmark_fused_calls(graph: Graph) -> None:
    """Drop the marks by which TFLite and cuDNN choose a fused kernel, so that those functions are inlined too."""
    _drop_marks(graph, "unmark_fused_calls", _FUSION_MARKS)


def is_marked_call(node: Node) -> bool:
    """Whether TensorFlow would keep it as a call, where it inlines the others for a converter."""
    site = CallSite.of(node)
    if site is None or not site.is_call:
        return False
    both = (node.attrs, site.functions[0].attrs)
    return any(attrs.get("_noinline") or is_marked(attrs.without(*_FUSION_MARKS)) for attrs in both)


def _drop_marks(graph: Graph, name: str, marks: tuple[str, ...]) -> None:
    for node in graph:
        if node.info.effects is Effects.CALLS and any(mark in node.attrs for mark in marks):
            with graph.rewrite(name, node):
                graph.update(node, remove_attrs=marks)
    if graph.name:
        with graph.rewrite(name):
            graph.module.functions[graph.name].update_attrs({}, remove=marks)


PASSES = [Pass(item, before=["function"], default=False) for item in (unmark_calls, unmark_fused_calls)]
