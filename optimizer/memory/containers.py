"""A rough account of what TensorArrays, stacks, lists and Optionals hold."""

from __future__ import annotations

from collections.abc import Sequence

from ...graph import Node, TensorType, dims, dtypes
from .sized import Container, Sized, is_settled

_FAMILIES = ("TensorArray", "TensorList", "EmptyTensorList", "StackV2", "StackPush", "StackPop", "Optional")
# The position of the input that goes into the container: as one element, or copied row by row.
_KEPT = {"TensorArrayWriteV3": 2, "StackPushV2": 1, "TensorListSetItem": 2, "TensorListPushBack": 1}
_COPIED = {
    "TensorArrayScatterV3": 2,
    "TensorArraySplitV3": 1,
    "TensorListScatterIntoExistingList": 1,
    **dict.fromkeys(("TensorListFromTensor", "TensorListScatter", "TensorListScatterV2", "TensorListSplit"), 0),
}
_SIZED = {"TensorArrayV3": 0, "TensorListReserve": 1}  # the input that gives the length
_POPPING = ("StackPopV2", "TensorListPopBack")
_ELEMENT_READS = ("TensorArrayReadV3", "TensorListGetItem", *_POPPING)
_WHOLE_READS = ("TensorArrayGatherV3", "TensorListStack", "TensorListGather")


def uses_container(node: Node) -> bool:
    return node.op.startswith(_FAMILIES)


def container_of(node: Node, inputs: Sequence[Sized]) -> Container:
    found = inputs[0].container if inputs else None
    if found and node.op.startswith("TensorArrayGrad"):
        return Container(found.element, found.length)
    size = inputs[_SIZED[node.op]].type.elements if node.op in _SIZED else None
    return found or Container(length=(dims.known(size[0]) or 0) if size else 0)


def copied_input(node: Node, inputs: Sequence[Sized]) -> Sized | None:
    return inputs[_COPIED[node.op]] if node.op in _COPIED else None


def put(node: Node, container: Container, inputs: Sequence[Sized], copy: Sized | None) -> None:
    if copy:
        container.items.append(copy)
        container.element = TensorType(copy.type.dtype, copy.shape[1:])
        container.length = max(copy.shape[:1], default=0)
    elif node.op in _KEPT:
        container.items.append(inputs[_KEPT[node.op]])
        container.element = container.items[-1].type.plain()
        container.length = max(container.length, len(container.items))
    elif node.op == "OptionalFromValue":
        container.items += inputs


def taken(node: Node, container: Container, port: int) -> Sized | None:
    """The tensor itself, where an output is one that was put in."""
    if node.op == "OptionalGetValue" and port < len(container.items):
        return container.items[port]
    if node.op in _POPPING and container.items and container.items[-1].type.plain() == container.element:
        return container.items.pop()
    return None


def read_type(node: Node, container: Container, found: TensorType) -> TensorType:
    """An output's type, with what its shape rule left open filled in from what the container was given."""
    element = container.element
    if node.op in ("TensorArraySizeV3", "TensorListLength"):
        return TensorType.of_elements(found.dtype, (), [container.length])
    if is_settled(found) or element is None or dtypes.is_handle(element.dtype):
        return found
    shape = element.static_shape or ()
    if node.op in _ELEMENT_READS:
        return TensorType(found.dtype, shape)
    if node.op in _WHOLE_READS:
        count = dims.known(found.shape[0]) if found.shape else None
        return TensorType(found.dtype, (container.length if count is None else count, *shape))
    return found
