"""The variables that a saver restores straight from the checkpoint, and taking some out of it or adding some.

These functions see only the main graph, so the saver's own functions must have been inlined, unless all that it
restores is to be taken out at once.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
from attrs import evolve, frozen

from ..errors import Error
from ..ir.function import change_preserved
from ..ir.graph import split_name
from ..ir.module import Module
from ..ir.node import VARIABLE_OPS, Node, Value
from ..ir.topological import reachable
from ..ops.io.save_restore import parse_slice
from ..proto.messages import parsed, serialized
from ..tensors.tensor import Tensor
from . import object_graph, saver
from .saver import (
    ASSIGNS,
    OBJECT_GRAPH_KEY,
    RESTORES,
    SAVES,
    Entry,
    entry_constants,
    restoring,
    saver_nodes,
    strings,
)

_RESTORING_OPS = ("_Arg", "_Retval", "Const", "RestoreV2", "Identity", "NoOp")


@frozen
class Stored:
    """A variable's value in the checkpoint, and the node of the saver that assigns it."""

    key: str
    tensor: Tensor
    assign: Node


def outside_saver(module: Module) -> dict[Node, None]:
    """The nodes that are needed for anything other than saving and restoring."""
    own = saver_nodes(module)
    return reachable(node for node in module.graph if node.preserved and node not in own)


def stored_variables(module: Module) -> dict[Node, Stored]:
    """The variables whose value is a tensor of the checkpoint, or a slice of one."""
    found: dict[Node, Stored] = {}
    entries: dict[Node, list[Entry]] = {}
    others = outside_saver(module)
    for assign in restoring(module):
        if assign.op not in ASSIGNS or assign in others or assign.is_read:
            continue
        variable, value = (_origin(source, "Identity") for source in assign.inputs)
        if variable.op in VARIABLE_OPS and value.op in RESTORES:
            if value.node not in entries:
                entries[value.node] = entries_of(value.node)
            if stored := _restored(module, entries[value.node], value, assign):
                found[variable.node] = stored
    return found


def stored_by_call(module: Module) -> dict[Node, Stored]:
    """As `stored_variables`, if restoring is one call that fills variables and does nothing else. Otherwise none."""
    calls = [node for node in restoring(module) if node.inputs or node.controls]
    if len(calls) != 1 or calls[0].op != "StatefulPartitionedCall" or calls[0] in outside_saver(module):
        return {}
    [call] = calls
    function = module.functions.get(call.attrs["f"].name)
    if function is None or function.body is None or len(function.arguments) != len(call.inputs):
        return {}
    passed = {node.outputs[0]: value for node, value in zip(function.arguments, call.inputs, strict=True)}
    found: dict[Node, Stored] = {}
    entries = {node: entries_of(node) for node in function.body.find("RestoreV2")}
    for node in function.body:
        if node.op == "AssignVariableOp" and len(node.inputs) == 2:
            variable, value = passed.get(node.inputs[0]), _origin(node.inputs[1], "Identity")
            stored = _restored(module, entries.get(value.node, []), value, call)
            if not (variable and variable.op == "VarHandleOp" and stored) or variable.node in found:
                return {}
            found[variable.node] = stored
        elif node.op not in _RESTORING_OPS:
            return {}
    return found


def stop_saving(module: Module) -> None:
    """Let go of the nodes that save, and keep those that restore."""
    if (old := module.saver) is None:
        return
    filename, name, restore_op = (split_name(name)[0] for name in old.names)
    if name not in (filename, restore_op):
        saver_def = parsed("SaverDef", old.saver_def)
        saver_def.save_tensor_name = old.filename
        module.set("saver", evolve(old, save_tensor=old.filename, saver_def=serialized(saver_def)))
        change_preserved(module.graph, [name])


def remove_from_saver(module: Module, variables: Collection[Node]) -> None:
    """Stop saving and restoring these variables. With nothing left to restore, there is no saver."""
    graph = module.graph
    if (whole := stored_by_call(module)) and all(node in variables for node in whole):
        _remove_saver(module)
        _keep_keys(module, object_graph.checkpoint_keys(module))
        return
    leaving = {node: stored for node, stored in stored_variables(module).items() if node in variables}
    for stored in leaving.values():
        value = stored.assign.inputs[1]
        graph.update(stored.assign, op="NoOp", inputs=[])
        graph.remove_unused([value.node])
    remaining = restoring(module)
    restores = [node for node in remaining if node.op in RESTORES]
    wanted = [entries_of(node) for node in restores if node.is_read]
    is_opaque = not all(wanted) or any(node.callees() for node in remaining)
    keys = module.checkpoint.keys() - {stored.key for stored in leaving.values()} if is_opaque else set[str]()
    keys |= object_graph.checkpoint_keys(module)
    if wanted or is_opaque:
        for node in restores:
            _narrow_restore(node)
        for node in graph.find(*SAVES):
            _narrow_save(node, leaving)
        keys |= {key for node in restores if node.op in RESTORES for key, _ in entries_of(node)}
    else:
        _remove_saver(module)
    _keep_keys(module, keys)


def limit_constants(module: Module, limit: float) -> None:
    """Say how many bytes of weights a written SavedModel may hold as constants. The first limit that is set holds."""
    if module.packaging.constant_bytes is None:
        module.set("packaging", evolve(module.packaging, constant_bytes=limit))


def add_to_saver(module: Module, keys: Mapping[Node, str]) -> None:
    """Have the saver restore and save these variables too, and save the checkpoint's current list of objects.

    A module that has no saver gets one. This is for a module that is about to be written, and is not journaled.
    """
    graph, entries = module.graph, {node: (key, "") for node, key in keys.items()}
    if module.saver is None:
        saver.add_saver(module, entries, module.checkpoint)
        entries = {}
    if module.saver is None:  # older loaders run the restore op of any model that has a checkpoint
        filename = graph.constant(b"model", name="save/Const")
        saver.set_saver(module, filename, filename, graph.add("NoOp", name="save/restore_all"))
    assert module.saver is not None
    filename, save_tensor, restore_op = (graph[split_name(name)[0]] for name in module.saver.names)
    if entries:
        where = [graph.value(module.saver.filename), *entry_constants(graph, filename.name, list(entries.values()))]
        for assign in saver.add_restore(where, list(entries)):
            graph.add_control(restore_op, assign)
    saves = {
        node: dict(saved_by(node)) for node in reachable([save_tensor]) if node.op == "SaveV2" and entries_of(node)
    }
    listed = (OBJECT_GRAPH_KEY, "")
    for save in sorted(saves, key=lambda node: listed not in saves[node])[:1]:
        saved = saves[save] | {entry: saver.read_variable(node, f"{save.name}/read") for node, entry in entries.items()}
        if module.object_graph and OBJECT_GRAPH_KEY in module.checkpoint:
            saved[listed] = graph.constant(module.checkpoint[OBJECT_GRAPH_KEY], name=f"{save.name}/objects")
        old = save.sources()
        set_saved(save, list(saved.items()))
        graph.remove_unused(node for node in old if node is not filename)


def entries_of(node: Node) -> list[Entry]:
    """The keys and slices that a node saves or restores. It has none unless they are constants."""
    count = len(node.outputs) or len(node.inputs) - _first_tensor(node)
    columns = [strings([_origin(value, "Identity", "Reshape")]) for value in node.inputs[1 : _first_tensor(node)]]
    if any(len(column) != count for column in columns):
        return []
    return list(zip(columns[0], columns[1] if len(columns) > 1 else [""] * count, strict=True))


def set_saved(save: Node, saved: list[tuple[Entry, Value]]) -> None:
    """Make a node save just these values."""
    names = _names(save, [entry for entry, _ in saved])
    save.graph.update(save, inputs=[save.inputs[0], *names, *(value for _, value in saved)])


def saved_by(save: Node) -> list[tuple[Entry, Value]]:
    return list(zip(entries_of(save), save.inputs[_first_tensor(save) :], strict=False))


def _restored(module: Module, entries: list[Entry], value: Value, assign: Node) -> Stored | None:
    """What an output of a restore gives, if the checkpoint has it. `entries` are that restore's."""
    for key, part in entries[value.index : value.index + 1]:
        if key in module.checkpoint and (tensor := _part(module.checkpoint[key], part)):
            return Stored(key, tensor, assign)
    return None


def _remove_saver(module: Module) -> None:
    change_preserved(module.graph, [node.name for node in saver_nodes(module)])
    module.set("saver", None)


def _keep_keys(module: Module, keys: Collection[str]) -> None:
    module.set("checkpoint", {key: tensor for key, tensor in module.checkpoint.items() if key in keys})


def _origin(value: Value, *through: str) -> Value:
    while value.op in through:
        value = value.inputs[0]
    return value


def _first_tensor(node: Node) -> int:
    return 2 if node.op in ("Save", "Restore") else 3


def _part(whole: Tensor, text: str) -> Tensor | None:
    try:
        wanted = parse_slice(text.encode(errors="surrogateescape"))
    except Error:
        return None
    if wanted is None:
        return whole
    shape, index = wanted
    return whole.part(index) if shape == whole.shape else None


def _narrow_restore(node: Node) -> None:
    graph, entries = node.graph, entries_of(node)
    outputs = [value for value in node.outputs if value.readers]
    if not outputs:
        graph.update(node, op="NoOp", inputs=[])
    elif entries and len(outputs) < len(node.outputs):
        names = _names(node, [entries[value.index] for value in outputs])
        for port, value in enumerate(outputs):
            graph.replace_uses(value, node.outputs[port])
        attrs = {"dtypes": [value.dtype for value in outputs]}
        graph.update(node, inputs=[node.inputs[0], *names], attrs=attrs, remove_attrs="_output_shapes")


def _narrow_save(node: Node, leaving: Collection[Node]) -> None:
    saved = saved_by(node)
    left = [pair for pair in saved if _origin(pair[1], "Identity", "ReadVariableOp").node not in leaving]
    if not left and saved:  # the other shards' merge expects this one's file, and a save cannot be empty
        name = f"{node.name}/empty"
        set_saved(node, [((name, ""), node.graph.constant(np.zeros(0, np.float32), name=name, device=node.device))])
    elif len(left) < len(saved):
        set_saved(node, left)


def _names(node: Node, entries: list[Entry]) -> list[Value]:
    return entry_constants(node.graph, node.name, entries, node.device)[: _first_tensor(node) - 1]
