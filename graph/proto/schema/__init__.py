"""TensorFlow's message types and op signatures, from data that scripts/export_schema.py wrote.

The descriptor pool is private, so TensorFlow can share the process. Exchange bytes with its protos, not objects.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, message_factory

from .. import wire

Message: TypeAlias = Any  # the classes are made at run time

_FOLDER = Path(__file__).parent


@cache
def pool() -> Any:
    files: Any = descriptor_pool.DescriptorPool()
    for _, file in wire.delimited((_FOLDER / "messages.binpb").read_bytes()):
        files.AddSerializedFile(file)
    return files


@cache
def message(name: str) -> type[Message]:
    """The class of a message in the package `tensorflow`, such as "GraphDef"."""
    return _class_maker()(pool().FindMessageTypeByName(f"tensorflow.{name}"))


@cache
def _class_maker() -> Any:
    """protobuf 3.20, which tf2onnx 1.16 asks for, makes classes only through a factory object."""
    library: Any = message_factory
    return getattr(library, "GetMessageClass", None) or library.MessageFactory(pool()).GetPrototype


class _OpDefs(Mapping[str, Message]):
    """OpDefs that are parsed when asked for. All of them together would take megabytes."""

    def __init__(self, op_list: bytes) -> None:
        # The name is the first field, and is short enough for a length of one byte.
        self._encoded = {op[2 : 2 + op[1]].decode(): op for _, op in wire.delimited(op_list)}

    def __getitem__(self, name: str) -> Message:
        return message("OpDef").FromString(self._encoded[name])

    def __contains__(self, name: object) -> bool:
        return name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)


@cache
def op_defs() -> Mapping[str, Message]:
    """The OpDef of every op that TensorFlow has, by name."""
    return _OpDefs((_FOLDER / "ops.binpb").read_bytes())
