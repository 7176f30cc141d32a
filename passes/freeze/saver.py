"""What the saver restores into each variable, and taking variables out of it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from attrs import frozen

from ... import Error, Graph, Module, Node, Value
from ...analysis import RESTORES, SAVES, Barriers, inline_calls, topological
from ...graph.formats.checkpoint.slices import SlicedTensor
from ...graph.ir.builder import constant_attrs
from ...graph.ir.function import change_preserved
from ...graph.ir.graph import split_name
from ...graph.metadata.saver import ASSIGNS, VARIABLE_OPS, restoring
from ...graph.ops.io.save_restore import parse_slice
from ...tensors import DerivedTensor, Tensor, dtypes


@frozen
class Stored:
    """A variable's value in the checkpoint, and the node of the saver that assigns it."""

    key: str
    tensor: Tensor
    assign: Node


def saver_names(module: Module) -> list[str]:
    """Of its nodes that are known outside the graph."""
    names = [split_name(name)[0] for name in module.saver.names] if module.saver else []
    return [name for name in dict.fromkeys(names) if name in module.graph]


def flatten(module: Module, kept: Collection[Node]) -> None:
    """Inline the functions that only the saver calls, so that a saver has one form, whichever TensorFlow wrote it."""
    graph = module.graph
    own = [node for node in topological(graph[name] for name in saver_names(module)) if node not in kept]
    inline_calls([node for node in own if not node.info.pure], Barriers(graph), savers=True)


def stored_values(module: Module, kept: Collection[Node]) -> dict[Node, Stored]:
    """The variables that are restored straight from the checkpoint."""
    found: dict[Node, Stored] = {}
    entries: dict[Node, list[tuple[str, bytes]]] = {}
    for assign in restoring(module):
        if assign.op not in ASSIGNS or assign in kept or assign.is_read:
            continue
        variable, value = (_origin(source, ("Identity",)) for source in assign.inputs)
        if variable.op in VARIABLE_OPS and value.op in RESTORES:
            if value.node not in entries:
                entries[value.node] = _entries(value.node)
            for key, part in entries[value.node][value.index : value.index + 1]:
                if key in module.checkpoint and (tensor := _part(module.checkpoint[key], part)):
                    found[variable.node] = Stored(key, tensor, assign)
    return found


def leave_saver(module: Module, leaving: dict[Node, Stored]) -> None:
    """These variables are no longer restored or saved. With nothing left to restore, there is no saver."""
    graph = module.graph
    for stored in leaving.values():
        value = stored.assign.inputs[1]
        graph.morph(stored.assign, "NoOp")
        graph.remove_unused([value.node])
    remaining = restoring(module)
    restores = [node for node in remaining if node.op in RESTORES]
    wanted = [_entries(node) for node in restores if node.is_read]
    is_opaque = not all(wanted) or any(node.callees() for node in remaining)
    if not wanted and not is_opaque:
        change_preserved(graph, saver_names(module))
        module.set("saver", None)
        module.set("checkpoint", {})
        return
    for node in restores:
        _narrow_restore(node)
    for node in graph.find(*SAVES):
        _narrow_save(node, leaving)
    keys = {key for node in restores if node.op in RESTORES for key, _ in _entries(node)}
    if is_opaque:
        keys |= module.checkpoint.keys() - {stored.key for stored in leaving.values()}
    module.set("checkpoint", {key: tensor for key, tensor in module.checkpoint.items() if key in keys})


def _origin(value: Value, through: tuple[str, ...]) -> Value:
    while value.op in through:
        value = value.inputs[0]
    return value


def _entries(node: Node) -> list[tuple[str, bytes]]:
    """The keys and slices that a node saves or restores; none unless they are constants."""
    arrays = [_origin(value, ("Identity", "Reshape")).constant for value in node.inputs[1 : _first_tensor(node)]]
    lists: list[list[bytes]] = [array.reshape(-1).tolist() for array in arrays if array is not None]
    count = len(node.outputs) or len(node.inputs) - _first_tensor(node)
    if len(lists) < len(arrays) or any(len(items) != count for items in lists):
        return []
    parts = lists[1] if len(lists) > 1 else [b""] * count
    return [(key.decode(errors="surrogateescape"), part) for key, part in zip(lists[0], parts, strict=True)]


def _first_tensor(node: Node) -> int:
    return 2 if node.op in ("Save", "Restore") else 3


def _part(whole: Tensor, text: bytes) -> Tensor | None:
    try:
        wanted = parse_slice(text)
    except Error:
        return None
    if wanted is None:
        return whole
    whole_shape, index = wanted
    starts, shape = [axis.start for axis in index], tuple(axis.stop - axis.start for axis in index)
    if whole_shape != whole.shape:
        return None
    for region, part in whole.parts if isinstance(whole, SlicedTensor) else ():
        if part.shape == shape and [start for start, _ in region] == starts:
            return part
    return DerivedTensor(whole.dtype, shape, lambda: whole.array()[index])


def _narrow_restore(node: Node) -> None:
    graph, entries = node.graph, _entries(node)
    outputs = [value for value in node.outputs if value.readers]
    if not outputs:
        graph.morph(node, "NoOp")
    elif entries and len(outputs) < len(node.outputs):
        attrs = node.info.attrs({"dtypes": [value.dtype for value in outputs]})
        names = _names(node, [entries[value.index] for value in outputs])
        for port, value in enumerate(outputs):
            graph.replace_uses(value, node.outputs[port])
        graph.morph(node, node.op, [node.inputs[0], *names], attrs)


def _narrow_save(node: Node, leaving: Collection[Node]) -> None:
    graph, entries, tensors = node.graph, _entries(node), node.inputs[_first_tensor(node) :]
    pairs = list(zip(entries, tensors, strict=False))
    left = [pair for pair in pairs if _origin(pair[1], ("Identity", "ReadVariableOp")).node not in leaving]
    if len(left) == len(pairs):
        return
    # The other shards' merge expects this one's file, and a save cannot be empty.
    left = left or [((f"{node.name}/empty", b""), _constant(graph, node, "empty", np.zeros(0, np.float32)))]
    names = _names(node, [entry for entry, _ in left])
    graph.morph(node, node.op, [node.inputs[0], *names, *(value for _, value in left)])


def _names(node: Node, entries: list[tuple[str, bytes]]) -> list[Value]:
    """The inputs that give these keys and slices."""
    columns = {
        "tensor_names": [key.encode(errors="surrogateescape") for key, _ in entries],
        "shape_and_slices": [part for _, part in entries],
    }
    wanted = list(columns.items())[: _first_tensor(node) - 1]
    return [_constant(node.graph, node, name, np.array(items, dtypes.STRING)) for name, items in wanted]


def _constant(graph: Graph, near: Node, name: str, value: Any) -> Value:
    return graph.add(
        "Const", name=f"{near.name}/{name}", attrs=constant_attrs(near, value), device=near.device
    ).outputs[0]
