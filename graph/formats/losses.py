"""What a form cannot hold: a refusal where the model would compute something else without it, or else a note."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .. import dtypes, endpoints, wire
from ..errors import Error, listing
from ..graph import split_name
from ..module import Module
from ..node import Node
from ..order import reachable
from . import collection_defs, savers, signature_defs
from .forms import Form

TOO_LARGE = "a graph holds at most 2 GB. Write a SavedModel folder, which keeps large weights as variables."


def check(module: Module, form: Form) -> None:
    """Raise if the module cannot be written in this form without loss."""
    if form is Form.GRAPH_DEF:
        _check_state(module)
    elif form is Form.META_GRAPH and module.assets and module.asset_feeds:
        raise Error(f"A .meta file cannot hold the assets {listing(module.assets)}. Write a SavedModel folder.")
    elif form is Form.SAVED_MODEL:
        if not module.checkpoint and (keys := savers.restored_keys(module)):
            raise Error(f"A SavedModel needs the values of {listing(keys)}. Give them with --checkpoint.")
        held = {*module.assets, *(name[:at] for name in module.assets for at, c in enumerate(name) if c == "/")}
        if missing := [path for path in module.asset_feeds.values() if path not in held]:
            raise Error(f"A SavedModel needs the assets {listing(missing)}. Load the model from its folder.")


def check_size(module: Module) -> None:
    """Raise if the constants that the preserved nodes need are alone too much for a graph."""
    graph = module.graph
    if _constant_bytes(graph.find("Const")) > wire.MESSAGE_LIMIT:
        needed = reachable(graph[name] for name in graph.preserved)
        if _constant_bytes(node for node in needed if node.op == "Const") > wire.MESSAGE_LIMIT:
            raise Error(f"The model's constants are too large: {TOO_LARGE}")


def notes(module: Module, form: Form) -> list[str]:
    packaging = module.packaging
    sentences: list[str] = []
    others = listing(",".join(tags) for tags, _ in packaging.siblings)
    if form is Form.SAVED_MODEL:
        if packaging.had_object_graph:
            sentences.append(
                "The object graph and the fingerprint were left out, since tf.saved_model.load would prefer them to "
                "the new graph. Call the loaded model through its `signatures`."
            )
        if others:
            sentences.append(f"The MetaGraphs tagged {others} were copied as they are, with the whole checkpoint.")
    else:
        if others:
            sentences.append(f"The MetaGraphs tagged {others} were left out. A SavedModel folder would keep them.")
        if assets := listing([*module.assets, *packaging.extra_assets]):
            sentences.append(f"The files {assets} were left out. A SavedModel folder would keep them.")
    if form is Form.GRAPH_DEF:
        for key, signature in endpoints.public_signatures(module).items():
            infos = [*sorted(signature.inputs.items()), *sorted(signature.outputs.items())]
            tensors = ", ".join(f"{name!r} is {listing(endpoints.tensor_names(info))}" for name, info in infos)
            sentences.append(f"A GraphDef has no signatures. Of {key!r}: {tensors}.")
    return sentences


def _check_state(module: Module) -> None:
    restores = [module.saver.restore_op] if module.saver and module.checkpoint else []
    initializers = [module.init_op] if module.init_op else collection_defs.named_in(module, collection_defs.TABLES)
    if not restores and not initializers:
        return
    wanted = reachable(_nodes(module, _outputs(module)))
    needed = _state(module, wanted)

    def filled_by(nodes: list[Node]) -> list[str]:
        return [name for name in _state(module, reachable(nodes)) if name in needed]

    if lost := filled_by(_nodes(module, restores)):
        refusal = f"A GraphDef cannot hold the stored values of {listing(lost)}"
        numbers = (tensor for tensor in module.checkpoint.values() if tensor.dtype != dtypes.STRING)
        if sum(tensor.nbytes for tensor in numbers) > wire.MESSAGE_LIMIT:
            raise Error(f"{refusal}: {TOO_LARGE}")
        raise Error(
            f"{refusal}. Only variables that nothing kept writes can be frozen into it. "
            "Write a SavedModel folder or a .meta file, or fetch only outputs that need no such state, and freeze."
        )
    unkept = [node for node in _nodes(module, initializers) if node not in wanted]
    if lost := filled_by(unkept):
        raise Error(
            f"A GraphDef would lose the contents of {listing(lost)}, which are filled when the model is loaded. "
            f"Write a SavedModel folder, or add --target {listing(node.name for node in unkept)} and run that first."
        )


def _outputs(module: Module) -> list[str]:
    signatures = endpoints.public_signatures(module).values()
    names = [*module.outputs, *module.targets] or [n for s in signatures for n in signature_defs.names_in(s, "outputs")]
    return names or [node.name for node in savers.free_ends(module)]


def _nodes(module: Module, names: Iterable[str]) -> list[Node]:
    return [module.graph[split_name(name)[0]] for name in names if collection_defs.has(module.graph, name)]


def _state(module: Module, nodes: Collection[Node]) -> dict[str, None]:
    """The names of the variables, tables and the like that these nodes, or the functions that they call, refer to."""
    functions = module.called([name for node in nodes for name in node.callees()])
    names: dict[str, None] = {}
    for node in [*nodes, *(node for function in functions for node in function.body or ())]:
        if not node.pure and "shared_name" in node.attrs:
            names[str(node.attrs["shared_name"] or node.name)] = None
    return names


def _constant_bytes(constants: Iterable[Node]) -> int:
    tensors = (node.attrs.tensor("value") for node in constants)
    return sum(wire.size(tensor.encoded()) for tensor in tensors if tensor is not None)
