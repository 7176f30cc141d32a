"""TensorArrays as tensor lists. The `flow` that only ordered an array's ops becomes the list itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from ... import Graph, Node, Value
from ...analysis import reachable
from ...tensors import dtypes
from ..common.operands import integers
from .element_shapes import FORWARDING, forwarded

_WRITERS = ("TensorArrayWriteV3", "TensorArrayScatterV3")
_READERS = ("TensorArrayReadV3", "TensorArrayGatherV3")
_ACCESSORS = (*_WRITERS, *_READERS, "TensorArraySizeV3")


@frozen
class _Array:
    node: Node
    size: int
    handles: list[Node]  # the nodes that hand its handle on
    flows: list[Node]  # those that hand its flow on
    accessors: list[Node]


def lower_tensor_arrays(graph: Graph) -> None:
    for node in graph.find("TensorArrayV3"):
        array = _recognized(node)
        if array and _is_used_in_order(array):
            with graph.rewrite("tensor_array_as_list", node):
                _rewrite(array)


def _recognized(node: Node) -> _Array | None:
    """The TensorArray with its accessors. None unless its size is fixed and only they get its handle and flow."""
    size = integers(node.inputs[0])
    if size is None or node.attrs["dynamic_size"] or node.control_users:
        return None
    handles, flows = _carried(node.outputs[0], ()), _carried(node.outputs[1], _WRITERS)
    accessors = _consumers(handles)
    if set(accessors) != set(_consumers(flows)):
        return None
    for access in accessors:
        if access.op not in _ACCESSORS or access.inputs[0] not in handles or access.inputs[-1] not in flows:
            return None
        if access.fed or any(value in flows for value in access.inputs[:-1]):
            return None
    if any(value.fed or value.node.preserved for value in (*handles, *flows)):
        return None
    array = _Array(node, size[0], _forwarders(handles), _forwarders(flows), accessors)
    if any(carrier.control_users or carrier.op not in ("Enter", "Identity", "Switch") for carrier in array.handles):
        return None
    if any(value not in flows for carrier in array.flows if carrier.op == "Merge" for value in carrier.inputs):
        return None
    scatters = [access for access in accessors if access.op == "TensorArrayScatterV3"]
    whole = all(s.inputs[-1].node is node and _is_every_index(s.inputs[1], array) for s in scatters)
    return array if whole else None


def _carried(start: Value, through: tuple[str, ...]) -> dict[Value, None]:
    values, pending = {start: None}, [start]
    while pending:
        for reader in pending.pop().readers:
            if reader.op in FORWARDING or reader.op in through:
                fresh = [value for value in forwarded(reader) if value not in values]
                values.update(dict.fromkeys(fresh))
                pending += fresh
    return values


def _consumers(values: dict[Value, None]) -> list[Node]:
    return list({reader: None for value in values for reader in value.readers if reader.op not in FORWARDING})


def _forwarders(values: dict[Value, None]) -> list[Node]:
    return list({value.node: None for value in values if value.node.op in FORWARDING})


def _is_every_index(indices: Value, array: _Array) -> bool:
    listed = integers(indices)
    return listed is not None and len(listed) == array.size and listed == list(range(array.size))


def _is_used_in_order(array: _Array) -> bool:
    """A list holds only the writes that its own flow passed through. That must be all of them, before any read."""
    writers = [access for access in array.accessors if access.op in _WRITERS]

    def earlier(node: Node) -> list[Node]:
        if node is array.node:
            return []
        return [value.node for value in (node.inputs if node.op == "Merge" else [_flow_input(node)])]

    before = {writer: reachable(earlier(writer), earlier) for writer in writers}
    for writer, history in before.items():
        if any(node.op == "Enter" and node.attrs["is_constant"] for node in history):
            return False  # each iteration would start from the same list
        if any(other not in history and writer not in before[other] for other in writers if other is not writer):
            return False
    for reader in [access for access in array.accessors if access.op in _READERS]:
        history = reachable([reader], earlier)
        if any(writer not in history or _share_a_loop(reader, writer) for writer in writers):
            return False
    return True


def _share_a_loop(reader: Node, writer: Node) -> bool:
    frames = reader.graph.frames
    outermost = frames.of_inputs(writer)[:1]
    return bool(outermost) and frames.of_inputs(reader)[:1] == outermost


def _flow_input(node: Node) -> Value:
    return node.inputs[-1] if node.op in _ACCESSORS else node.inputs[0]


def _rewrite(array: _Array) -> None:
    node = array.node
    graph, dtype = node.graph, node.attrs["dtype"]
    unused = [source for old in (node, *array.accessors) for source in old.sources()]
    shape = _element_shape(array)
    attrs = {"element_dtype": dtype}
    inputs = [_constant(node, shape), node.inputs[0]]
    reserved = graph.add(
        "TensorListReserve", inputs, name=f"{node.name}/list", attrs=attrs, device=node.device, controls=node.controls
    )
    graph.replace_uses(node.outputs[1], reserved.outputs[0])
    for carrier in array.flows:
        graph.update(carrier, attrs={"T": dtypes.VARIANT}, remove_attrs="_output_shapes")
    for access in array.accessors:
        _rewrite_access(access, array, shape)
    graph.remove([*reversed(array.handles), node])
    graph.remove_unused([*unused, reserved])


def _element_shape(array: _Array) -> list[int] | int:
    """The element shape as a list's ops take it. A fully known shape is one that all elements have."""
    shape = array.node.attrs["element_shape"]
    for access in array.accessors:
        if access.op == "TensorArrayScatterV3" and (rows := access.inputs[2].type.static_shape):
            shape = rows[1:]
    return -1 if shape is None else [-1 if size is None else size for size in shape]


def _rewrite_access(node: Node, array: _Array, shape: list[int] | int) -> None:
    graph, flow = node.graph, node.inputs[-1]
    typed: dict[str, Any] = {"element_dtype": array.node.attrs["dtype"]}

    def become(op: str, inputs: list[Value], **attrs: Any) -> None:
        graph.update(node, op=op, inputs=inputs, attrs=attrs)

    match node.op:
        case "TensorArrayWriteV3":
            become("TensorListSetItem", [flow, *node.inputs[1:3]])
        case "TensorArrayScatterV3":
            # It reads neither the array nor the indices any more, but still dies with their branch.
            for skipped in (array.node, array.node.inputs[0].node, node.inputs[1].node):
                for source in skipped.controls:
                    graph.add_control(node, source)
            become("TensorListFromTensor", [node.inputs[2], _constant(node, shape)])
        case "TensorArrayReadV3":
            become("TensorListGetItem", [flow, node.inputs[1], _constant(node, shape)], **typed)
        case "TensorArraySizeV3":
            become("TensorListLength", [flow])
        case _ if _is_every_index(node.inputs[1], array):
            become("TensorListStack", [flow, _constant(node, shape)], num_elements=array.size, **typed)
        case _:
            become("TensorListGather", [flow, node.inputs[1], _constant(node, shape)], **typed)


def _constant(reader: Node, elements: list[int] | int) -> Value:
    graph = reader.graph
    # A node without inputs would be outside the loop.
    pivots = reader.inputs[-1:] if graph.frames.of_inputs(reader) else ()
    name = f"{reader.name}/element_shape"
    return graph.constant(np.array(elements, np.int32), name=name, device=reader.device, controls=pivots)
