"""TensorFlow's message types and op signatures, from data that scripts/export_schema.py wrote.

The descriptor pool is private, so TensorFlow can share the process. Exchange bytes with its protos, not objects.
"""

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


@cache
def op_defs() -> dict[str, Message]:
    """The OpDef of every op that TensorFlow has, by name."""
    return {op.name: op for op in message("OpList").FromString((_FOLDER / "ops.binpb").read_bytes()).op}
