"""Protobuf's text format, as people save it."""

from __future__ import annotations

import io
import json
import re

from ..errors import FormatError
from . import schema
from .messages import MAX_NESTING, parsed

HEAD_BYTES = 4096
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_LONG_LINE = 1 << 16
_COMMENT_OR_STRING = re.compile(r"""#.*|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?""")
_STRETCH = re.compile(r"(?:\\.[^\\]{0,8}|[^\\]{1,64}){1,1024}")  # it never ends inside an escape


def decoded(data: bytes, errors: str = "strict") -> str:
    # JSON's rule for telling UTF-8 from UTF-16, with or without a byte-order mark, fits any text that starts in ASCII.
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


def is_text(head: bytes) -> bool:
    """Told by the first bytes: the tags of a binary message are control characters."""
    return not _CONTROL_CHARACTER.search(decoded(head[:HEAD_BYTES], "replace"))


def parse(data: bytes | str, message_name: str) -> schema.Message:
    from google.protobuf import text_format

    text = data if isinstance(data, str) else _decoded_strictly(data)
    text = "\n".join(map(_with_short_strings, text.split("\n")))
    try:
        return text_format.Parse(text, schema.message(message_name)(), descriptor_pool=schema.pool())
    except text_format.ParseError as error:
        line = "".join(text.split("\n")[: error.GetLine()][-1:])
        if stray := _CONTROL_CHARACTER.search(line):
            raise FormatError(f"line {error.GetLine()} holds the control character {stray[0]!r}; remove it") from None
        cause = str(error).split(" : ", 1)[-1].rpartition("': ")[2][:200]
        raise FormatError(f"line {error.GetLine()} is not part of a {message_name}: {cause.rstrip('.')}") from None
    except RecursionError:
        raise FormatError(f"it is nested too deeply: the limit is {MAX_NESTING} levels of messages") from None


def render(binary: bytes, message_name: str) -> bytes:
    from google.protobuf import text_format

    size = parsed(message_name, binary).ByteSize()  # of a copy: protobuf in pure Python would remember it
    message = parsed(message_name, binary)
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise FormatError("the model has fields that regraft does not know, which only the binary form can keep")
    return text_format.MessageToString(message, descriptor_pool=schema.pool()).encode()


def _with_short_strings(line: str) -> str:
    """The library's tokenizer takes some 70 bytes for each character of a string. Adjacent strings mean the same."""
    return _COMMENT_OR_STRING.sub(_split, line) if len(line) > _LONG_LINE else line


def _split(found: re.Match[str]) -> str:
    text = found[0]
    quote = text[0]
    return text if quote == "#" else f"{quote} {quote}".join(_STRETCH.findall(text))


def _decoded_strictly(data: bytes) -> str:
    try:
        return decoded(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise FormatError(f"line {line} is not valid {error.encoding}; save the file as UTF-8") from None
