"""Version 2 checkpoints: an index, and shards of raw tensor data."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np

from ...errors import FormatError
from ...proto import schema, wire
from ...proto.file_range import FileRange
from ...proto.messages import parsed, serialized
from ...registry import attr_value
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor import HEAD_BYTES, DescribedTensor, Tensor, stored_type, unpack_strings
from .slices import SlicedTensor, region_of, region_proto, slice_key
from .sstable import Table, checksum, masked, write_table

_VERSION = 1
_CHECKSUM_BYTES = 4


def shard_suffix(shard: int, count: int) -> str:
    return f".data-{shard:05}-of-{count:05}"


class BundledTensor(DescribedTensor):
    """A tensor in a shard. Its checksum is verified whenever its bytes are read."""

    __slots__ = ("_file", "_key", "crc", "data")

    def __init__(self, key: str, entry: schema.Message, shard: FileRange, file: str) -> None:
        self._key, self._file = key, file
        super().__init__(*stored_type(repr(key), entry.dtype, entry.shape))
        if not 0 <= entry.offset <= entry.offset + entry.size <= len(shard):
            raise FormatError(f"{key!r} lies past the end of {file}, which may have been cut short")
        self.data, self.crc = shard.part(entry.offset, entry.size), int(entry.crc32c)
        fits = entry.size >= self.size if self._dtype.hasobject else entry.size == self.nbytes
        if not fits:
            raise FormatError(f"{key!r} has the shape {list(self._shape)}, but holds {entry.size} bytes")

    def array(self) -> Array:
        if dtypes.is_handle(self.dtype):
            raise FormatError(f"{self._key!r} in {self._file} is a {dtypes.name(self.dtype)}, which cannot be read.")
        data = bytes(self.data)
        if self.dtype == dtypes.STRING:
            array = self._strings(data).reshape(self.shape)
            array.flags.writeable = False
            return array
        self._verify(checksum(data))
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def chunks(self) -> Iterator[bytes]:
        """The tensor's bytes as they are stored. A wrong checksum is raised after the last chunk."""
        if self.dtype.hasobject:
            data = bytes(self.data)
            (self._strings if self.dtype == dtypes.STRING else self._variants)(data)
            yield data
            return
        crc = 0
        for chunk in self.data.chunks():
            crc = checksum(chunk, crc)
            yield chunk
        self._verify(crc)

    def head(self) -> bytes:
        return super().head() if self.dtype.hasobject else bytes(self.data.part(0, HEAD_BYTES))

    def _strings(self, data: bytes) -> Array:
        """All the lengths, their checksum, then all the text."""
        try:
            strings = unpack_strings(data, self.size, gap=_CHECKSUM_BYTES)
        except FormatError:
            raise self._damaged() from None
        lengths = list(map(len, strings))
        self._verify(checksum(data[-_CHECKSUM_BYTES - sum(lengths) :], _checksum_of_lengths(lengths)))
        return strings

    def _variants(self, data: bytes) -> None:
        """Each has a length, a message and a checksum."""
        crc = position = 0
        for _ in range(self.size):
            try:
                length, start = wire.read_varint(data, position)
            except FormatError:
                raise self._damaged() from None
            position = start + length + _CHECKSUM_BYTES
            if position > len(data):
                raise self._damaged()
            crc = checksum(data[start:position], checksum(struct.pack("<Q", length), crc))
        self._verify(crc)

    def _verify(self, crc: int) -> None:
        if masked(crc) != self.crc:
            raise self._damaged()

    def _damaged(self) -> FormatError:
        return FormatError(f"{self._file} is damaged: {self._key!r} has the wrong checksum. Get a fresh copy of it.")


def read_bundle(index: FileRange, open_shard: Callable[[str], tuple[FileRange, str]]) -> dict[str, Tensor]:
    """`open_shard` takes what follows the prefix in a shard's name, and gives its bytes and its path."""
    rows = dict(Table(index).items())
    header = parsed("BundleHeaderProto", rows.pop(b"", b""))
    if header.endianness:
        raise FormatError("it is big-endian; restore and save it with TensorFlow on a little-endian machine")
    if header.version.min_consumer > _VERSION or _VERSION in header.version.bad_consumers:
        raise FormatError("it is of a newer version than regraft reads")
    shards = cache(open_shard)
    claimed: Counter[int] = Counter()

    def stored(key: str, entry: schema.Message) -> Tensor:
        if not 0 <= entry.shard_id < header.num_shards:
            raise FormatError(f"{key!r} is in shard {entry.shard_id} of {header.num_shards}")
        shard, file = shards(shard_suffix(entry.shard_id, header.num_shards))
        tensor = BundledTensor(key, entry, shard, file)
        claimed[entry.shard_id] += entry.size
        if claimed[entry.shard_id] > len(shard):  # by sharing bytes, a small index could ask for any amount
            raise FormatError(f"its tensors overlap in {file}")
        return tensor

    tensors: dict[str, Tensor] = {}
    for name, row in rows.items():
        if name.startswith(b"\0"):  # a slice, which its tensor's entry leads to
            continue
        key, entry = name.decode(errors="surrogateescape"), parsed("BundleEntryProto", row)
        if entry.slices:
            regions = [region_of(proto) for proto in entry.slices]
            if any(slice_key(name, region) not in rows for region in regions):
                raise FormatError(f"a slice of {key!r} is missing")
            parts = [(at, stored(key, parsed("BundleEntryProto", rows[slice_key(name, at)]))) for at in regions]
            tensors[key] = SlicedTensor(key, *stored_type(repr(key), entry.dtype, entry.shape), parts)
        else:
            tensors[key] = stored(key, entry)
    return tensors


class BundleWriter:
    """One shard and its index. The index holds the checksums, so it must be written after the shard."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._entries: dict[bytes, schema.Message] = {}
        self._stored: dict[bytes, Tensor] = {}
        for key in sorted(tensors):
            name, tensor = key.encode(errors="surrogateescape"), tensors[key]
            if isinstance(tensor, SlicedTensor) and len(tensor.parts) > 1:
                self._entries[name] = _entry(tensor, slices=[region_proto(region) for region, _ in tensor.parts])
                self._stored.update((slice_key(name, region), part) for region, part in tensor.parts)
            else:
                self._stored[name] = tensor
        self.size = sum(len(t.data) if isinstance(t, BundledTensor) else t.nbytes for t in self._stored.values())

    def shard(self) -> Iterator[bytes]:
        offset = 0
        for name, tensor in self._stored.items():
            start = offset
            if isinstance(tensor, BundledTensor):
                yield from tensor.chunks()
                offset, stored_crc = offset + len(tensor.data), tensor.crc
            elif tensor.dtype == dtypes.STRING:
                data, stored_crc = _packed_strings(list(tensor.array().flat))
                yield data
                offset += len(data)
            else:
                crc = 0
                for chunk in map(bytes, tensor.chunks()):
                    crc, offset = checksum(chunk, crc), offset + len(chunk)
                    yield chunk
                stored_crc = masked(crc)
            self._entries[name] = _entry(tensor, offset=start, size=offset - start, crc32c=stored_crc)

    def index(self) -> Iterator[bytes]:
        header = schema.message("BundleHeaderProto")(num_shards=1, version={"producer": _VERSION})
        yield write_table({name: serialized(entry) for name, entry in {b"": header, **self._entries}.items()})


def _entry(tensor: Tensor, **fields: object) -> schema.Message:
    shape = attr_value.shape_to_proto(tensor.shape)
    return schema.message("BundleEntryProto")(dtype=dtypes.to_number(tensor.dtype), shape=shape, **fields)


def _packed_strings(strings: list[bytes]) -> tuple[bytes, int]:
    lengths = list(map(len, strings))
    crc = _checksum_of_lengths(lengths)
    rest = b"".join([struct.pack("<I", masked(crc)), *strings])
    return b"".join(map(wire.varint, lengths)) + rest, masked(checksum(rest, crc))


def _checksum_of_lengths(lengths: list[int]) -> int:
    return checksum(b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths))
