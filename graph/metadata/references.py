"""Outside references: the nodes and functions that a model names elsewhere than in its graphs.

Each part of the metadata is a `Referrer`. Pruning, freezing and renaming use the functions at the end, which ask all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..ir.function import Function
from ..ir.module import Module, Saver
from ..ir.node import Node
from ..proto.messages import copied, parsed, serialized
from . import collection_defs, endpoints, object_edits, object_graph
from .companions import companions
from .stored_variables import remove_from_saver

_SPARSE_PARTS = ("indices_tensor_name", "values_tensor_name", "dense_shape_tensor_name")


class Reference(NamedTuple):
    name: str  # of a tensor if it has a port, and else of a node
    fed: bool = False  # whether a loader supplies it, so that the graph says nothing of its value


class Referrer:
    """A part of a model that names nodes or functions. Its edits go through the journal."""

    def nodes(self, module: Module) -> Iterable[Reference]:
        """The main graph's nodes that this part needs, whichever outputs the user asks for."""
        return ()

    def functions(self, module: Module, needed: Collection[Function]) -> Iterable[str]:
        """The functions that this part needs, given those that are known to be needed so far."""
        return ()

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        """Follow a renaming in the main graph. `names` has each spelling of each node and tensor."""

    def remove_variables(self, module: Module, variables: Collection[Node]) -> None:
        """Let go of nodes that are about to stop being variables."""

    def remove_functions(self, module: Module, names: Collection[str]) -> None:
        """Let go of functions that are about to be removed."""


class _Signatures(Referrer):
    def nodes(self, module: Module) -> Iterable[Reference]:
        """The init op and the outputs of the loader's signatures. The user chooses among the other signatures."""
        for key in sorted(module.signatures.keys() - endpoints.public_signatures(module).keys()):
            yield from map(Reference, endpoints.names_in(module.signatures[key], "outputs"))
        if module.init_op:
            yield Reference(module.init_op)

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        signatures = {key: copied(signature) for key, signature in module.signatures.items()}
        for info in (info for signature in signatures.values() for info in endpoints.all_infos(signature)):
            for holder, field in [(info, "name"), *((info.coo_sparse, part) for part in _SPARSE_PARTS)]:
                if getattr(holder, field) in names:
                    setattr(holder, field, names[getattr(holder, field)])
        if signatures != module.signatures:
            module.set("signatures", signatures)
        if module.init_op in names:
            module.set("init_op", names[module.init_op or ""])


class _Saver(Referrer):
    def nodes(self, module: Module) -> Iterable[Reference]:
        saver = module.saver
        return [Reference(saver.filename, fed=True), *map(Reference, saver.names[1:])] if saver else []

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        if (saver := module.saver) and not names.keys().isdisjoint(saver.names):
            saver_def = parsed("SaverDef", saver.saver_def)
            filename, save_tensor, restore_op = new = [names.get(name, name) for name in saver.names]
            saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name = new
            module.set("saver", Saver(filename, save_tensor, restore_op, serialized(saver_def)))

    def remove_variables(self, module: Module, variables: Collection[Node]) -> None:
        remove_from_saver(module, variables)


class _Assets(Referrer):
    def nodes(self, module: Module) -> Iterable[Reference]:
        return [Reference(name, fed=True) for name in module.asset_feeds]

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        if not names.keys().isdisjoint(module.asset_feeds):
            module.set("asset_feeds", {names.get(name, name): path for name, path in module.asset_feeds.items()})


class _Collections(Referrer):
    def nodes(self, module: Module) -> Iterable[Reference]:
        """The queue runners, and the initializers that tf.saved_model.load runs if there is no init op.

        Those are the initializers of the tables and the local variables.
        """
        keys = () if module.init_op else (collection_defs.TABLES, collection_defs.LOCAL_VARIABLES)
        return map(Reference, [*collection_defs.named_in(module, *keys), *collection_defs.queue_runners(module)])

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        collection_defs.edit_lists(module, lambda name: names.get(name, name))

    def remove_variables(self, module: Module, variables: Collection[Node]) -> None:
        collection_defs.remove_variables(module, {node.name for node in variables})


class _Gradients(Referrer):
    """The library's gradient functions. `Module.remove_function` itself keeps their tables current."""

    def functions(self, module: Module, needed: Collection[Function]) -> Iterable[str]:
        return companions(module, needed)


class _Objects(Referrer):
    def nodes(self, module: Module) -> Iterable[Reference]:
        """The Const nodes whose values Python reads. They count as fed, so that each stays a Const."""
        return [Reference(name, fed=True) for name in object_graph.constants(module)]

    def functions(self, module: Module, needed: Collection[Function]) -> Iterable[str]:
        if (objects := module.object_graph) is None:
            return
        yield from (name for item in objects.nodes for name in object_graph.trace_names(item))
        yield from () if module.packaging.objects_moved else object_graph.aliased(module)
        for function in needed:
            if function.name in objects.concrete_functions:
                bound = (objects.nodes[index] for index in objects.concrete_functions[function.name].bound_inputs)
                yield from (
                    item.captured_tensor.concrete_function for item in bound if item.HasField("captured_tensor")
                )

    def rename(self, module: Module, names: Mapping[str, str]) -> None:
        object_edits.rename_constants(module, names)

    def remove_variables(self, module: Module, variables: Collection[Node]) -> None:
        object_edits.remove_variables(module, variables)

    def remove_functions(self, module: Module, names: Collection[str]) -> None:
        object_edits.remove_traces(module, names)
        if not module.entry_points.keys().isdisjoint(names):
            module.set(
                "entry_points", {name: found for name, found in module.entry_points.items() if name not in names}
            )


# The object graph finds its variables through the saver, so it comes first.
_REFERRERS = (_Objects(), _Signatures(), _Saver(), _Assets(), _Collections(), _Gradients())


def nodes(module: Module) -> list[Reference]:
    """What the metadata needs of the main graph."""
    return [reference for referrer in _REFERRERS for reference in referrer.nodes(module)]


def preserve(module: Module) -> None:
    """Mark the nodes that the metadata needs as preserved, and those that a loader supplies as fed."""
    graph = module.graph
    for name, fed in nodes(module):
        if fed:
            graph.value(name).fed = True
            graph.preserve(graph.value(name).node)
        else:
            endpoints.keep(graph, [name])


def needed_functions(module: Module) -> set[Function]:
    """The functions that the main graph or the metadata leads to."""
    needed, names = set[Function](), module.callees(module.graph)
    while True:
        needed.update(module.called(names))
        wanted = [name for referrer in _REFERRERS for name in referrer.functions(module, needed)]
        if not (names := [name for name in wanted if module.functions[name] not in needed]):
            return needed


def rename(module: Module, names: Mapping[str, str]) -> None:
    """Tell the metadata of new names in the main graph."""
    for referrer in _REFERRERS:
        referrer.rename(module, names)


def remove_variables(module: Module, variables: Collection[Node]) -> None:
    """Take variables out of the saver, the checkpoint and all that lists them. Their nodes stay."""
    with module.graph.rewrite():
        for referrer in _REFERRERS:
            referrer.remove_variables(module, variables)


def remove_functions(module: Module, functions: Collection[Function]) -> None:
    """Remove functions that nothing calls, and all that lists them."""
    with module.graph.rewrite():
        for referrer in _REFERRERS:
            referrer.remove_functions(module, {function.name for function in functions})
        for function in functions:
            module.remove_function(function)
