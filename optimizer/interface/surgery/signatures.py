"""Keeping signatures in step with surgery."""

from __future__ import annotations

from collections.abc import Callable

from ....graph import Module, Node, Value
from ....graph.ir.topological import reachable
from ....graph.metadata import endpoints
from ....graph.proto import schema
from ....graph.proto.messages import copied


def edit_signatures(module: Module, edit: Callable[[schema.Message], object]) -> None:
    """`edit` changes a copy of each signature in place."""
    copies = {key: copied(old) for key, old in endpoints.public_signatures(module).items()}
    for signature in copies.values():
        edit(signature)
    if any(copies[key] != module.signatures[key] for key in copies):
        module.set("signatures", {**module.signatures, **copies})


def keys_of(infos: schema.Message, value: Value) -> list[str]:
    """The keys under which a signature's inputs or outputs name this tensor."""
    return [key for key in sorted(infos) if infos[key].name in (value.name, f"{value.node.name}:{value.index}")]


def needed_by(module: Module, signature: schema.Message) -> dict[Node, None]:
    found = (endpoints.by_tensor_name(module.graph, name) for name in endpoints.names_in(signature, "outputs"))
    return reachable(item if isinstance(item, Node) else item.node for item in found)


def offered(module: Module, side: endpoints.Side) -> list[Value | Node]:
    """The inputs or the outputs of all the signatures."""
    return [endpoints.by_tensor_name(module.graph, name) for name in endpoints.offered_names(module, side)]
