"""The three forms of a model, and how to tell them apart."""

from __future__ import annotations

import enum
import re
from pathlib import Path

from .. import wire
from ..errors import FormatError
from . import proto_text

_FIRST, _SECOND = wire.tag(1), wire.tag(2)
_OP_NAME = re.compile(rb"\w[\w>.-]*")


class Form(enum.Enum):
    """Each value is the name of the form's message."""

    GRAPH_DEF = "GraphDef"
    META_GRAPH = "MetaGraphDef"
    SAVED_MODEL = "SavedModel"

    @staticmethod
    def of_output(path: Path) -> Form:
        """The form in which `path` would be written."""
        endings = {".pb": Form.GRAPH_DEF, ".pbtxt": Form.GRAPH_DEF, ".meta": Form.META_GRAPH}
        is_device = path.exists() and not path.is_file() and not path.is_dir()
        return endings.get(path.suffix.lower(), Form.GRAPH_DEF if is_device else Form.SAVED_MODEL)


def of_text(head: bytes) -> Form:
    """Told by the name of the first field."""
    text = re.sub(r"#.*", "", proto_text.decoded(head, "replace")).lstrip()
    if text.startswith(("saved_model_schema_version", "meta_graphs")):
        return Form.SAVED_MODEL
    is_meta = text.startswith(("meta_info_def", "graph_def", "saver_def", "collection_def", "signature_def"))
    return Form.META_GRAPH if is_meta else Form.GRAPH_DEF


def of_binary(data: wire.Payload) -> Form | None:
    """Told by how deep the nodes lie: each form holds the one before as its second field. None if there are none."""
    try:
        for form in Form:
            if _OP_NAME.fullmatch(_start(_field(_field(data, _FIRST), _SECOND))):
                return form
            data = _field(data, _SECOND)
    except FormatError:
        pass  # reading it will say what is wrong
    return None


def _field(message: wire.Payload, wanted: int) -> wire.Payload:
    return next((data for key, data in wire.fields(message) if key == wanted), b"")


def _start(data: wire.Payload) -> bytes:
    return data if isinstance(data, bytes) else b""
