"""What a format cannot hold: a refusal where the model would compute something else without it, or else a note."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import Error, listing
from ...ir.module import Module
from ...ir.node import PLACEHOLDERS, Node
from ...ir.topological import reachable
from ...metadata import collection_defs, endpoints, initializers, saver
from ...proto import wire
from ...tensors import dtypes
from ..files.detect import Format

_RAGGED = 3  # as a TypeSpecClass
LOST_FUNCTIONS = "These Python functions were left out"
LOST_VARIABLES = "These variables were frozen or not needed, so Python no longer finds them"
TOO_LARGE = "a graph holds at most 2 GB. Write a SavedModel folder, which keeps large weights as variables."


def check(module: Module, file_format: Format) -> None:
    """Raise if the module cannot be written in this format without loss."""
    if module.packaging.had_object_graph and not module.object_graph:
        _check_runs_without_object_graph(module)
    if file_format is Format.GRAPH_DEF:
        _check_state(module)
    elif file_format is Format.META_GRAPH and module.assets and module.asset_feeds:
        raise Error(f"A .meta file cannot hold the assets {listing(module.assets)}. Write a SavedModel folder.")
    elif file_format is Format.SAVED_MODEL:
        if not module.checkpoint and (keys := saver.restored_keys(module)):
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


def notes(module: Module, file_format: Format) -> list[str]:
    packaging = module.packaging
    sentences: list[str] = []
    others = listing(",".join(tags) for tags, _ in packaging.siblings)
    if file_format is Format.SAVED_MODEL:
        if packaging.had_object_graph and not module.object_graph:
            sentences.append(
                "The object graph was left out, since it describes the whole model. Call the loaded model through its "
                "`signatures`."
            )
            if keys := _ragged_signatures(module):
                sentences.append(
                    f"tf.saved_model.load will refuse the model, since it needs the object graph for the ragged "
                    f"tensors of {listing(keys)}. TF Serving, the C API and tf.compat.v1.saved_model.load do not."
                )
        if packaging.lost_variables:
            lost = listing(packaging.lost_variables, 4)
            sentences.append(f"{LOST_VARIABLES}: {lost}.")
        if packaging.lost_functions:
            sentences.append(f"{LOST_FUNCTIONS}: {listing(packaging.lost_functions)}.")
        if others:
            sentences.append(f"The MetaGraphs tagged {others} were copied as they are, with the whole checkpoint.")
    else:
        if others:
            sentences.append(f"The MetaGraphs tagged {others} were left out. A SavedModel folder would keep them.")
        if assets := listing([*module.assets, *packaging.extra_assets]):
            sentences.append(f"The files {assets} were left out. A SavedModel folder would keep them.")
    if packaging.left_out:
        sentences.append(f"These parts of the model's folder were left out: {listing(packaging.left_out, 50)}.")
    if file_format is Format.GRAPH_DEF:
        if keys := sorted({*packaging.collections, *packaging.shortened}):
            sentences.append(f"A GraphDef has no collections, so these were left out: {listing(keys, 50)}.")
        for key, signature in endpoints.public_signatures(module).items():
            infos = [*sorted(signature.inputs.items()), *sorted(signature.outputs.items())]
            tensors = ", ".join(f"{name!r} is {listing(endpoints.tensor_names(info))}" for name, info in infos)
            sentences.append(f"A GraphDef has no signatures. Of {key!r}: {tensors}.")
            if defaults := listing(sorted(signature.defaults)):
                sentences.append(f"The defaults of {key!r} were left out, so these must be fed, or --set: {defaults}.")
    return sentences


def _ragged_signatures(module: Module) -> list[str]:
    return [
        key
        for key, signature in endpoints.public_signatures(module).items()
        if any(info.composite_tensor.type_spec.type_spec_class == _RAGGED for info in endpoints.all_infos(signature))
    ]


def _check_runs_without_object_graph(module: Module) -> None:
    if not (module.outputs or module.targets or endpoints.offered_names(module, "outputs")):
        raise Error(
            "The SavedModel has no signature with outputs, and only Python can call its other functions. "
            "Write a SavedModel folder of the whole model, or save it again with tf.saved_model.save(..., signatures=)."
        )
    anonymous = module.graph.find(*(op for op in module.graph.by_op if op.startswith("Anonymous") and "Table" in op))
    needed = initializers.needed_nodes(module) if anonymous else {}
    if names := [node.name for node in anonymous if node in needed]:
        raise Error(
            f"The tables {listing(names)} are anonymous, so only Python's objects hold their contents. "
            "Write a SavedModel folder of the whole model, or save it again without experimental_is_anonymous."
        )


def _check_state(module: Module) -> None:
    restore_ops = [module.saver.restore_op] if module.saver and module.checkpoint else []
    init_ops = [module.init_op] if module.init_op else collection_defs.named_in(module, collection_defs.TABLES)
    if not (restore_ops or init_ops or module.asset_feeds):
        return
    needed = initializers.needed_nodes(module)
    state = initializers.state_of(module, needed)
    if lost := initializers.filled_by(module, initializers.nodes_named(module, restore_ops), state):
        refusal = f"A GraphDef cannot hold the stored values of {listing(lost)}"
        numbers = (tensor for tensor in module.checkpoint.values() if tensor.dtype != dtypes.STRING)
        if sum(tensor.nbytes for tensor in numbers) > wire.MESSAGE_LIMIT:
            raise Error(f"{refusal}: {TOO_LARGE}")
        raise Error(
            f"{refusal}. Only variables that nothing kept writes can be frozen into it. {_flag_advice(needed)}"
            "If no output reads what is written, as with a moving mean in training mode, add --drop-writes. "
            "Write a SavedModel folder or a .meta file, or fetch only outputs that need no such state, and freeze."
        )
    unkept = [node for node in initializers.nodes_named(module, init_ops) if node not in needed]
    unkept = [node for node in unkept if initializers.filled_by(module, [node], state)]
    running = {node.name for node in reachable([*needed, *unkept])}
    supplied = initializers.nodes_named(module, module.inputs)
    assets = [node.name for node in initializers.nodes_named(module, module.asset_feeds) if node not in supplied]
    unfed = [name for name in assets if name in running]
    options = " ".join([*(f"--target {node.name!r}" for node in unkept), *(f"--feed {name!r}" for name in unfed)])
    feeding = f", feeding {listing(unfed)} the path of each file in assets" if unfed else ""
    if unkept:
        lost = [state[name].name for name in initializers.filled_by(module, unkept, state)]
        raise Error(
            f"A GraphDef would lose the contents of {listing(lost)}, which are filled when the model is loaded. "
            f"Write a SavedModel folder, or add {options} and run that first{feeding}."
        )
    if unfed:
        raise Error(f"A GraphDef cannot hold assets. Write a SavedModel folder, or add {options} and run it{feeding}.")


def _flag_advice(needed: Iterable[Node]) -> str:
    inputs = (node for node in needed if node.op in PLACEHOLDERS or node.op == "PlaceholderWithDefault")
    flags = sorted(node.name for node in inputs if node.outputs[0].dtype == dtypes.BOOL and not node.outputs[0].shape)
    return f"If {listing(flags)} turns the writes on, pin it with --set {flags[0] + '=false'!r}. " if flags else ""


def _constant_bytes(constants: Iterable[Node]) -> int:
    tensors = (node.attrs.tensor("value") for node in constants)
    return sum(wire.size(tensor.encoded()) for tensor in tensors if tensor is not None)
