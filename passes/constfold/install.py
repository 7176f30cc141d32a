"""Putting computed values into the graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ... import Node, Value
from ...analysis import control_pivot
from ...graph.ir.builder import constant_attrs
from ...tensors import Tensor


def install(node: Node, values: Sequence[Tensor | None], rule: str) -> None:
    """One output becomes a Const in place. Of several, each that is read and known gets a Const of its own."""
    graph, sources = node.graph, node.sources()
    if len(values) == 1 and values[0]:
        waits = waits_of(node)
        graph.morph(node, "Const", (), constant_attrs(node, values[0]))
        for source in waits:
            graph.add_control(node, source)
    else:
        for output, tensor in zip(node.outputs, values, strict=True):
            if tensor and output.readers:
                graph.replace_uses(output, constant_for(output, tensor, waits_of(node)))
        sources = [node]
    graph.remove_unused(sources)
    graph.journal.commit(rule, node)


def waits_of(node: Node) -> list[Node]:
    """The control inputs that keep a constant in the node's branch, frame and place among effects."""
    waits = list(node.controls)
    for value in node.inputs:
        waits += value.node.controls if value.tensor else [control_pivot(value)]
    return waits


def constant_for(output: Value, tensor: Tensor, waits: Iterable[Node]) -> Value:
    node = output.node
    name = f"ConstantFolding/{node.name}-folded-{output.index}"
    return node.graph.add(
        "Const", name=name, attrs=constant_attrs(node, tensor), device=node.device, controls=waits
    ).outputs[0]
