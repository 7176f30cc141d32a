"""The files that a graph reads by name, such as a table's vocabulary."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath

from ...errors import Error, listing
from ...ir.module import Module
from ...ir.node import Node, Value
from ...ir.topological import reachable
from ...metadata import initializers, saver
from ...proto.file_range import FileRange
from ...tensors import dtypes
from ..files.detect import Format
from ..files.folder import Folder
from .meta_graph import ASSETS_FOLDER

_VOCABULARIES = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
# The ops that read files, each with the position of the input that names them.
_READERS = {
    **dict.fromkeys(_VOCABULARIES, 1),
    **dict.fromkeys(("ReadFile", "TextLineDataset", "TFRecordDataset", "TFRecordDatasetV2", "CSVDataset"), 0),
    **dict.fromkeys(("CSVDatasetV2", "FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"), 0),
}


def with_vocabularies(module: Module) -> tuple[Module, list[str]]:
    """For a SavedModel: the module, or a copy that has as assets the vocabularies which its init op reads."""
    steps = reachable(initializers.nodes_named(module, [module.init_op or ""]))
    found: dict[str, tuple[str, FileRange]] = {}
    paths = {node.name: path for node in steps if node.op in _VOCABULARIES for path in _paths(module, node)[:1]}
    for path in dict.fromkeys(paths.values()):
        if file := _in_own_folder(module, path):
            found[path] = file
        elif not (module.packaging.is_saved_model or (Path(path).is_absolute() or "://" in path)):
            raise Error(
                f"A table is filled from {path!r}, which a SavedModel must hold, and which is not in the model's "
                f"folder. Put a copy named {PureWindowsPath(path).name!r} beside the model's file."
            )
    if not found:
        return module, []
    module = module.copy()
    assets, feeds, places = dict(module.assets), dict(module.asset_feeds), dict[str, Value]()
    for path, (name, data) in found.items():
        base = PurePosixPath(name).name
        while f"{ASSETS_FOLDER}/{base}" in assets:
            base = f"_{base}"
        places[path] = module.graph.constant(base.encode(errors="surrogateescape"), name="asset_path")
        assets[f"{ASSETS_FOLDER}/{base}"] = data
        feeds[f"{places[path].name}:0"] = f"{ASSETS_FOLDER}/{base}"
    for name, path in paths.items():
        if path in places:
            module.graph.set_input(module.graph[name], 1, places[path])
    module.assets, module.asset_feeds = assets, feeds
    return module, [f"These vocabularies were copied into assets: {listing(name for name, _ in found.values())}."]


def vocabularies_beside(module: Module) -> dict[str, FileRange]:
    """The vocabularies in the model's folder, by the paths that its main graph gives for them."""
    paths = (path for node in module.graph.find(*_VOCABULARIES) for path in _paths(module, node)[:1])
    return {path: file[1] for path in paths if (file := _in_own_folder(module, path))}


def notes(module: Module, file_format: Format) -> list[str]:
    """Names the files that the written model needs and does not hold."""
    if not any(graph.has(*_READERS) for graph in module.graphs()):
        return []
    roots = [*initializers.wanted_nodes(module), *initializers.nodes_named(module, [module.init_op or ""])]
    nodes: Iterable[Node] = reachable(roots) if file_format is Format.SAVED_MODEL else module.graph
    readers = [node for node in saver.with_callees(module, list(nodes)) if node.op in _READERS]
    paths = dict.fromkeys(path for node in readers for path in _paths(module, node))
    return [f"The written model still reads {listing(paths)}, which it does not hold."] if paths else []


def _paths(module: Module, reader: Node) -> list[str]:
    """The constant names that it reads. A loader feeds an asset's."""
    value = reader.inputs[_READERS[reader.op]]
    supplied = {name.removesuffix(":0") for name in (*module.asset_feeds, *module.inputs)}
    while value.name not in supplied and value.op in ("Identity", "Reshape", "PlaceholderWithDefault"):
        value = value.inputs[0]
    return [] if value.name in supplied or value.dtype != dtypes.STRING else saver.strings([value])


def _in_own_folder(module: Module, path: str) -> tuple[str, FileRange] | None:
    """The file by its path from the model's folder, or by its last part, since the folder may have moved."""
    if not module.files or "\0" in path:
        return None
    first = module.files[0]
    folder = Folder(first / "saved_model.pb" if first.is_dir() else first)
    given = Path(path)
    inside = given.relative_to(folder.path) if given.is_relative_to(folder.path) else given
    for name in (inside, Path(PureWindowsPath(path).name)):
        # A model may name any file, so hidden ones, where secrets are kept, are not taken.
        if name.parts and not name.is_absolute() and not any(part.startswith(".") for part in name.parts):
            try:
                return name.as_posix(), folder.read(name.as_posix())
            except (Error, OSError):
                continue
    return None
