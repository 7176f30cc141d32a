"""Small messages, which the protobuf library parses."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from ..errors import FormatError
from . import schema, wire

MAX_NESTING = 100  # protobuf's own


def parsed(name: str, data: wire.Payload) -> schema.Message:
    try:
        return schema.message(name).FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise unparsed(f"a {name} in it", error) from None


def unparsed(subject: str, error: Exception) -> FormatError:
    """Why the library refused a message. Only the text of its error tells a limit from damage."""
    if any(word in str(error).lower() for word in ("depth", "nesting")):
        return FormatError(f"{subject} is nested too deeply: the limit is {MAX_NESTING} levels of messages")
    return FormatError(f"{subject} is corrupt")


def serialized(message: schema.Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def copied(message: schema.Message) -> schema.Message:
    result = type(message)()
    result.CopyFrom(message)
    return result
