"""From a Module to files."""

from pathlib import Path

from .. import wire
from ..errors import FormatError
from ..module import Module
from . import atomic, proto_text
from .graph_def import write_graph_def


def write_model(module: Module, path: Path) -> None:
    atomic.refuse_overwrite(path, module.files)
    pieces = write_graph_def(module)
    if wire.size(pieces) > wire.MESSAGE_LIMIT:
        raise FormatError(f"Cannot write {path}: a GraphDef holds at most 2 GB.")
    if path.suffix.lower() == ".pbtxt":
        pieces = [proto_text.render(wire.join(pieces), "GraphDef")]
    atomic.write_file(path, wire.chunks(pieces))
