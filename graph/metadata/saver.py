"""A graph's saver: what it restores, whether a checkpoint suits it, and making one where there is none."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from ..errors import Error, listing
from ..ir.graph import Graph, split_name
from ..ir.module import Module, Saver
from ..ir.node import VARIABLE_OPS, Node, Value
from ..ir.topological import reachable
from ..proto import schema
from ..proto.messages import parsed, serialized
from ..tensors import dims, dtypes
from ..tensors.tensor import Tensor
from ..tensors.tensor_type import TensorType
from . import endpoints

OLD_RESTORES = ("Restore", "RestoreSlice")  # they read only version 1 checkpoints
RESTORES = ("RestoreV2", *OLD_RESTORES)
SAVES = ("SaveV2", "Save", "SaveSlices")
ASSIGNS = ("Assign", "AssignVariableOp")
OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"  # every saver of TensorFlow 2 reads it, and does nothing with it
Entry: TypeAlias = tuple[str, str]  # a checkpoint's key, and the slice of it that is meant, or "" for all


def restored_keys(module: Module) -> list[str]:
    """The checkpoint keys that the saver restores, less the object graph's, which the model can do without."""
    return [key for (key, _), _ in restored_by(module, restoring(module)) if key != OBJECT_GRAPH_KEY]


def saver_nodes(module: Module) -> list[Node]:
    """The nodes that the SaverDef names."""
    names = [split_name(name)[0] for name in module.saver.names] if module.saver else []
    return [module.graph[name] for name in dict.fromkeys(names) if name in module.graph]


def restoring(module: Module) -> list[Node]:
    """The nodes of the main graph that the restore op runs."""
    name = split_name(module.saver.restore_op)[0] if module.saver else ""
    return list(reachable([module.graph[name]])) if name in module.graph else []


def free_ends(module: Module) -> list[Node]:
    """The nodes that nothing consumes, less those that are there for the loader."""
    names = [*(module.saver.names if module.saver else ()), module.init_op or ""]
    loaders = {split_name(name)[0] for name in names}
    return [node for node in endpoints.ends(module) if node.name not in loaders]


def with_callees(module: Module, nodes: Collection[Node]) -> list[Node]:
    """These nodes, and those of the functions that they call."""
    functions = module.called([name for node in nodes for name in node.callees()])
    return [*nodes, *(node for function in functions for node in function.body or ())]


def filenames(nodes: Iterable[Node]) -> list[Value]:
    """The tensors that name the checkpoints which these nodes restore from, themselves or in a function."""
    callers = (node for node in nodes if node.inputs and (node.op in RESTORES or node.callees()))
    restores = (node for node in callers if _restore_nodes(node.graph.module, [node]))
    return [node.inputs[0] for node in restores if node.inputs[0].dtype == dtypes.STRING]


def attach(module: Module, tensors: Mapping[str, Tensor], name: str) -> None:
    """Make this the module's checkpoint, if it suits the module's saver."""
    restored = [(key, bool(part), value) for (key, part), value in restored_by(module, restoring(module))]
    mismatch = f"The checkpoint {name} does not match the graph"
    if missing := [key for key, _, _ in restored if key not in tensors]:
        raise Error(f"{mismatch}: it lacks {listing(dict.fromkeys(missing))}. Give the one that was saved from it.")
    for key, is_slice, value in restored:
        tensor, shape = tensors[key], None if is_slice else _assigned_shape(value)
        if tensor.dtype != value.dtype or not dims.compatible(shape, tensor.shape):
            stored, wanted = TensorType(tensor.dtype, tensor.shape), TensorType(value.dtype, shape)
            raise Error(f"{mismatch}: {key!r} is {stored}, not {wanted}. Give the one that was saved from it.")
    module.checkpoint = tensors


def with_current_restores(module: Module) -> Module:
    """The module, or a copy whose saver can read the version 2 checkpoint that is written with it."""
    if not (module.checkpoint and module.graph.has(*OLD_RESTORES)):
        return module
    module = module.copy()
    graph = module.graph
    for node in _restore_nodes(module, restoring(module)):
        if node.op in OLD_RESTORES and node.graph is graph:
            prefix, *scalars = node.inputs
            if node.op == "Restore":
                scalars.append(graph.constant(b"", name=f"{node.name}/shape_and_slice"))
            one = graph.constant([1], name=f"{node.name}/one")
            vectors = [graph.add("Reshape", [x, one], name=f"{node.name}/vector").outputs[0] for x in scalars]
            graph.update(node, op="RestoreV2", inputs=[prefix, *vectors], attrs={"dtypes": [node.attrs["dt"]]})
    return module


def _restore_nodes(module: Module, nodes: Collection[Node]) -> list[Node]:
    return [node for node in with_callees(module, nodes) if node.op in RESTORES]


def restored_by(module: Module, nodes: Collection[Node]) -> Iterator[tuple[Entry, Value]]:
    """What these nodes read under each key that is a constant, and the value that it gives."""
    for node in _restore_nodes(module, nodes):
        keys = strings(node.inputs[1:2])
        # A slice that is computed could be any.
        slices = strings(node.inputs[2:3]) or ["?" if len(node.inputs) > 2 else ""] * len(keys)
        yield from zip(zip(keys, slices, strict=False), node.outputs, strict=False)


def restored_variables(module: Module) -> dict[str, Node]:
    """The variables of the main graph that the saver fills with a whole tensor of the checkpoint, by its key."""
    found: dict[str, Node] = {}
    for (key, part), value in restored_by(module, restoring(module)):
        for reader in readers_of(value):
            if not part and reader.op in ASSIGNS and (variable := _variable_behind(reader.inputs[0].node)):
                found[key] = variable
    return found


def readers_of(value: Value) -> list[Node]:
    """The nodes that read a value, directly or through Identity nodes."""
    return list(reachable(value.readers, lambda node: node.outputs[0].readers if node.op == "Identity" else ()))


def strings(values: Sequence[Value]) -> list[str]:
    arrays = [value.constant for value in values if value.dtype == dtypes.STRING]
    return [item.decode(errors="surrogateescape") for array in arrays if array is not None for item in array.flat]


def _assigned_shape(value: Value) -> dims.Shape | None:
    """The declared shape of the variable that a restored value goes straight into."""
    for reader in readers_of(value):
        if reader.op in ASSIGNS and reader.inputs and (variable := _variable_behind(reader.inputs[0].node)):
            shape = variable.attrs.get("shape")
            is_unknown = variable.op == "Variable" and shape == ()  # the first op had no way to say so
            unchecked = reader.op == "Assign" and not reader.attrs["validate_shape"]
            return None if is_unknown or unchecked else shape
    return None


def _variable_behind(node: Node) -> Node | None:
    """The variable that a node stands for. TensorFlow 2 restores in a function, where it is an argument."""
    module = node.graph.module
    if node.op == "_Arg" and module.saver:
        call, index = module.graph[split_name(module.saver.restore_op)[0]], int(node.attrs["index"])
        if call.op == "StatefulPartitionedCall" and call.callees() == [node.graph.name] and index < len(call.inputs):
            node = call.inputs[index].node
    return node if node.op in VARIABLE_OPS else None


def entries_by_name(module: Module) -> dict[Node, Entry]:
    """Where a saver made with no arguments would look for each variable."""
    parts = _parts(module)
    return {node: parts.get(node.name, (node.name, "")) for node in module.graph.find(*VARIABLE_OPS)}


def add_saver(module: Module, entries: Mapping[Node, Entry], tensors: Mapping[str, Tensor]) -> None:
    """Add the nodes that restore and save these variables."""
    graph, variables = module.graph, list(entries)
    # Those that the checkpoint lacks may be local ones, which their initializers set. If it has none, it is the wrong
    # one, as `attach` will say, or else it is there for a SavedModel's other MetaGraphs.
    stored = [node for node in variables if entries[node][0] in tensors]
    variables = stored if stored or module.packaging.siblings else variables
    if not variables:
        return
    filename = graph.constant(b"model", name="save/Const")
    scope = filename.node.name
    where = [filename, *entry_constants(graph, scope, [entries[node] for node in variables])]
    reads = [read_variable(node, f"{scope}/read") for node in variables]
    save = graph.add("SaveV2", [*where, *reads], name=f"{scope}/save")
    saved = graph.add("Identity", [filename], name=f"{scope}/saved", controls=[save])
    restored = graph.add("NoOp", name=f"{scope}/restore_all", controls=add_restore(where, variables))
    set_saver(module, filename, saved.outputs[0], restored)


def entry_constants(graph: Graph, scope: str, entries: Sequence[Entry], device: str = "") -> list[Value]:
    """The inputs that tell a save or a restore its keys and its slices."""
    columns = [[entry[at].encode(errors="surrogateescape") for entry in entries] for at in (0, 1)]
    pairs = zip(("tensor_names", "shape_and_slices"), columns, strict=True)
    return [graph.constant(column, name=f"{scope}/{name}", device=device) for name, column in pairs]


def add_restore(where: Sequence[Value], variables: Sequence[Node]) -> list[Node]:
    """Add the nodes that fill these variables, given the filename, keys and slices. Returns the assignments."""
    graph, scope = where[0].node.graph, where[0].node.name
    attrs = {"dtypes": [node.attrs["dtype"] for node in variables]}
    restore = graph.add("RestoreV2", where, name=f"{scope}/restore", attrs=attrs)
    return [
        graph.add(ASSIGNS[node.op == "VarHandleOp"], [node.outputs[0], value], name=f"{scope}/assign")
        for node, value in zip(variables, restore.outputs, strict=True)
    ]


def read_variable(node: Node, name: str) -> Value:
    if node.op != "VarHandleOp":
        return node.outputs[0]
    return node.graph.add("ReadVariableOp", node.outputs, name=name, attrs={"dtype": node.attrs["dtype"]}).outputs[0]


def set_saver(module: Module, filename: Value, save_tensor: Value, restore_op: Node) -> None:
    names = f"{filename.node.name}:{filename.index}", f"{save_tensor.node.name}:{save_tensor.index}", restore_op.name
    saver_def = schema.message("SaverDef")(version="V2", max_to_keep=5)
    saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name = names
    module.saver = Saver(*names, serialized(saver_def))
    module.journal.forget()


def _parts(module: Module) -> dict[str, tuple[str, str]]:
    """For each part of a partitioned variable, the whole's key and the part's place in it, as a saver spells that."""
    collection = module.packaging.collections.get("variables")
    parts: dict[str, tuple[str, str]] = {}
    for entry in () if collection is None else collection.bytes_list.value:
        variable = parsed("VariableDef", entry)
        if (part := variable.save_slice_info_def).full_name:
            spans = ":".join(f"{start},{size}" for start, size in zip(part.var_offset, part.var_shape, strict=False))
            place = " ".join([*map(str, part.full_shape), spans])
            parts[split_name(variable.variable_name)[0]] = part.full_name, place
    return parts
