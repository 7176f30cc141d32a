"""The three formats of a model, and how to tell them apart."""

from __future__ import annotations

import enum
import re
from pathlib import Path

from ...errors import FormatError
from ...proto import schema, text_format, wire

_FIRST, _SECOND = wire.tag(1), wire.tag(2)
_TEXT_NODE = re.compile(r"^[ \t]*(node|meta_graphs|meta_info_def) *:? *[{<]", re.MULTILINE)
_OP_NAME = re.compile(rb"\w[\w>.-]*")


class Format(enum.Enum):
    """Each value is the name of the format's message."""

    GRAPH_DEF = "GraphDef"
    META_GRAPH = "MetaGraphDef"
    SAVED_MODEL = "SavedModel"

    @staticmethod
    def of_output(path: Path) -> Format:
        """The format in which `path` would be written."""
        endings = {".pb": Format.GRAPH_DEF, ".pbtxt": Format.GRAPH_DEF, ".meta": Format.META_GRAPH}
        is_device = path.exists() and not path.is_file() and not path.is_dir()
        return endings.get(path.suffix.lower(), Format.GRAPH_DEF if is_device else Format.SAVED_MODEL)


def is_text(head: bytes) -> bool:
    """Whether a file that `of_binary` did not recognize is text. A stray control character does not make it binary."""
    return text_format.is_text(head) or bool(_TEXT_NODE.search(text_format.decoded(head, "replace")))


def of_text(data: bytes) -> Format:
    """Told by the name of the first field."""
    first_field = re.search(r"^[ \t]*(\w+)", text_format.decoded(data, "replace"), re.MULTILINE)
    name = first_field[1] if first_field else ""
    return next(
        (file_format for file_format in Format if name in schema.message(file_format.value).DESCRIPTOR.fields_by_name),
        Format.GRAPH_DEF,
    )


def of_binary(data: wire.Payload) -> Format | None:
    """The format, by how deep the nodes lie: each holds the one before as its second field. None without nodes."""
    try:
        for file_format in Format:
            op = _field(_field(data, _FIRST), _SECOND)
            if isinstance(op, bytes) and _OP_NAME.fullmatch(op):
                return file_format
            data = _field(data, _SECOND)
    except FormatError:
        pass  # reading it will say what is wrong
    return None


def _field(message: wire.Payload, wanted: int) -> wire.Payload:
    return next((data for key, data in wire.fields(message) if key == wanted), b"")
