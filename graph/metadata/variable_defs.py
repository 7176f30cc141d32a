"""The collections of variables, where tf.saved_model.load, tf2onnx and a new Saver look for them."""

from __future__ import annotations

from collections import Counter

from attrs import evolve

from ..ir.graph import Graph, split_name
from ..ir.module import Module
from ..ir.node import VARIABLE_OPS, Node
from ..ir.shape_inference.variable_shapes import variable_key
from ..proto import schema
from ..proto.messages import parsed, serialized
from . import endpoints
from .collection_defs import GLOBAL_VARIABLES, LOCAL_VARIABLES, TRAINABLE_VARIABLES, VARIABLES
from .initializers import nodes_named
from .resources import Resource, Resources


def with_collections(module: Module) -> Module:
    """The module, or a copy whose collections list every variable that loading fills.

    What loading runs stands in for an initializer that is gone, and any plain read for a snapshot.
    """
    if not (module.graph.has(*VARIABLE_OPS) and module.startup):
        return module
    module = module.copy()
    graph, packaging, resources = module.graph, module.packaging, Resources(module)
    restored = resources.usage(nodes_named(module, [module.saver.restore_op] if module.saver else [])).fills
    restored = restored if module.checkpoint else {}
    filled = {**resources.usage(nodes_named(module, [module.init_op or ""])).fills, **restored}
    fillers = {node: filled[r][0] for node in graph.find(*VARIABLE_OPS) if (r := Resource.of(node)) in filled}
    old = {key: found.bytes_list.value for key, found in packaging.collections.items() if key in VARIABLES}
    entries = {key: [parsed("VariableDef", entry) for entry in found] for key, found in old.items()}
    if not module.checkpoint and GLOBAL_VARIABLES in entries:  # a loader would look for their checkpoint
        entries.setdefault(LOCAL_VARIABLES, []).extend(entries.pop(GLOBAL_VARIABLES))
    listed = {entry.variable_name for key in (GLOBAL_VARIABLES, LOCAL_VARIABLES) for entry in entries.get(key, ())}
    # Python gives a listed variable new storage, which would part it from another node of the same shared name.
    holders = Counter(variable_key(node) for body in module.graphs() for node in body.find(*VARIABLE_OPS))
    for node in fillers:
        if f"{node.name}:0" not in listed and holders[variable_key(node)] == 1:
            entry = schema.message("VariableDef")(
                variable_name=f"{node.name}:0",
                is_resource=node.op == "VarHandleOp",
                trainable=node.name in packaging.trainable,
            )
            entries.setdefault(GLOBAL_VARIABLES if Resource.of(node) in restored else LOCAL_VARIABLES, []).append(entry)
            if entry.trainable:
                entries.setdefault(TRAINABLE_VARIABLES, []).append(entry)
    collections = {key: found for key, found in packaging.collections.items() if not old.get(key)}
    for key, found in entries.items():
        for entry in found:
            if (node := graph.nodes.get(split_name(entry.variable_name)[0])) and node in fillers:
                _mend(graph, entry, node, fillers[node])
        if found:
            collections[key] = schema.message("CollectionDef")(bytes_list={"value": map(serialized, found)})
    module.packaging = evolve(packaging, collections=collections)
    return module


def _mend(graph: Graph, entry: schema.Message, variable: Node, filler: Node) -> None:
    if not endpoints.exists(graph, entry.initializer_name):
        entry.initializer_name = filler.name
        entry.ClearField("initial_value_name")
    if endpoints.exists(graph, entry.snapshot_name):
        return
    snapshot = variable
    if variable.op == "VarHandleOp":
        [handle] = variable.outputs
        reads = [node for node in handle.readers if node.op == "ReadVariableOp" and not node.controls]
        name, attrs = f"{variable.name}/Read/ReadVariableOp", {"dtype": variable.attrs["dtype"]}
        reads = reads or [graph.add("ReadVariableOp", [handle], name=name, attrs=attrs, device=variable.device)]
        snapshot = reads[0]
    entry.snapshot_name = f"{snapshot.name}:0"
