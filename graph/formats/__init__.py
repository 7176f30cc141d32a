"""Models in files."""

from __future__ import annotations

from pathlib import Path

from .. import wire
from ..errors import Error, FormatError, GraphError
from ..extent import Extent, OpenFile
from ..module import Module
from ..op import Registry
from . import atomic, foreign, proto_text
from .graph_def import read_graph_def, write_graph_def


def read_model(source: Path | bytes, registry: Registry) -> Module:
    name = "The model" if isinstance(source, bytes) else str(source)
    try:
        data = Extent.of(source) if isinstance(source, bytes) else OpenFile(source).whole()
        head = bytes(data.part(0, proto_text.HEAD_BYTES))
        if complaint := foreign.complaint(head):
            raise Error(f"{name} {complaint}")
        if proto_text.is_text(head):
            data = Extent.of(proto_text.parse(bytes(data), "GraphDef").SerializeToString(deterministic=True))
        module = read_graph_def(data, registry)
    except OSError as error:
        raise Error(f"Cannot read {name}: {error.strerror}.") from None
    except FormatError as error:
        raise FormatError(f"{name} is not a readable TensorFlow graph: {error}.") from None
    except GraphError as error:
        raise GraphError(f"{name}: {error}") from None
    module.files = () if isinstance(source, bytes) else (source.resolve(),)
    return module


def write_model(module: Module, path: Path) -> None:
    atomic.refuse_overwrite(path, module.files)
    pieces = write_graph_def(module)
    if wire.size(pieces) > wire.MESSAGE_LIMIT:
        raise FormatError(f"Cannot write {path}: a GraphDef holds at most 2 GB.")
    if path.suffix.lower() == ".pbtxt":
        pieces = [proto_text.render(wire.join(pieces), "GraphDef")]
    atomic.write_file(path, wire.chunks(pieces))
