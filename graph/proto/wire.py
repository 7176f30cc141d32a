"""Protobuf's wire format, one level at a time: what lets large fields be skipped on reading and streamed on writing.

Everything small is left to the protobuf library.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias

from attrs import frozen

from ..errors import FormatError
from .file_range import FileRange

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
LARGE_BYTES = 16 * 1024  # a longer field is not read until it is needed
MESSAGE_LIMIT = 2**31 - 1  # protobuf refuses a longer message
_HEADER_BYTES = 20  # a tag and a length at their longest
_ONE_BYTE = [bytes([number]) for number in range(128)]


class Stream(Protocol):
    """Bytes whose number is known before they are read or computed."""

    def __len__(self) -> int: ...
    def chunks(self) -> Iterable[bytes | memoryview]: ...


@frozen
class Deferred:
    """A Stream that a function produces."""

    size: int
    chunks: Callable[[], Iterable[bytes | memoryview]]

    def __len__(self) -> int:
        return self.size


Payload: TypeAlias = bytes | FileRange
Piece: TypeAlias = bytes | Stream


def tag(number: int, wire_type: int = DELIMITED) -> int:
    return number << 3 | wire_type


def varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    number &= (1 << 64) - 1
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 127) << 7 * count
        if byte < 128:
            return number, position + count + 1
    raise FormatError("the data ends in the middle of a number")


def fields(message: Payload) -> Iterator[tuple[int, Payload]]:
    """Each field's tag and payload. Only a large field of an Extent comes as an Extent."""
    extent = message if isinstance(message, FileRange) else None
    window = message if isinstance(message, bytes) else b""
    total, base, position = len(message), 0, 0  # `position` counts from the window's start, which is at `base`
    refill = -1 if extent else total  # past this position, the window may lack a field that is not large
    while base + position < total:
        if extent is not None and position > refill:
            base, position = base + position, 0
            window = bytes(extent.part(base, 4 * LARGE_BYTES))
            refill = len(window) - _HEADER_BYTES - LARGE_BYTES if base + len(window) < total else total
        key = window[position]
        if key & 135 == DELIMITED and position + 1 < len(window) and window[position + 1] < 128:
            size, start = window[position + 1], position + 2
        else:
            key, start, size = _header(window, position)
        position = start + size
        if not 8 <= key < 2**32:
            raise FormatError(f"a field has the impossible number {key >> 3}")
        if base + position > total:
            raise FormatError("the data ends in the middle of a field")
        yield key, extent.part(base + start, size) if size > LARGE_BYTES and extent else window[start:position]


def _header(window: bytes, position: int) -> tuple[int, int, int]:
    """A field's tag, and its payload's start and size."""
    key = window[position]
    if key & 135 == DELIMITED and position + 2 < len(window) and window[position + 1] > 127 > window[position + 2]:
        return key, position + 3, window[position + 1] & 127 | window[position + 2] << 7
    key, start = read_varint(window, position)
    wire_type = key & 7
    if wire_type == DELIMITED:
        size, start = read_varint(window, start)
        return key, start, size
    if wire_type == VARINT:
        return key, start, read_varint(window, start)[1] - start
    if wire_type in (FIXED32, FIXED64):
        return key, start, 4 if wire_type == FIXED32 else 8
    raise FormatError(f"a field has the unknown wire type {wire_type}")


def merged(found: Iterable[tuple[int, Payload]], key: int) -> Payload:
    """Among these fields, the message with this tag. One that comes several times is the sum of its parts."""
    parts = [payload for other, payload in found if other == key]
    return parts[0] if len(parts) == 1 else b"".join(map(bytes, parts))


def delimited(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The number and payload of each string or message field."""
    return ((key >> 3, bytes(payload)) for key, payload in fields(message) if key & 7 == DELIMITED)


def field(key: int, payload: bytes) -> bytes:
    """The inverse of one step of `fields`."""
    return varint(key) + varint(len(payload)) + payload if key & 7 == DELIMITED else varint(key) + payload


def nested(key: int, pieces: Sequence[Piece]) -> list[Piece]:
    """The same as `field`, for a payload that may not be in memory."""
    return [varint(key) + varint(size(pieces)) if key & 7 == DELIMITED else varint(key), *pieces]


def size(pieces: Iterable[Piece]) -> int:
    return sum(map(len, pieces))


def chunks(pieces: Iterable[Piece]) -> Iterator[bytes | memoryview]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        else:
            yield from piece.chunks()


def join(pieces: Iterable[Piece]) -> bytes:
    return b"".join(chunks(pieces))
