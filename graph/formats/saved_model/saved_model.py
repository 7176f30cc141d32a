"""The SavedModel: MetaGraphs, and a folder with their checkpoint and assets."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from attrs import evolve

from ...errors import Error, FormatError
from ...ir.module import Module
from ...proto import wire
from ...registry.op import Registry
from ..files.folder import Folder
from .meta_graph import ASSETS_FOLDER, read_meta_graph, tags_of

FILE_NAMES = ("saved_model.pb", "saved_model.pbtxt")
VARIABLES = "variables/variables"
SERVE = "serve"
_KNOWN_PARTS = ("variables", "assets", "assets.extra", "debug", "fingerprint.pb", ".ds_store")
_UNTRUE_PARTS = ("debug", "fingerprint.pb")  # they describe the old nodes
KERAS_METADATA = "keras_metadata.pb"  # it names objects by their positions
_MOST_FILES = 1000  # a subfolder with more is something that the model lies beside, and no part of it
VERSION, META_GRAPH = wire.tag(1, wire.VARINT), wire.tag(2)


def main_file(folder: Path) -> Path | None:
    """The file that holds a SavedModel's graphs. None if the folder is no SavedModel."""
    found = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.name.lower() in FILE_NAMES}
    return next((found[name] for name in FILE_NAMES if name in found), None)


def read_saved_model(payload: wire.Payload, registry: Registry, tags: Sequence[str]) -> Module:
    """Without tags: the only MetaGraph, the one for serving, or the untagged one. The others come along unread."""
    graphs = [(tags_of(data), data) for key, data in wire.fields(payload) if key == META_GRAPH]
    if not graphs:
        raise FormatError("it holds no MetaGraph")
    choices = [set(tags) - {""}] if tags else [set(graphs[0][0])] if len(graphs) == 1 else [{SERVE}, set[str]()]
    chosen = next((graph for wanted in choices for graph in graphs if set(graph[0]) == wanted), None)
    if chosen is None:
        raise unknown_tags(tags, [found for found, _ in graphs])
    module = read_meta_graph(chosen[1], registry, with_objects=len(graphs) == 1)
    siblings = () if tags else tuple(graph for graph in graphs if graph is not chosen)
    module.packaging = evolve(module.packaging, is_saved_model=True, siblings=siblings)
    return module


def unknown_tags(tags: Sequence[str], tag_sets: Sequence[Sequence[str]]) -> Error:
    there_are = " or ".join(repr(",".join(found)) for found in tag_sets if found or len(tag_sets) > 1)
    fault = f"no MetaGraph tagged {','.join(tags)!r}" if tags else "several MetaGraphs"
    return Error(f"The model has {fault}. " + (f"Give --tag {there_are}." if there_are else "It has no tags."))


def read_assets(module: Module, folder: Folder) -> None:
    module.assets = folder.read_tree(ASSETS_FOLDER)
    module.packaging = evolve(module.packaging, extra_assets=folder.read_tree(f"{ASSETS_FOLDER}.extra"))
    for path in module.asset_feeds.values():
        if path not in module.assets and not folder.confined(path).is_dir():
            raise Error(f"The asset {path!r} is missing from {folder.path}. Copy the whole model.")


def read_other_files(module: Module, folder: Folder) -> None:
    """The user's own files, such as labels, go along with the model. Those that cannot are noted."""
    files, left_out = dict(module.packaging.extra_assets), list[str]()
    for path in sorted(folder.path.iterdir()):
        if path.name.lower() in (*FILE_NAMES, *_KNOWN_PARTS):
            is_empty = path.is_dir() and next(path.iterdir(), None) is None
            left_out += [path.name] if path.name.lower() in _UNTRUE_PARTS and not is_empty else []
            continue
        try:
            is_separate = path.is_dir() and (main_file(path) or any(islice(path.rglob("*"), _MOST_FILES, None)))
            if is_separate or path.name.startswith("."):
                left_out.append(path.name)
            else:
                files |= folder.read_tree(path.name)
        except (Error, OSError):
            left_out.append(path.name)
    beside = sorted((folder.path / VARIABLES).parent.glob("*"))
    left_out += [f"{path.parent.name}/{path.name}" for path in beside if not path.name.startswith("variables")]
    module.packaging = evolve(module.packaging, extra_assets=files, left_out=tuple(left_out))


def write_saved_model(meta_graph: list[wire.Piece], module: Module) -> list[wire.Piece]:
    siblings = [piece for _, data in module.packaging.siblings for piece in wire.nested(META_GRAPH, [data])]
    return [wire.field(VERSION, wire.varint(1)), *wire.nested(META_GRAPH, meta_graph), *siblings]
