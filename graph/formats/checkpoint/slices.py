"""Tensors that a checkpoint stores in parts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from ...errors import FormatError
from ...proto import schema
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor import DescribedTensor, Tensor

Region: TypeAlias = tuple[tuple[int, int], ...]  # a start and a length on each axis
WHOLE = -1  # as a length


class SlicedTensor(DescribedTensor):
    __slots__ = ("key", "parts")

    def __init__(self, key: str, dtype: DType, shape: tuple[int, ...], parts: Sequence[tuple[Region, Tensor]]) -> None:
        super().__init__(dtype, shape)
        self.key, self.parts = key, sorted(parts, key=lambda part: part[0])
        if dtypes.is_handle(dtype):
            raise FormatError(f"{key!r} is a {dtypes.name(dtype)}, which cannot be stored in slices")
        fitting = all((part.dtype, part.shape) == (dtype, region_shape(key, region, shape)) for region, part in parts)
        if not fitting or sum(part.size for _, part in parts) != self.size:
            raise FormatError(f"the slices of {key!r} do not make up its shape {list(shape)}")

    def array(self) -> Array:
        if len(self.parts) == 1:
            return self.parts[0][1].array()
        # The parts are as large as the whole, so they fill it unless they overlap.
        whole: Array = np.empty(self.shape, self.dtype)
        filled = np.zeros(self.shape, bool)
        for region, part in self.parts:
            index = tuple(slice(start, start + size) for (start, _), size in zip(region, part.shape, strict=True))
            whole[index], filled[index] = part.array(), True
        if not filled.all():
            raise FormatError(f"The checkpoint's slices of {self.key!r} overlap. Save it again.")
        whole.flags.writeable = False
        return whole

    def chunks(self) -> Iterable[bytes | memoryview]:
        if len(self.parts) == 1 or self._is_split_by_rows():
            return (chunk for _, part in self.parts for chunk in part.chunks())
        return super().chunks()

    def _is_split_by_rows(self) -> bool:
        if not self.shape or any(part.shape[1:] != self.shape[1:] for _, part in self.parts):
            return False
        return all(a[0][0] + part.shape[0] == b[0][0] for (a, part), (b, _) in pairwise(self.parts))

    def part(self, index: tuple[slice, ...]) -> Tensor:
        wanted = [(axis.start, axis.stop - axis.start) for axis in index]
        for region, part in self.parts:
            if [(start, size) for (start, _), size in zip(region, part.shape, strict=True)] == wanted:
                return part
        return super().part(index)


def region_of(proto: schema.Message) -> Region:
    """From a TensorSliceProto."""
    return tuple((axis.start, axis.length if axis.HasField("length") else WHOLE) for axis in proto.extent)


def region_proto(region: Region) -> schema.Message:
    axes = [{} if length == WHOLE else {"start": start, "length": length} for start, length in region]
    return schema.message("TensorSliceProto")(extent=axes)


def region_shape(key: str, region: Region, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(region) == len(shape):
        axes = [(start, size if n == WHOLE else n, size) for (start, n), size in zip(region, shape, strict=True)]
        if all(0 <= start <= start + length <= size for start, length, size in axes):
            return tuple(length for _, length, _ in axes)
    raise FormatError(f"a slice of {key!r} lies outside its shape {list(shape)}")


def slice_key(name: bytes, region: Region) -> bytes:
    """Where a table keeps one part. The encoding sorts as the name and the numbers do."""
    escaped = b"\x00\xff".join(piece.replace(b"\xff", b"\xff\x00") for piece in name.split(b"\0"))
    numbers = b"".join(_signed(number) for axis in region for number in axis)
    return _unsigned(0) + escaped + b"\x00\x01" + _unsigned(len(region)) + numbers


def _unsigned(number: int) -> bytes:
    size = (number.bit_length() + 7) // 8
    return bytes([size]) + number.to_bytes(size)


def _signed(number: int) -> bytes:
    """Two's complement, with as many leading bits inverted as it has bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    header = (1 << size) - 1 << 7 * size
    return (number % (1 << 8 * size) ^ header).to_bytes(size)
