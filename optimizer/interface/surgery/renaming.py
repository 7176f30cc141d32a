"""Giving an input or an output another name."""

from __future__ import annotations

import re
from collections.abc import Container

from ....graph import Effects, Module, Node, Value
from ....graph.errors import GraphError
from ....graph.ir.node import COLOCATION
from ....graph.metadata import endpoints, references
from ....graph.proto import schema
from .signatures import edit_signatures, offered

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")  # TensorFlow's rule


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

    with module.graph.rewrite("rename"):
        edit_signatures(module, edit)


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
    with graph.rewrite("rename", node):
        if isinstance(found, Node) or len(node.outputs) == 1:
            rename_node(node, new)
            return found
        # One port cannot have a name of its own, so an Identity of it does. That is what is read, since it may be fed.
        [result] = graph.add("Identity", [found], name=new, device=node.device).outputs
        graph.replace_uses(found, result)
        references.rename(module, dict.fromkeys([found.name, f"{node.name}:{found.index}"], f"{new}:0"))
        return result


def retire(node: Node) -> None:
    """Take its name from an input that became a constant. A feed by that name would reach only what was not folded."""
    with node.graph.rewrite("set", node):
        rename_node(node, node.graph.unique_name(f"{node.name}/value"))


def rename_node(node: Node, new: str) -> None:
    """Rename a node of the main graph, wherever the model names it."""
    graph, old = node.graph, node.name
    graph.update(node, name=new)
    references.rename(graph.module, {old: new, **{f"{old}:{v.index}": f"{new}:{v.index}" for v in node.outputs}})
    before, after = COLOCATION + old, COLOCATION + new
    for other in graph:
        if before in (entries := other.attrs.get("_class", ())):
            graph.update(other, attrs={"_class": [after if entry == before else entry for entry in entries]})


def _is_input(node: Node) -> bool:
    return node.info.effects is Effects.INPUT
