"""The names by which users mean a model's inputs and outputs: a signature's keys, tensors and nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from ..errors import GraphError, listing, suggestion
from ..ir.graph import Graph, split_name
from ..ir.module import Module
from ..ir.node import PLACEHOLDERS, Node, Value
from ..proto import schema

DEFAULT_SIGNATURE = "serving_default"
INIT_SIGNATURE = "__saved_model_init_op"
_LOADER_SIGNATURES = (INIT_SIGNATURE, "__saved_model_train_op")
UNNAMED_INPUT = "arr_0"  # numpy.savez calls an array this if it is given no name
Side = Literal["inputs", "outputs"]


def public_signatures(module: Module) -> dict[str, schema.Message]:
    """The signatures for users: all but the loader's own, such as `__saved_model_init_op`."""
    return {key: module.signatures[key] for key in sorted(module.signatures) if key not in _LOADER_SIGNATURES}


def tensor_names(info: schema.Message) -> list[str]:
    """The tensors behind a TensorInfo: several for a sparse or composite one."""
    names: list[str] = []
    pending = [info]
    while pending:
        info = pending.pop()
        sparse = info.coo_sparse
        names += [info.name, sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
        pending += reversed(info.composite_tensor.components)
    return [name for name in names if name]


def all_infos(signature: schema.Message) -> Iterator[schema.Message]:
    """Every TensorInfo, the parts of composite ones included."""
    pending = [*signature.inputs.values(), *signature.outputs.values()]
    while pending:
        info = pending.pop()
        pending += info.composite_tensor.components
        yield info


def names_in(signature: schema.Message, side: Side) -> list[str]:
    infos = getattr(signature, side)
    return [name for key in sorted(infos) for name in tensor_names(infos[key])]


def offered_names(module: Module, side: Side) -> list[str]:
    """The tensors that all the signatures take, or give."""
    return [name for signature in public_signatures(module).values() for name in names_in(signature, side)]


def exists(graph: Graph, name: str) -> bool:
    """Whether the graph has this node or tensor."""
    node_name, port = split_name(name)
    node = graph.nodes.get(node_name)
    return node is not None and (port is None or port < len(node.outputs) or not node.info.known)


def keep(graph: Graph, names: Iterable[str]) -> None:
    """Mark these names as preserved. A name with a port is a tensor's, and any other a node's."""
    for node_name, port in map(split_name, names):
        graph.preserve(graph[node_name], () if port is None else [port])


def find_input(module: Module, name: str) -> Value:
    return module.graph.value(_tensor_name(module, name, "inputs"))


def find_output(module: Module, name: str) -> Value | Node:
    return by_tensor_name(module.graph, name if name.startswith("^") else _tensor_name(module, name, "outputs"))


def by_tensor_name(graph: Graph, name: str) -> Value | Node:
    """The tensor or target that a name means. A node without outputs, or one written `^node`, is a target."""
    if name.startswith("^"):
        return graph[name[1:]]
    node = graph[split_name(name)[0]]
    return graph.value(name) if node.outputs or name != node.name else node


def find_target(module: Module, name: str) -> Node:
    found = find_output(module, name)
    return found if isinstance(found, Node) else found.node


def default_outputs(module: Module) -> list[str]:
    """What to run when nothing is named: the default or only signature's outputs; without any, the graph's ends."""
    signatures = public_signatures(module)
    if not signatures and module.object_graph is not None:
        raise GraphError("The model has no signature. Name a function with --signature: `regraft inspect` lists them.")
    if not signatures:
        return [node.name for node in ends(module)]
    if len(signatures) > 1 and DEFAULT_SIGNATURE not in signatures:
        raise GraphError(f"The model has several signatures. Choose one with --signature: {listing(signatures)}.")
    outputs = signatures.get(DEFAULT_SIGNATURE, next(iter(signatures.values()))).outputs
    return [name for key in sorted(outputs) for name in ([key] if outputs[key].name else tensor_names(outputs[key]))]


def ends(module: Module) -> list[Node]:
    """The nodes that nothing consumes."""
    return [node for node in module.graph if not node.control_users and not node.is_read]


def ends_note(names: list[str]) -> str:
    return f"No fetch was named, so the graph's ends were kept: {listing(names)}."


def _tensor_name(module: Module, name: str, side: Side) -> str:
    """The tensor that a user's name means. A signature's key wins over a node of the same name."""
    infos = {key: getattr(signature, side) for key, signature in public_signatures(module).items()}
    found = {key: side_infos[name].name for key, side_infos in infos.items() if name in side_infos}
    if len(set(found.values())) > 1 and DEFAULT_SIGNATURE not in found:
        raise GraphError(f"{name!r} is a key of several signatures. Choose one with --signature: {listing(found)}.")
    if found:
        tensor = found.get(DEFAULT_SIGNATURE, next(iter(found.values())))
        if not tensor:
            raise GraphError(f"{name!r} is a sparse or composite tensor. Name the tensors that it is made of.")
        return tensor
    if split_name(name)[0] not in module.graph:
        inputs = _input_names(module) if side == "inputs" else []
        choices = f" Its inputs are {listing(inputs, 20)}." if inputs else ""
        if side == "inputs" and name == UNNAMED_INPUT:
            if len(inputs) == 1 and inputs != [name]:
                return _tensor_name(module, inputs[0], side)
            raise GraphError(
                f"An array without a name suits only a model with one input, and this has {len(inputs)}.{choices} "
                "Name each array, as in numpy.savez(file, NAME=array)."
            )
        keys = [key for side_infos in infos.values() for key in side_infos]
        hint = suggestion(split_name(name)[0], [*keys, *module.graph.nodes])
        raise GraphError(f"The model has no {'signature key or ' if keys else ''}node {name!r}.{hint}{choices}")
    return name


def _input_names(module: Module) -> list[str]:
    """The keys that the default signature takes, or else all signatures; without any, the placeholders."""
    signatures = public_signatures(module)
    if signatures:
        meant = [signatures[DEFAULT_SIGNATURE]] if DEFAULT_SIGNATURE in signatures else signatures.values()
        return sorted({key for signature in meant for key in signature.inputs})
    by_loader = [*module.asset_feeds, *(name for step in module.startup for name in step.feeds)]
    supplied = {split_name(name)[0] for name in by_loader}
    return [node.name for node in module.graph.find(*sorted(PLACEHOLDERS)) if node.name not in supplied]
