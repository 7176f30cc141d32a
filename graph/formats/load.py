"""From what a user names to a Module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from ..errors import Error, FormatError, GraphError, listing
from ..ir.module import Module
from ..metadata import endpoints, object_edits, object_graph, own_savers, saver, trace_signatures
from ..proto import text_format
from ..proto.file_range import FileRange, OpenFile
from ..proto.messages import serialized
from ..registry.op import Registry
from ..tensors.tensor import Tensor
from .checkpoint import reader
from .files import detect, other_formats
from .files.detect import Format
from .files.folder import Folder
from .graph_def.graph_def import read_graph_def
from .saved_model import objects, saved_model
from .saved_model.meta_graph import read_meta_graph
from .saved_model.nested import meant_model


def read_model(
    source: Path | bytes,
    registry: Registry,
    tags: Sequence[str] = (),
    signatures: Sequence[str] = (),
    checkpoint_path: Path | None = None,
    restore_op: str | None = None,
    weights_optional: bool = False,
    trust_links: bool = False,
) -> Module:
    """With `weights_optional`, a SavedModel that has no checkpoint is read without one."""
    name = "The model" if isinstance(source, bytes) else str(source)
    try:
        if isinstance(source, Path) and source.is_fifo():  # a pipe cannot be read again later
            source = source.read_bytes()
        path = None if isinstance(source, bytes) else _model_file(meant_model(source, trust_links), trust_links)
        data = FileRange.of(source) if isinstance(source, bytes) else OpenFile(path or source).whole()
        name = str(path or name)
        file_format, module = _parse(data, name, registry, tags)
        if path:
            module.files = (path.resolve(),)
        _read_companions(module, file_format, path, checkpoint_path, restore_op, weights_optional, trust_links)
        module.packaging = evolve(module.packaging, trainable=object_graph.trainable_names(module))
        if signatures:
            _select(module, signatures)
        module.journal.forget()
    except OSError as error:
        raise Error(f"Cannot read {error.filename or name}: {error.strerror}.") from None
    except GraphError as error:
        raise GraphError(f"{name}: {error}") from None
    return module


def _select(module: Module, keys: Sequence[str]) -> None:
    """Keep these signatures. A key may also be the name of a Python function, which then becomes a signature."""
    public = endpoints.public_signatures(module)
    others = [key for key in dict.fromkeys(keys) if key not in public]
    traces = trace_signatures.named_traces(module) if others else {}
    for key in others:
        if key not in traces:
            functions = f" Its Python functions are {listing(traces, 20)}." if traces else ""
            raise Error(f"The model has no signature {key!r}. It has {listing(public, 50) or 'none'}.{functions}")
        trace_signatures.add_signature(module, key, traces[key])
    module.signatures = {k: found for k, found in module.signatures.items() if k in (*keys, endpoints.INIT_SIGNATURE)}
    if others:
        object_edits.drop(module)  # its signatures are not these
    else:
        object_edits.narrow(module, methods=False, variables=True)


def _model_file(path: Path, trust_links: bool) -> Path:
    """The file with the graph in it, given that file, a SavedModel's folder or anything that names a checkpoint."""
    if path.is_dir():
        if main := saved_model.main_file(path):
            Folder(main, trust_links).confined(main.name)
            return main
        if (path / "saved_model.cpb").exists():
            raise Error(f"{path} is a chunked SavedModel. Save it again without experimental_image_format.")
    elif path.exists() and not (path.is_file() and reader.is_part(path)):
        return path
    prefix = reader.prefix_of(path, trust_links)
    if meta := reader.beside(prefix, ".meta"):
        Folder(meta, trust_links).confined(meta.name)
        return meta
    if path.exists() or reader.index_of(prefix):
        raise Error(f"{path} is a checkpoint, with no graph beside it. Give the model, and this as its --checkpoint.")
    return path


def _parse(data: FileRange, name: str, registry: Registry, tags: Sequence[str]) -> tuple[Format, Module]:
    file_format, head = detect.of_binary(data), bytes(data.part(0, text_format.HEAD_BYTES))
    if file_format is None and (complaint := other_formats.complaint(head)):
        raise Error(f"{name} {complaint}")
    try:
        if file_format is None and detect.is_text(head):
            text = bytes(data)
            file_format = detect.of_text(text)
            data = FileRange.of(serialized(text_format.parse(text, file_format.value)))
        file_format = file_format or _format_by_name(name)
        if file_format is Format.SAVED_MODEL:
            return file_format, saved_model.read_saved_model(data, registry, tags)
        module = (read_meta_graph if file_format is Format.META_GRAPH else read_graph_def)(data, registry)
    except FormatError as error:
        raise FormatError(f"{name} is not a readable TensorFlow graph: {error}.") from None
    if tags and set(tags) - {""} != set(module.packaging.tags):
        raise saved_model.unknown_tags(tags, [module.packaging.tags])
    return file_format, module


def _format_by_name(name: str) -> Format:
    if Path(name).name.lower() in saved_model.FILE_NAMES:
        return Format.SAVED_MODEL
    return Format.META_GRAPH if name.lower().endswith(".meta") else Format.GRAPH_DEF


def _read_companions(
    module: Module,
    file_format: Format,
    path: Path | None,
    checkpoint_path: Path | None,
    restore_op: str | None,
    optional: bool,
    trust_links: bool,
) -> None:
    """The assets and the checkpoint."""
    folder, prefix = Folder(path, trust_links) if path else None, None
    if path and folder and file_format is Format.SAVED_MODEL:
        saved_model.read_assets(module, folder)
        if path.name.lower() in saved_model.FILE_NAMES:
            module.files = (folder.path.resolve(),)
            saved_model.read_other_files(module, folder)
        prefix = folder.path / saved_model.VARIABLES
        if not reader.files_of(prefix) and (optional or not saver.restored_keys(module)):
            prefix = None
    elif path and file_format is Format.META_GRAPH and reader.files_of(path.with_suffix("")):
        prefix = path.with_suffix("") if path.suffix else None
    linked = [path.resolve(), *folder.opened] if path and folder and trust_links else []
    if checkpoint_path:
        prefix = reader.prefix_of(checkpoint_path, trust_links)
        folder = Folder(next(iter(reader.files_of(prefix)), prefix), trust_links)
    if restore_op is not None and not prefix:
        raise Error("--restore-op says how to read a checkpoint, and there is none. Give --checkpoint.")
    if folder and prefix:
        tensors = reader.read_checkpoint(folder, prefix)
        objects.match_checkpoint(module, tensors, str(prefix))
        saver.attach(module, _with_saver(module, tensors, restore_op), str(prefix))
        module.packaging = evolve(module.packaging, had_checkpoint=True)
        if not any(folder.path.resolve().is_relative_to(known) for known in module.files):
            module.files += tuple(folder.opened)
        if module.packaging.siblings:
            module.packaging = evolve(module.packaging, shared_checkpoint=tensors)
        linked += folder.opened if trust_links else []
    # Where the links lead is an input too, which no output may replace.
    module.files += tuple(file for file in dict.fromkeys(linked) if not any(map(file.is_relative_to, module.files)))


def _with_saver(module: Module, tensors: Mapping[str, Tensor], restore_op: str | None) -> Mapping[str, Tensor]:
    """See to it that the module has a saver. Returns the tensors that it keeps."""
    if module.saver and restore_op in (None, module.saver.restore_op):
        return tensors
    if module.object_graph and saver.OBJECT_GRAPH_KEY in tensors and restore_op is None:
        saver.add_saver(module, object_graph.entries(module), tensors)
        return tensors
    if module.packaging.is_saved_model and restore_op is None:  # as its loaders do
        saver.add_saver(module, saver.entries_by_name(module), tensors)
    else:
        own_savers.adopt(module, tensors, restore_op)
    return {key: tensors[key] for key, _ in dict(saver.restored_by(module, saver.restoring(module))) if key in tensors}
