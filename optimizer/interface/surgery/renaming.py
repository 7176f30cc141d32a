"""Giving an input or an output another name."""

from __future__ import annotations

import re
from collections.abc import Container

from ....graph import Effects, Module, Node, Value
from ....graph.errors import GraphError
from ....graph.ir.graph import split_name
from ....graph.ir.node import COLOCATION
from ....graph.metadata import endpoints
from ....graph.proto import schema
from .signatures import edit_signatures, offered

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")  # TensorFlow's rule
_SPARSE_PARTS = ("indices_tensor_name", "values_tensor_name", "dense_shape_tensor_name")


def is_key(module: Module, name: str, side: endpoints.Side) -> bool:
    return any(name in getattr(signature, side) for signature in endpoints.public_signatures(module).values())


def rename_key(module: Module, old: str, new: str) -> None:
    signatures = endpoints.public_signatures(module).values()
    if not new or any(old in side and new in side for s in signatures for side in (s.inputs, s.outputs)):
        raise GraphError(f"{old!r} cannot be renamed {new!r}: its signature has a key of that name.")

    def edit(signature: schema.Message) -> None:
        for infos in (signature.inputs, signature.outputs, signature.defaults):
            if old in infos:
                infos[new].CopyFrom(infos[old])
                del infos[old]

    edit_signatures(module, edit)
    module.journal.commit("rename")


def rename_tensor(found: Value | Node, old: str, new: str, ends: Container[Value | Node] | None) -> Value | Node:
    """`old` is what the user called it, and `ends` is what will be preserved. Returns what now stands for it."""
    node = found if isinstance(found, Node) else found.node
    graph, module, new = node.graph, node.graph.module, new.removesuffix(":0")
    lasts = ends is None or found in ends or (len(node.outputs) == 1 and (node in ends or _is_input(node)))
    if not (lasts or found in offered(module, "inputs") or found in offered(module, "outputs")):
        raise GraphError(f"{old!r} is neither an input nor an output, so its name would not last. Add --fetch for it.")
    if new in graph and graph[new] is not node:
        raise GraphError(f"{old!r} cannot be renamed {new!r}: that is the name of {graph[new]!r}.")
    if not _NODE_NAME.fullmatch(new):
        raise GraphError(f"{old!r} cannot be renamed {new!r}: a node's name is letters, digits and _ . / - only.")
    if _is_named_by_loader(node):
        raise GraphError(f"{old!r} cannot be renamed: the model's saver or initializer goes by that name.")
    if isinstance(found, Value) and len(node.outputs) > 1:
        # One port cannot have a name of its own, so an Identity of it does. That is what is read, since it may be fed.
        uses, result = found.uses, graph.add("Identity", [found], name=new, device=node.device).outputs[0]
        for reader, position in uses:
            graph.set_input(reader, position, result)
        renamed = dict.fromkeys([found.name, f"{node.name}:{found.index}"], f"{new}:0")
    else:
        result, renamed = found, {node.name: new, f"{node.name}:0": f"{new}:0"}
        rename_node(node, new)

    def follow(signature: schema.Message) -> None:
        for info in endpoints.all_infos(signature):
            for holder, field in [(info, "name"), *((info.coo_sparse, part) for part in _SPARSE_PARTS)]:
                if getattr(holder, field) in renamed:
                    setattr(holder, field, renamed[getattr(holder, field)])

    edit_signatures(module, follow)
    module.journal.commit("rename", node)
    return result


def retire(node: Node) -> None:
    """Take its name from an input that became a constant. A feed by that name would reach only what was not folded."""
    if not _is_named_by_loader(node):
        rename_node(node, node.graph.unique_name(f"{node.name}/value"))
        node.graph.journal.commit("set", node)


def _is_named_by_loader(node: Node) -> bool:
    steps = node.graph.module.startup
    return any(split_name(name)[0] == node.name for step in steps for name in (*step.targets, *step.feeds))


def _is_input(node: Node) -> bool:
    return node.info.effects is Effects.INPUT


def rename_node(node: Node, new: str) -> None:
    graph, before, after = node.graph, COLOCATION + node.name, COLOCATION + new
    graph.update(node, name=new)
    for other in graph:
        if "_class" in other.attrs.stored and before in other.attrs["_class"]:
            entries = [after if entry == before else entry for entry in other.attrs["_class"]]
            graph.redefine(other, attrs=other.attrs.updated(other.info.attrs({"_class": entries}).stored))
