"""Putting computed values into the graph."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from ... import Node, Value
from ...analysis import control_pivot
from ...tensors import Tensor


def install(node: Node, values: Sequence[Tensor | None], rule: str, ignored: Container[Value] = ()) -> None:
    """One output becomes a Const in place. Of several, each that is read and known gets a Const of its own."""
    graph, sources = node.graph, node.sources()
    with graph.rewrite(rule, node):
        if len(values) == 1 and values[0]:
            controls = controls_for(node, ignored)
            graph.update(node, op="Const", inputs=(), attrs={"dtype": values[0].dtype, "value": values[0]})
            for source in controls:
                graph.add_control(node, source)
        else:
            for output, tensor in zip(node.outputs, values, strict=True):
                if tensor and output.readers:
                    graph.replace_uses(output, constant_for(output, tensor, controls_for(node, ignored)))
            sources = [node]
        graph.remove_unused(sources)


def controls_for(node: Node, ignored: Container[Value] = ()) -> list[Node]:
    """The control inputs that keep a constant in the node's branch, frame and place among effects."""
    controls = list(node.controls)
    for value in node.inputs:
        if value not in ignored:
            controls += value.node.controls if value.tensor else [control_pivot(value)]
    return controls


def constant_for(output: Value, tensor: Tensor, controls: Iterable[Node]) -> Value:
    node = output.node
    name = f"ConstantFolding/{node.name}-folded-{output.index}"
    return node.graph.constant(tensor, name=name, device=node.device, controls=controls)
