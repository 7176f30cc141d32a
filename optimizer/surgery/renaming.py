"""Giving an input or an output another name."""

from __future__ import annotations

import re
from collections.abc import Container

from ...graph import Effects, Graph, Module, Node, Value, endpoints, schema
from ...graph.errors import GraphError
from ...graph.graph import split_name
from .signatures import dense_infos, edit_signatures

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")  # TensorFlow's rule


def rename(
    module: Module, old: str, new: str, ends: Container[Node] | None
) -> tuple[Value | Node | None, Value | Node | None]:
    """Rename a signature's key, or else a node. Returns the output that was meant, and what now stands for it."""
    sides = [
        side for s in endpoints.public_signatures(module).values() for side in (s.inputs, s.outputs) if old in side
    ]
    if sides:
        if not new or any(new in side for side in sides):
            raise GraphError(f"{old!r} cannot be renamed {new!r}: its signature has a key of that name.")
        edit_signatures(module, lambda signature: _rename_key(signature, old, new))
        module.journal.commit("rename")
        return None, None
    graph, new = module.graph, new.removesuffix(":0")
    found = endpoints.find_output(module, old)
    node = found if isinstance(found, Node) else found.node
    if not (ends is None or node in ends or node.row.effects is Effects.INPUT or _is_signed(module, node)):
        raise GraphError(f"{old!r} is neither an input nor an output, so its name would not last. Add --fetch for it.")
    if new in graph and graph[new] is not node:
        raise GraphError(f"{old!r} cannot be renamed {new!r}: that is the name of {graph[new]!r}.")
    if not _NODE_NAME.fullmatch(new):
        raise GraphError(f"{old!r} cannot be renamed {new!r}: a node's name is letters, digits and _ . / - only.")
    if any(split_name(name)[0] == node.name for step in module.startup for name in (*step.targets, *step.feeds)):
        raise GraphError(f"{old!r} cannot be renamed: the model's saver or initializer goes by that name.")
    if isinstance(found, Value) and len(node.outputs) > 1:
        # One port cannot have a name of its own, so an Identity of it does.
        result = graph.add(new, "Identity", [found], device=node.device).outputs[0]
        renamed = {f"{node.name}:{found.index}": f"{new}:0"}
    else:
        result, renamed = found, {node.name: new, f"{node.name}:0": f"{new}:0"}
        _rename_node(graph, node, new)

    def follow(signature: schema.Message) -> None:
        for info in dense_infos(signature):
            info.name = renamed.get(info.name, info.name)

    edit_signatures(module, follow)
    module.journal.commit("rename", node)
    return found, result


def _is_signed(module: Module, node: Node) -> bool:
    signatures = endpoints.public_signatures(module).values()
    return any(split_name(info.name)[0] == node.name for signature in signatures for info in dense_infos(signature))


def _rename_key(signature: schema.Message, old: str, new: str) -> None:
    for infos in (signature.inputs, signature.outputs, signature.defaults):
        if old in infos:
            infos[new].CopyFrom(infos[old])
            del infos[old]


def _rename_node(graph: Graph, node: Node, new: str) -> None:
    before, after = f"loc:@{node.name}", f"loc:@{new}"
    graph.update(node, name=new)
    for other in graph:
        if "_class" in other.attrs.stored and before in other.attrs["_class"]:
            entries = [after if entry == before else entry for entry in other.attrs["_class"]]
            graph.update(other, attrs=other.attrs.updated(other.row.attrs({"_class": entries}).stored))
