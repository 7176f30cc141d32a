"""Stored tensors. Their type and shape are cheap to ask for; their values are decoded or computed only on demand."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ..errors import FormatError
from ..proto import schema, wire
from ..proto.file_range import FileRange
from ..proto.messages import unparsed
from . import dtypes
from .dtypes import Array, DType

HEAD_BYTES = 256
MAX_RANK = 64  # NumPy's
_CONTENT = wire.tag(4)
# The lists whose packed form is the raw bytes of their values, by field number.
_FIXED_WIDTH_LISTS = {"float32": 5, "float64": 6, "complex64": 9, "complex128": 12}
_VALUE_LISTS = {
    "float32": "float_val",
    "float64": "double_val",
    "string": "string_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "bool": "bool_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
}


class Tensor(ABC):
    """An immutable tensor, wherever its bytes are."""

    __slots__ = ()

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def array(self) -> Array:
        """The values, read-only. A large tensor is read again on each call, so that nothing holds all the weights."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size when spelled out; for strings, that of their text."""
        if self.dtype.kind == "O":
            values = self.listed()
            return sum(map(len, values)) + sum(map(len, values[-1:])) * (self.size - values.size)
        return self.size * self.dtype.itemsize

    @property
    def compact(self) -> bool:
        """Whether it is stored as fewer values than it has."""
        return False

    def listed(self) -> Array:
        """The values in row-major order, as far as they are stored: the last one repeats to fill a compact tensor."""
        array = self.array()
        return array[(0,) * array.ndim + (None,)] if is_splat(array) else array.reshape(-1)

    def chunks(self) -> Iterable[bytes | memoryview]:
        """The numbers' raw bytes, in row-major order."""
        yield np.ascontiguousarray(self.array()).reshape(-1).view(np.uint8).data

    def digest(self) -> bytes:
        """A hash of the values, for telling tensors of one type and shape apart. Large ones are read in chunks."""
        import hashlib  # it loads OpenSSL, which takes megabytes

        digest = hashlib.sha256()
        is_plain = not (self.dtype.hasobject or self.compact)
        for chunk in self.chunks() if is_plain else wire.chunks(self.encoded()):
            digest.update(chunk)
        return bytes([is_plain]) + digest.digest()

    def part(self, index: tuple[slice, ...]) -> Tensor:
        """A block of it, given a start and a stop on each axis. Nothing is read yet."""
        return DerivedTensor(self.dtype, tuple(axis.stop - axis.start for axis in index), lambda: self.array()[index])

    def serialized(self) -> bytes:
        """The TensorProto that is written for it."""
        return wire.join(self.encoded())

    def head(self) -> bytes:
        """The first few of those bytes: enough to tell most weights apart."""
        return bytes(next(iter(self.chunks()), b"")[:HEAD_BYTES])

    def encoded(self) -> list[wire.Piece]:
        """The tensor, serialized as a TensorProto."""
        proto = schema.message("TensorProto")(dtype=dtypes.to_number(self.dtype))
        proto.tensor_shape.SetInParent()
        for size in self.shape:
            proto.tensor_shape.dim.add(size=size)
        if self.size and (self.dtype.hasobject or self.compact or not self.shape):
            _list_values(proto, self.listed() if self.compact else self.array().reshape(-1))
        elif self.size:
            return [proto.SerializeToString(), *wire.nested(_CONTENT, [wire.Deferred(self.nbytes, self.chunks)])]
        return [proto.SerializeToString()]

    def __repr__(self) -> str:
        return f"<{dtypes.name(self.dtype)}{list(self.shape)}>"


class ArrayTensor(Tensor):
    """A tensor in memory. One value broadcast to a shape (see `is_splat`) is written compactly."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = _read_only(array.view())

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def compact(self) -> bool:
        return is_splat(self._array)

    def array(self) -> Array:
        return self._array


class DescribedTensor(Tensor):
    """One whose type and shape were stated apart from its values."""

    __slots__ = ("_dtype", "_shape")

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self._dtype, self._shape = dtype, shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape


class DerivedTensor(DescribedTensor):
    """Weights computed from others each time they are needed, which is usually once, as they are written."""

    __slots__ = ("_compute",)

    def __init__(self, dtype: DType, shape: tuple[int, ...], compute: Callable[[], Array]) -> None:
        super().__init__(dtype, shape)
        self._compute = compute

    def array(self) -> Array:
        return _read_only(np.asarray(self._compute(), self._dtype).reshape(self._shape))


class EncodedTensor(Tensor):
    """A TensorProto as a file holds it, and as it will be written again."""

    __slots__ = ("_array", "_count", "_data", "_header")

    def __init__(self, data: wire.Payload) -> None:
        self._data = data
        self._header: tuple[DType, tuple[int, ...], wire.Payload | None] | None = None
        self._array: Array | None = None
        self._count: int | None = None  # of the values in its list

    @property
    def dtype(self) -> DType:
        return (self._header or self._read_header())[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._header or self._read_header())[1]

    @property
    def size(self) -> int:
        return math.prod((self._header or self._read_header())[1])

    @property
    def compact(self) -> bool:
        return self.size > 1 and not self.has_every_value

    @property
    def has_every_value(self) -> bool:
        """Whether none is left to the rule that the last repeats, and that none at all means zero."""
        if self._content is not None:
            return True
        if self._count is None:
            self._count = _listed_count(_parse(self._data), self.dtype)
        return self._count >= self.size

    def listed(self) -> Array:
        if not self.compact or dtypes.is_handle(self.dtype):
            return self.array().reshape(-1)
        return _read_only(_or_zero(_listed_values(_parse(self._data), self.dtype)))

    def array(self) -> Array:
        if self._array is not None:
            return self._array
        array = _read_only(self._decode())
        if array.nbytes <= wire.LARGE_BYTES:
            self._array = array
        return array

    def chunks(self) -> Iterable[bytes | memoryview]:
        return super().chunks() if self._content is None else wire.chunks([self._content])

    def head(self) -> bytes:
        return super().head() if self._content is None else bytes(FileRange.of(self._content).part(0, HEAD_BYTES))

    def encoded(self) -> list[wire.Piece]:
        return [self._data]

    @property
    def _content(self) -> wire.Payload | None:
        return (self._header or self._read_header())[2]

    def _read_header(self) -> tuple[DType, tuple[int, ...], wire.Payload | None]:
        fields: list[tuple[int, wire.Payload]] = []
        if isinstance(self._data, bytes) and len(self._data) <= wire.LARGE_BYTES:
            proto = _parse(self._data)
            content = proto.tensor_content or None
        else:
            fields = list(wire.fields(FileRange.of(self._data)))
            proto = _parse(b"".join(wire.field(key, bytes(data)) for key, data in fields if key < _CONTENT))
            content = dict(fields).get(_CONTENT) or None
        dtype, shape = stored_type("a tensor", proto.dtype, proto.tensor_shape)
        if fields and content is None:
            content = _packed(fields, dtype, math.prod(shape))
        if 0 in shape:
            content = None  # TensorFlow does not look at it
        if content is not None and not dtype.hasobject and len(content) != math.prod(shape) * dtype.itemsize:
            raise FormatError(f"a {dtypes.name(dtype)} tensor of shape {list(shape)} holds {len(content)} bytes")
        self._header = dtype, shape, content
        return self._header

    def _decode(self) -> Array:
        dtype, shape, size = self.dtype, self.shape, self.size
        if dtypes.is_handle(dtype):
            raise FormatError(f"the values of a stored {dtypes.name(dtype)} tensor cannot be read")
        if self._content is not None:
            return _content_values(bytes(self._content), dtype, size).reshape(shape)
        values = _listed_values(_parse(self._data), dtype)
        if values.size >= size:
            return values[:size].reshape(shape)
        if values.size <= 1:
            return np.broadcast_to(_or_zero(values).reshape(()), shape)
        if size * dtype.itemsize > wire.MESSAGE_LIMIT:
            raise FormatError(f"a tensor of shape {list(shape)} lists only {values.size} values")
        return np.concatenate([values, np.broadcast_to(values[-1:], size - values.size)]).reshape(shape)


def is_splat(array: Array) -> bool:
    """Whether the array is one value broadcast to a larger shape, which takes no memory."""
    if array.size < 2 or 0 not in array.strides:
        return False
    return all(step == 0 or size == 1 for step, size in zip(array.strides, array.shape, strict=True))


def stored_type(subject: str, type_number: int, shape_proto: schema.Message) -> tuple[DType, tuple[int, ...]]:
    """The type and shape that a file states, if an array can have them. `subject` names the tensor in an error."""
    dtype, shape = dtypes.from_number(type_number), tuple([dim.size for dim in shape_proto.dim])
    if dtype is None:
        raise FormatError(f"{subject} has the unknown element type {type_number}")
    if len(shape) > MAX_RANK:
        raise FormatError(f"{subject} has {len(shape)} dimensions, and regraft's limit is {MAX_RANK}")
    if shape and (min(shape) < 0 or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63):
        raise FormatError(f"{subject} has the impossible shape {list(shape)}")
    return dtype, shape


def unpack_strings(data: bytes, count: int, gap: int = 0) -> Array:
    """From all the lengths, then `gap` other bytes, then all the text."""
    lengths: list[int] = []
    position = 0
    for _ in range(count):
        length, position = wire.read_varint(data, position)
        lengths.append(length)
    position += gap
    if position + sum(lengths) != len(data):
        raise FormatError("a stored string tensor is corrupt")
    strings: Array = np.empty(count, object)
    for index, length in enumerate(lengths):
        strings[index] = data[position : position + length]
        position += length
    return strings


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _parse(data: wire.Payload) -> schema.Message:
    try:
        return schema.message("TensorProto").FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise unparsed("a stored tensor", error) from None


def _value_list(dtype: DType) -> str:
    name = dtypes.name(dtype)
    return _VALUE_LISTS.get(name) or ("float8_val" if dtypes.is_float(dtype) else "int_val")


def _packed(fields: list[tuple[int, wire.Payload]], dtype: DType, size: int) -> wire.Payload | None:
    """A list of floats that has every value, which can then be read as `tensor_content` is."""
    number = _FIXED_WIDTH_LISTS.get(dtypes.name(dtype))
    match [(key, data) for key, data in fields if key >> 3 == number]:
        case [(key, data)] if key & 7 == wire.DELIMITED and len(data) == size * dtype.itemsize:
            return data
        case _:
            return None


def _listed_count(proto: schema.Message, dtype: DType) -> int:
    return len(getattr(proto, _value_list(dtype))) // (2 if dtype.kind == "c" else 1)


def _or_zero(values: Array) -> Array:
    """An empty list stands for zeros, or for empty strings."""
    if values.size:
        return values
    return np.array([b""], object) if values.dtype.hasobject else np.zeros(1, values.dtype)


def _listed_values(proto: schema.Message, dtype: DType) -> Array:
    field = _value_list(dtype)
    values: Any = getattr(proto, field)[:]
    if field == "float8_val":
        return np.frombuffer(values, dtype)
    if field == "half_val":  # bit patterns
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if field == "int_val":
        return np.array(values, np.int32).astype(dtypes.storage(dtype)).view(dtype)
    if dtype.kind == "c":
        return np.array(values[: len(values) // 2 * 2], np.finfo(dtype).dtype).view(dtype)
    return np.array(values, dtype)


def _list_values(proto: schema.Message, values: Array) -> None:
    field, values = _value_list(values.dtype), np.ascontiguousarray(values)
    if field == "float8_val":
        proto.float8_val = values.tobytes()
        return
    if field == "half_val":
        values = values.view(np.uint16)
    elif values.dtype.kind == "c":
        values = values.view(f"f{values.itemsize // 2}")
    elif dtypes.is_quantized(values.dtype):
        values = values.view(dtypes.storage(values.dtype))
    getattr(proto, field).extend(values.tolist())


def _content_values(content: bytes, dtype: DType, count: int) -> Array:
    if dtype == dtypes.STRING:
        return unpack_strings(content, count)
    if dtype == dtypes.BOOL and content.translate(None, b"\0\1"):
        raise FormatError("a bool tensor holds a byte that is neither 0 nor 1")
    return np.frombuffer(content, dtype)
