"""The sorted table, in LevelDB's format, that holds a checkpoint's index."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from ...errors import FormatError
from ...proto import wire
from ...proto.file_range import FileRange

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # after each block: its compression, and its checksum
_PLAIN, _SNAPPY = 0, 1
_BLOCK_BYTES = 1 << 18
MAX_SNAPPY_RATIO = 32  # its densest instruction makes 64 bytes of 3
_MAX_KEY_BYTES = 1 << 14  # keys share prefixes, so without a limit a small block could spell gigabytes of them


def checksum(data: bytes, so_far: int = 0) -> int:
    import google_crc32c  # pyright: ignore[reportMissingTypeStubs]

    return google_crc32c.extend(so_far, data)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]


def masked(crc: int) -> int:
    """A checksum as it is stored."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class Table:
    """Blocks are read and verified as they are needed."""

    def __init__(self, data: FileRange) -> None:
        self._data = data
        footer = bytes(data.part(max(0, len(data) - _FOOTER_BYTES), _FOOTER_BYTES))
        if len(footer) < _FOOTER_BYTES or not footer.endswith(MAGIC):
            raise FormatError("it does not end as a checkpoint does, so it may have been cut short")
        _, _, position = _handle(footer, 0)
        self._blocks = list(self._entries(footer[position:]))  # a key at or after each block's last, and its handle

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        end = 0
        for _, handle in self._blocks:
            start, size, _ = _handle(handle, 0)
            if start < end:
                raise FormatError("its blocks overlap")
            end = start + size + _TRAILER_BYTES
            yield from self._entries(handle)

    def get(self, key: bytes) -> bytes | None:
        at = bisect_left(self._blocks, key, key=lambda block: block[0])
        entries = self._entries(self._blocks[at][1]) if at < len(self._blocks) else ()
        return next((value for found, value in entries if found == key), None)

    def _entries(self, handle: bytes) -> Iterator[tuple[bytes, bytes]]:
        block = self._block(handle)
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)  # the restart points follow the entries
        if end < 0:
            raise FormatError("a block is corrupt")
        key, position = b"", 0
        while position < end:
            shared, position = wire.read_varint(block, position)
            fresh, position = wire.read_varint(block, position)
            size, position = wire.read_varint(block, position)
            if shared > len(key) or shared + fresh > _MAX_KEY_BYTES or position + fresh + size > end:
                raise FormatError("a block is corrupt")
            key = key[:shared] + block[position : position + fresh]
            position += fresh + size
            yield key, block[position - size : position]

    def _block(self, handle: bytes) -> bytes:
        start, size, _ = _handle(handle, 0)
        if start + size + _TRAILER_BYTES > len(self._data):
            raise FormatError("a block lies past its end")
        block, trailer = bytes(self._data.part(start, size)), bytes(self._data.part(start + size, _TRAILER_BYTES))
        if trailer != _trailer(block, trailer[0]):
            raise FormatError("a block has the wrong checksum")
        if trailer[0] not in (_PLAIN, _SNAPPY):
            raise FormatError(f"a block has the unknown compression {trailer[0]}")
        return _unpacked(block) if trailer[0] == _SNAPPY else block


def write_table(entries: Mapping[bytes, bytes]) -> bytes:
    file = bytearray()

    def append(rows: Sequence[tuple[bytes, bytes]]) -> bytes:
        block = _block_of(rows)
        handle = wire.varint(len(file)) + wire.varint(len(block))
        file.extend(block + _trailer(block, _PLAIN))
        return handle

    index: list[tuple[bytes, bytes]] = []
    rows: list[tuple[bytes, bytes]] = []
    size = 0
    for count, key in enumerate(sorted(entries), 1):
        rows.append((key, entries[key]))
        size += len(key) + len(entries[key])
        if size >= _BLOCK_BYTES or count == len(entries):
            index.append((key, append(rows)))
            rows, size = [], 0
    handles = append([]) + append(index)
    return bytes(file) + handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC


def _block_of(rows: Sequence[tuple[bytes, bytes]]) -> bytes:
    """No key shares a prefix with the one before, so each is a restart point."""
    block = bytearray()
    restarts: list[int] = []
    for key, value in rows:
        restarts.append(len(block))
        block += b"\0" + wire.varint(len(key)) + wire.varint(len(value)) + key + value
    restarts = restarts or [0]
    return bytes(block) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))


def _trailer(block: bytes, compression: int) -> bytes:
    return struct.pack("<BI", compression, masked(checksum(bytes([compression]), checksum(block))))


def _handle(data: bytes, position: int) -> tuple[int, int, int]:
    """A block's start and size, and the position after them."""
    start, position = wire.read_varint(data, position)
    size, position = wire.read_varint(data, position)
    return start, size, position


def _unpacked(block: bytes) -> bytes:
    import cramjam

    if wire.read_varint(block, 0)[0] > MAX_SNAPPY_RATIO * len(block):
        raise FormatError("a compressed block is corrupt")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise FormatError("a compressed block is corrupt") from None
