"""MetaGraphDef, to and from bytes: a graph with its saver, signatures, assets and collections."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from ...errors import Error, GraphError
from ...ir.graph import Graph, split_name
from ...ir.module import Module, Packaging, Saver
from ...metadata import endpoints
from ...metadata.endpoints import INIT_SIGNATURE
from ...proto import schema, wire
from ...proto.messages import parsed, serialized
from ...registry.op import Registry
from ...tensors import dtypes
from ..graph_def.graph_def import read_graph_def, write_graph_def
from . import objects

INFO, GRAPH, SAVER, COLLECTION, SIGNATURE, ASSET, OBJECT_GRAPH = map(wire.tag, range(1, 8))
ASSETS_FOLDER = "assets"
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
ASSET_COLLECTION = "saved_model_assets"


def tags_of(payload: wire.Payload) -> tuple[str, ...]:
    return tuple(parsed("MetaGraphDef.MetaInfoDef", wire.merged(wire.fields(payload), INFO)).tags)


def read_meta_graph(payload: wire.Payload, registry: Registry, *, with_objects: bool = False) -> Module:
    """Python reads an object graph only from a SavedModel with one MetaGraph, so others do without."""
    fields = list(wire.fields(payload))
    small = (wire.field(key, bytes(data)) for key, data in fields if key in (INFO, SAVER, COLLECTION, SIGNATURE, ASSET))
    meta = parsed("MetaGraphDef", b"".join(small))
    info = meta.meta_info_def
    if custom := [op for op in info.stripped_op_list.op if op.name not in schema.op_defs()]:
        registry = registry.extended(op_defs=custom)
    module = read_graph_def(wire.merged(fields, GRAPH), registry)
    module.signatures = {key: meta.signature_def[key] for key in sorted(meta.signature_def)}
    module.saver = _saver(meta.saver_def, module.graph)
    module.init_op = _init_op(meta)
    module.asset_feeds = {asset.tensor_info.name: _asset_path(asset.filename) for asset in _assets(meta)}
    tags = tuple(info.tags)
    info.ClearField("tags")
    known = (INFO, GRAPH, SAVER, COLLECTION, SIGNATURE, ASSET, OBJECT_GRAPH)
    module.packaging = Packaging(
        info=serialized(info),
        tags=tags,
        collections={key: meta.collection_def[key] for key in sorted(meta.collection_def)},
        unknown=tuple(piece for key, data in fields if key not in known for piece in wire.nested(key, [data])),
        is_meta_graph=True,
        had_object_graph=OBJECT_GRAPH in dict(fields),
    )
    for name in [module.init_op, *module.asset_feeds]:
        if name and split_name(name)[0] not in module.graph:
            raise GraphError(f"Its init op or an asset is the node {name!r}, which the graph lacks.")
    if with_objects and module.packaging.had_object_graph:
        objects.attach(module, parsed("SavedObjectGraph", wire.merged(fields, OBJECT_GRAPH)))
    return module


def write_meta_graph(
    module: Module,
    tags: Iterable[str],
    saver: Saver | None,
    signatures: Mapping[str, schema.Message],
    collections: Mapping[str, schema.Message],
) -> list[wire.Piece]:
    meta = schema.message("MetaGraphDef")(signature_def=signatures, collection_def=collections)
    if saver:
        meta.saver_def.MergeFromString(saver.saver_def)
    for name, path in module.asset_feeds.items():
        tensor = {"name": name, "dtype": dtypes.to_number(dtypes.STRING)}
        meta.asset_file_def.add(tensor_info=tensor, filename=str(PurePosixPath(path).relative_to(ASSETS_FOLDER)))
    if module.init_op and ((module.asset_feeds and not module.object_graph) or INIT_SIGNATURE not in signatures):
        # Every loader also looks for the init op in a collection. Without an object graph, tf.saved_model.load takes
        # its signature for one like any other, and then fails on the assets' placeholders.
        meta.signature_def.pop(INIT_SIGNATURE, None)
        if _init_op(meta) != module.init_op:
            meta.collection_def[INIT_COLLECTIONS[0]].node_list.value[:] = [module.init_op]
    if ASSET_COLLECTION in module.packaging.collections:  # where older loaders look
        for asset in meta.asset_file_def:
            meta.collection_def[ASSET_COLLECTION].any_list.value.add().Pack(asset, deterministic=True)
    if module.object_graph:
        meta.object_graph_def.CopyFrom(module.object_graph)
    graph = wire.nested(GRAPH, write_graph_def(module))
    return [wire.field(INFO, serialized(_info(module, tags))), *graph, serialized(meta), *module.packaging.unknown]


def _info(module: Module, tags: Iterable[str]) -> schema.Message:
    """The MetaInfoDef, with the OpDefs of the ops that the graph now has."""
    info = parsed("MetaGraphDef.MetaInfoDef", module.packaging.info)
    info.tags.extend(tags)
    listed = {op.name: op for op in info.stripped_op_list.op}
    bodies = [function.body for function in module.functions.values()]
    used = {op for graph in [module.graph, *bodies] if graph for op, nodes in graph.by_op.items() if nodes}
    if None in bodies:
        used |= listed.keys()
    op_defs = (listed.get(op) or schema.op_defs().get(op) for op in sorted(used - {"_Arg", "_Retval"}))
    info.stripped_op_list.CopyFrom(schema.message("OpList")(op=[op_def for op_def in op_defs if op_def]))
    for name in set(info.function_aliases) - module.functions.keys():
        del info.function_aliases[name]
    return info


def _saver(saver_def: schema.Message, graph: Graph) -> Saver | None:
    """The graph may have been edited after the saver was made. Loaders need only the half that restores."""
    filename, restore_op = saver_def.filename_tensor_name, saver_def.restore_op_name
    if not (endpoints.exists(graph, filename) and endpoints.exists(graph, restore_op)):
        return None
    save_tensor = saver_def.save_tensor_name if endpoints.exists(graph, saver_def.save_tensor_name) else filename
    return Saver(filename, save_tensor, restore_op, serialized(saver_def))


def _init_op(meta: schema.Message) -> str | None:
    names: list[str] = []
    if INIT_SIGNATURE in meta.signature_def:
        names += [info.name for info in meta.signature_def[INIT_SIGNATURE].outputs.values()]
    for key in INIT_COLLECTIONS:
        if key in meta.collection_def:
            names += meta.collection_def[key].node_list.value
    return split_name(names[0])[0] if names else None


def _assets(meta: schema.Message) -> list[schema.Message]:
    if meta.asset_file_def or ASSET_COLLECTION not in meta.collection_def:
        return list(meta.asset_file_def)
    return [parsed("AssetFileDef", packed.value) for packed in meta.collection_def[ASSET_COLLECTION].any_list.value]


def _asset_path(filename: str) -> str:
    path = PurePosixPath(filename)
    if path.is_absolute() or ".." in filename.replace("\\", "/").split("/") or "\0" in filename:
        raise Error(f"The asset {filename!r} leads out of the model's folder, and regraft reads nothing outside it.")
    return str(ASSETS_FOLDER / path)
