"""What TensorFlow 2's object graph says of the variables in the main graph."""

from __future__ import annotations

from collections.abc import Mapping

from ..errors import Error, listing
from ..ir.module import Module
from ..ir.node import Node
from ..proto import schema
from ..proto.messages import parsed
from ..tensors.tensor import Tensor
from .saver import OBJECT_GRAPH_KEY, Entry


def trainable_names(module: Module) -> frozenset[str]:
    """Of the variables' nodes."""
    variables = module.graph.find("VarHandleOp")
    if not (variables and module.packaging.had_object_graph):
        return frozenset()
    objects = parsed("SavedObjectGraph", bytes(module.packaging.object_graph))
    by_name = {item.variable.name: item.variable.trainable for item in objects.nodes if item.HasField("variable")}
    known = {node: objects.nodes[index].variable.trainable for node, index in _captured(module, objects).items()}
    return frozenset(node.name for node in variables if known.get(node, by_name.get(node.attrs["shared_name"])))


def entries(module: Module, tensors: Mapping[str, Tensor]) -> dict[Node, Entry]:
    """The checkpoint's key for each variable that a signature uses, in a model that was saved without a saver."""
    objects = parsed("SavedObjectGraph", bytes(module.packaging.object_graph))
    saved = parsed("TrackableObjectGraph", b"".join(tensors[OBJECT_GRAPH_KEY].array().flat)).nodes
    # The checkpoint numbers the objects as the object graph does.
    stored = {node: saved[index].attributes for node, index in _captured(module, objects).items() if index < len(saved)}
    if others := [node.name for node, attributes in stored.items() if attributes and node.op != "VarHandleOp"]:
        raise Error(
            f"The SavedModel has no saver, so only Python's objects can restore {listing(others)}. "
            "Save it again without experimental_skip_saver."
        )
    return {node: (attributes[0].checkpoint_key, "") for node, attributes in stored.items() if attributes}


def _captured(module: Module, objects: schema.Message) -> dict[Node, int]:
    """The object that each node stands for. A call passes what its function captured as its last inputs."""
    found: dict[Node, int] = {}
    for call in module.graph.find("StatefulPartitionedCall", "PartitionedCall"):
        for name in call.callees():
            bound = objects.concrete_functions[name].bound_inputs if name in objects.concrete_functions else ()
            pairs = zip(reversed(call.inputs), reversed(bound), strict=False)
            found.update((value.node, index) for value, index in pairs if 0 <= index < len(objects.nodes))
    return found
