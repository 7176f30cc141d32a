"""From a Module to files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from ..errors import Error, FormatError, listing
from ..ir.module import Module
from ..metadata import collection_defs, endpoints, signature_defs
from ..metadata.saver import with_current_restores
from ..proto import text_format, wire
from .checkpoint.tensor_bundle import BundleWriter, shard_suffix
from .files import atomic
from .files.detect import Format
from .graph_def.graph_def import write_graph_def
from .saved_model import completion, replacing, saved_model, unsupported
from .saved_model.meta_graph import ASSET_COLLECTION, write_meta_graph

Progress: TypeAlias = Callable[[int, int], None]  # takes the bytes written, and about how many there will be
_CHECKPOINT_ENDINGS = (shard_suffix(0, 1), ".index")
# What to do instead, by the endings of formats that regraft does not write.
_OTHER_FORMATS = {
    (".onnx",): "Write a .pb with --for onnx, and give that to tf2onnx.",
    (".tflite", ".lite"): "Write a SavedModel folder with --for tflite, and give that to tf.lite.TFLiteConverter.",
    (".ckpt", ".index"): "Write a .meta file: its checkpoint goes beside it.",
    (
        *(".h5", ".hdf5", ".keras", ".pt", ".pth", ".safetensors", ".mlmodel", ".npz", ".npy", ".pkl", ".bin"),
        *(".graphdef", ".proto", ".prototxt", ".textproto", ".txt", ".json", ".html", ".zip", ".tar", ".gz", ".tgz"),
    ): "End the name in .pb, .pbtxt or .meta, or in nothing for a SavedModel folder.",
}


def check_output(module: Module, path: Path) -> None:
    """Raise if the model may not be written there, whatever becomes of it."""
    file_format = Format.of_output(path)
    atomic.check_writable(path, module.files, folder=file_format is Format.SAVED_MODEL)
    if file_format is Format.META_GRAPH and module.checkpoint:
        for ending in _CHECKPOINT_ENDINGS:
            atomic.check_writable(path.with_suffix(ending), module.files)
    if not path.is_dir():
        _check_name(path)
    if file_format is Format.SAVED_MODEL and path.exists():
        replacing.check_replaceable(path)


def _check_name(path: Path) -> None:
    """Raise if it promises another format than would be written."""
    if path.name.lower() in saved_model.FILE_NAMES:
        raise Error(
            f"Cannot write {path}: TensorFlow would take a GraphDef of that name for a SavedModel. "
            "Name a folder for a SavedModel, or another file for a GraphDef."
        )
    for endings, advice in _OTHER_FORMATS.items():
        if path.suffix.lower() in endings:
            raise Error(f"Cannot write {path}: regraft writes no {path.suffix} files. {advice}")


def write_model(
    module: Module, path: Path, progress: Progress | None = None, check: atomic.Check | None = None
) -> list[str]:
    """Sentences that say what the written model lacks or has gained."""
    module, notes = complete_model(module, path)
    return notes + write_completed(module, path, progress, check)


def complete_model(module: Module, path: Path) -> tuple[Module, list[str]]:
    """The module with the nodes that writing adds, such as the variables for large weights, and sentences on it."""
    check_output(module, path)
    return completion.completed(module, Format.of_output(path))


def write_completed(module: Module, path: Path, progress: Progress | None, check: atomic.Check | None) -> list[str]:
    """Write what `complete_model` gave. Returns further sentences."""
    file_format, notes = Format.of_output(path), list[str]()
    if file_format is Format.GRAPH_DEF:
        pieces = _within_limit(write_graph_def(module), path)
        if path.suffix.lower() == ".pbtxt":
            pieces = _as_text(pieces, path)
        atomic.write_file(path, _counted({path.name: pieces}, progress)[path.name], check)
    elif file_format is Format.META_GRAPH:
        files = _checkpoint_files(module, path.stem) if module.checkpoint else {}
        files[path.name] = _within_limit(_meta_graph(module, file_format, notes), path)
        if not module.checkpoint and (index := path.with_suffix(".index")).exists():
            notes.append(f"No checkpoint was written. {index} was there before, and is unchanged.")
        atomic.write_together(path.parent, _counted(files, progress), check)
    else:
        pieces = saved_model.write_saved_model(_meta_graph(module, file_format, notes), module)
        files = {saved_model.FILE_NAMES[0]: _within_limit(pieces, path)}
        if module.checkpoint or module.packaging.shared_checkpoint:
            files |= _checkpoint_files(module, saved_model.VARIABLES, shared=True)
        files |= {name: [data] for name, data in {**module.assets, **module.packaging.extra_assets}.items()}
        outdated = replacing.own_files(path, module.registry)
        atomic.write_folder(path, _counted(files, progress), [Path(saved_model.VARIABLES).parent], check, outdated)
    return notes


def _meta_graph(module: Module, file_format: Format, notes: list[str]) -> list[wire.Piece]:
    module = with_current_restores(module)
    signatures = signature_defs.surviving(module)
    if gone := [key for key in module.signatures if key not in signatures]:
        notes.append(f"Signatures whose tensors are gone, or that have no outputs, were left out: {listing(gone)}.")
    collections, shortened = collection_defs.surviving(module)
    collections.pop(ASSET_COLLECTION, None)  # written afresh
    tags, saver = module.packaging.tags, module.saver
    if file_format is Format.SAVED_MODEL:
        if not tags and not module.packaging.is_saved_model:
            tags = (saved_model.SERVE,)
        if not (module.object_graph or signatures.keys() & endpoints.public_signatures(module)):
            signatures |= signature_defs.made(module)
        if not module.checkpoint:
            saver = None
            collections.pop("variables", None)  # a loader would make a saver for them, and look for its checkpoint
    if shortened:
        notes.append(f"These collections lost the entries that name deleted nodes: {listing(shortened, 50)}.")
    return write_meta_graph(module, tags, saver, signatures, collections)


def _checkpoint_files(module: Module, prefix: str, *, shared: bool = False) -> dict[str, list[wire.Piece]]:
    writer = BundleWriter({**(module.packaging.shared_checkpoint if shared else {}), **module.checkpoint})
    shard, index = (prefix + ending for ending in _CHECKPOINT_ENDINGS)
    return {shard: [wire.Deferred(writer.size, writer.shard)], index: [wire.Deferred(0, writer.index)]}


def _within_limit(pieces: list[wire.Piece], path: Path) -> list[wire.Piece]:
    if wire.size(pieces) > wire.MESSAGE_LIMIT:
        raise FormatError(f"Cannot write {path}: {unsupported.TOO_LARGE}")
    return pieces


def _as_text(pieces: list[wire.Piece], path: Path) -> list[wire.Piece]:
    binary = wire.join(pieces)
    try:
        return [text_format.render(binary, "GraphDef")]
    except FormatError as error:
        raise FormatError(f"Cannot write {path}: {error}.") from None


def _counted(files: Mapping[str, list[wire.Piece]], progress: Progress | None) -> Mapping[str, atomic.Chunks]:
    if progress is None:
        return {name: wire.chunks(pieces) for name, pieces in files.items()}
    done, total = 0, sum(map(wire.size, files.values()))

    def reported(pieces: Iterable[wire.Piece]) -> Iterator[bytes | memoryview]:
        nonlocal done
        for chunk in wire.chunks(pieces):
            yield chunk
            done += len(chunk)
            if len(chunk) > wire.LARGE_BYTES:
                progress(min(done, total), total)

    return {name: reported(pieces) for name, pieces in files.items()}
