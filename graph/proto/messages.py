"""Small messages, which the protobuf library parses."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from ..errors import FormatError
from . import schema, wire


def parsed(name: str, data: wire.Payload) -> schema.Message:
    try:
        return schema.message(name).FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError):
        raise FormatError(f"a {name} in it is corrupt") from None


def serialized(message: schema.Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def copied(message: schema.Message) -> schema.Message:
    twin = type(message)()
    twin.CopyFrom(message)
    return twin
