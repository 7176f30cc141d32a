"""Writes the slices of a region into the graph, one after another, and joins their results."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from .... import Builder, Node, Value
from .dataflow import Dataflow
from .integers import Integer
from .regions import Region
from .spans import Span, Spans

_RECORDED_SHAPES = "_output_shapes"


class Writer:
    """The nodes that compute bounds are shared by all the regions of a graph."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow, self.graph = flow, flow.graph
        self._add = "AddV2" if self.graph.restraints.has_op("AddV2") else "Add"
        self._shared: dict[Hashable, Node] = {}
        self._integers: dict[Integer, Value] = {}

    def detach_shapes(self) -> None:
        """Compute each Shape without its input, which may no longer be there whole."""
        for node, shape in self._flow.shapes.items():
            sizes, dtype = self.vector([self.scalar(size, 0) for size in shape]), node.outputs[0].dtype
            if dtype == sizes.dtype:
                self.graph.update(node, op="Identity", inputs=[sizes])
            else:
                self.graph.update(node, op="Cast", inputs=[sizes], attrs={"DstT": dtype})

    def write(self, region: Region, spans: Spans) -> dict[Node, list[Node]]:
        """Returns the copies of each node that it split."""
        copies: dict[Node, list[Node]] = {}
        sources = [source for value in region.maps for source in (value.node, *value.node.sources())]
        parts: dict[Value, list[Value]] = {value: [] for value in region.exits}
        for index in range(spans.count):
            piece = _Slice(self, region, spans, index, [own[-1].node for own in parts.values() if own])
            for value in region.maps:
                if value in spans.made:
                    copies.setdefault(value.node, []).append(piece.compute(value).node)
            for value, own in parts.items():
                own.append(piece.part(value, region.maps[value].axis, spans.kept[value]))
        for value, own in parts.items():
            self._join(value, [*own, self.constant(region.maps[value].axis)])
        self.graph.remove_unused([*sources, *self._shared.values()])
        self._shared = {key: node for key, node in self._shared.items() if node.alive}
        self._integers = {number: value for number, value in self._integers.items() if value.node.alive}
        return copies

    def constant(self, array: Any) -> Value:
        array = np.asarray(array, None if isinstance(array, np.ndarray | np.generic) else np.int32)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._shared:
            self._shared[key] = self.graph.constant(array, name="split/Const").node
        return self._shared[key].outputs[0]

    def scalar(self, number: Integer, index: int) -> int | Value:
        """One slice's number."""
        if number.is_static:
            return number.at(index)
        found = self._integer(number)
        return self._op("Unpack", found, num=len(number.planned)).outputs[index] if number.planned.ndim else found

    def vector(self, elements: list[int | Value]) -> Value:
        if all(isinstance(element, int) for element in elements):
            return self.constant(elements)
        return self._op("Pack", *(self.constant(x) if isinstance(x, int) else x for x in elements)).outputs[0]

    def _op(self, op: str, *inputs: Value, **attrs: int) -> Node:
        if (op, inputs) not in self._shared:
            self._shared[op, inputs] = self.graph.add(op, inputs, name=f"split/{op}", attrs=attrs)
        return self._shared[op, inputs]

    def _integer(self, wanted: Integer) -> Value:
        done, pending = self._integers, [wanted]
        while pending:
            number = pending[-1]
            if missing := [operand for operand in number.operands if operand not in done]:
                pending += missing
                continue
            pending.pop()
            if number.source:
                x, axis = number.source
                done[number] = self._op("Unpack", self._op("Shape", x).outputs[0], num=len(x.shape or ())).outputs[axis]
            elif number.is_static:
                done[number] = self.constant(number.planned.astype(np.int32))
            else:
                op = self._add if number.op == "Add" else number.op
                operands = [done[operand] for operand in number.operands]
                done[number] = functools.reduce(lambda a, b, op=op: self._op(op, a, b).outputs[0], operands)
        return done[wanted]

    def _join(self, value: Value, inputs: list[Value]) -> None:
        graph, node = self.graph, value.node
        if len(node.outputs) == 1:
            graph.update(node, op="ConcatV2", inputs=inputs)
        else:
            joined = graph.add("ConcatV2", inputs, name=f"{node.name}/joined", device=node.device).outputs[0]
            graph.replace_uses(value, joined)


class _Slice(Builder):
    """One slice of a region. As a Builder, it makes the nodes that stand for the one that is being computed."""

    def __init__(self, writer: Writer, region: Region, spans: Spans, index: int, controls: list[Node]) -> None:
        self._model = region.exits[0].node
        super().__init__(self._model)
        self._writer, self._region, self._spans, self._index, self._controls = writer, region, spans, index, controls
        self._graph = writer.graph
        self._made: dict[Value, Value] = {}
        self._nodes: dict[Hashable, Node] = {}
        self._own: set[Node] = set()

    def compute(self, value: Value) -> Value:
        found, node = self._region.maps[value], value.node
        inputs = [
            self.part(x, along.axis, span, node) if along and span else x
            for x, along, span in zip(node.inputs, found.inputs, self._spans.read[value], strict=True)
        ]
        self._model = node
        made = found.rebuild(self, inputs, self._writer.scalar(self._spans.made[value].size, self._index))
        if made in inputs:  # it still has to wait as the node did
            made = self.op("Identity", made)
        self._made[value] = made
        return self._noted(made.node).outputs[made.index]

    def part(self, x: Value, axis: int, span: Span, reader: Node | None = None) -> Value:
        """A span of a value, cut from what this slice made, or else from an input of the region."""
        writer, index, made = self._writer, self._index, self._spans.made.get(x) if x in self._made else None
        whole, start, size = self._made.get(x, x), span.start - made.start if made else span.start, span.size
        if made and (
            made == span or (size.is_static and made.size.is_static and size.at(index) == made.size.at(index))
        ):
            return whole
        count = writer.scalar(size, index)
        if not made and not span.length.is_static and index + 1 == self._spans.count:
            # An input that is longer than the others is then still an error.
            count = -1 if span.stop.at(index) == span.length.at(0) else count
        shape = x.shape or ()
        begin = writer.vector([writer.scalar(start, index) if at == axis else 0 for at in range(len(shape))])
        # Sizes that are known are spelled out, or TensorFlow could not infer them.
        sizes = writer.vector([count if at == axis else -1 if dim is None else dim for at, dim in enumerate(shape)])
        key = whole, begin, sizes
        if key not in self._nodes:
            name, device = f"{x.node.name}/slice_{index}/Slice", (reader or x.node).device
            self._nodes[key] = self._noted(self._graph.add("Slice", key, name=name, device=device))
        return self._nodes[key].outputs[0]

    def op(self, name: str, /, *inputs: Value, **attrs: Any) -> Value:
        model = self._model
        label = f"{model.name}/slice_{self._index}/{name}"
        node = self._graph.add(name, inputs, name=label, attrs=attrs, device=model.device, controls=model.controls)
        return node.outputs[0]

    def like(self, model: Node, /, *inputs: Value, **changes: Any) -> Value:
        key = model, inputs, repr(changes)  # the outputs of one node share a copy
        if key not in self._nodes:
            copy = self._nodes[key] = self._graph.copy(model, inputs, name=f"{model.name}/slice_{self._index}")
            if changes or _RECORDED_SHAPES in copy.attrs:
                self._graph.update(
                    copy, attrs=changes, remove_attrs=[_RECORDED_SHAPES] * (_RECORDED_SHAPES in copy.attrs)
                )
        return self._nodes[key].outputs[0]

    def constant(self, array: Any) -> Value:
        return self._writer.constant(array)

    def _noted(self, node: Node) -> Node:
        """The nodes with which the slice begins wait for the results of the slice before."""
        if not any(x.node in self._own for x in node.inputs):
            for source in self._controls:
                self._graph.add_control(node, source)
        self._own.add(node)
        return node
