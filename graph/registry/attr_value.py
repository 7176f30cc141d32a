"""Attributes: stored as the bytes of an AttrValue, and read as plain Python values.

| TensorFlow | Python |
| string | str (bytes that are not UTF-8 become surrogates, so nothing is lost) |
| int, float, bool | the same |
| type | a NumPy dtype |
| shape | a tuple with None for an unknown dimension, or None for an unknown rank |
| tensor | a read-only array |
| func | a FunctionRef |
| list(...) | a list |
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypeAlias, cast

import numpy as np
from attrs import frozen
from google.protobuf.message import DecodeError

from ..errors import GraphError
from ..proto import schema, wire
from ..proto.messages import unparsed
from ..tensors import dims, dtypes
from ..tensors.tensor import ArrayTensor, EncodedTensor, Tensor

Stored: TypeAlias = bytes | Tensor

_TENSOR, _PLACEHOLDER = wire.tag(8), wire.tag(9)
# The field of an AttrValue, or of its list, that holds each type of attribute.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"} | {k: k for k in ("type", "shape", "tensor", "func")}
_NOTHING: Mapping[str, Stored] = MappingProxyType({})


@frozen
class FunctionRef:
    """A function's name, with the attributes that it is called with."""

    name: str
    attrs: tuple[tuple[str, bytes], ...] = ()


@frozen
class Parameter:
    """In the body of a generic function, a value that the caller's attribute of this name supplies."""

    name: str


class Attrs(Mapping[str, Any]):
    """A node's attributes, with its op's defaults filled in. Immutable, so that like nodes share one."""

    __slots__ = ("defaults", "dtypes", "stored")

    def __init__(self, stored: Mapping[str, Stored] = _NOTHING, defaults: Mapping[str, Stored] = _NOTHING) -> None:
        self.stored = stored  # what the file says, and no more
        self.defaults = defaults
        self.dtypes: Any = None  # the OpDef's memo of the element types that they imply

    def __getitem__(self, name: str) -> Any:
        stored = self.stored.get(name)
        if stored is None:
            stored = self.defaults[name]
        if not isinstance(stored, bytes):
            return stored.array()
        value = _decode_small(stored) if len(stored) <= wire.LARGE_BYTES else decode(stored)
        return list(cast("list[Any]", value)) if type(value) is list else value

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self.stored or key in self.defaults else default

    def __contains__(self, name: object) -> bool:
        return name in self.stored or name in self.defaults

    def __iter__(self) -> Iterator[str]:
        return iter({**self.stored, **self.defaults})

    def __len__(self) -> int:
        return len(self.stored.keys() | self.defaults.keys())

    def __repr__(self) -> str:
        return repr({name: self.tensor(name) or self[name] for name in self})

    def tensor(self, name: str) -> Tensor | None:
        """A tensor attribute, without decoding it."""
        stored = self.stored.get(name)
        return None if isinstance(stored, bytes) else stored

    def is_explicit(self, name: str) -> bool:
        """Whether the node states this attribute itself, and does not leave it to its op's default."""
        return name in self.stored

    def is_default(self, name: str) -> bool:
        """Whether the attribute has its op's default value, stated or not."""
        default = self.defaults.get(name)
        stored = self.stored.get(name, default)
        if not isinstance(stored, bytes) or not isinstance(default, bytes):
            return stored is default is not None
        # One value has several encodings. Its repr tells 0.0 from -0.0, as == would not.
        return stored == default or repr(decode(stored)) == repr(decode(default))

    def comparable(self) -> dict[str, Hashable]:
        """The attributes that differ from their defaults, undecoded: a Tensor, or a key for just that value."""
        return {name: value for name, value in self.stored.items() if value != self.defaults.get(name)}

    def updated(self, changes: Mapping[str, Stored]) -> Attrs:
        return Attrs({**self.stored, **changes}, self.defaults)

    def without(self, *names: str) -> Attrs:
        return Attrs({name: value for name, value in self.stored.items() if name not in names}, self.defaults)

    def functions(self) -> list[FunctionRef]:
        """Every function that an attribute names."""
        return [ref for stored in self.stored.values() if isinstance(stored, bytes) for ref in _functions_in(stored)]


def store(value: wire.Payload) -> Stored:
    """An AttrValue from a file, as Attrs holds it: a tensor unread, anything else checked and in its usual encoding."""
    if not isinstance(value, bytes) or value[:1] == bytes([_TENSOR]):
        fields = list(wire.fields(value))
        if [key for key, _ in fields] == [_TENSOR]:
            return EncodedTensor(fields[0][1])
    proto = _parse(bytes(value))
    if proto.HasField("tensor"):
        return EncodedTensor(proto.tensor.SerializeToString())
    return proto.SerializeToString(deterministic=True)


def is_parameter(stored: Stored) -> bool:
    return isinstance(stored, bytes) and stored[:1] == bytes([_PLACEHOLDER])


def is_of_kind(stored: Stored, kind: str) -> bool:
    """Whether an attribute is of the type that an OpDef declares, such as "list(int)"."""
    if not isinstance(stored, bytes):
        return kind == "tensor"
    return (_is_small_of_kind if len(stored) <= wire.LARGE_BYTES else _is_of_kind)(stored, kind)


def _is_of_kind(stored: bytes, kind: str) -> bool:
    proto = _parse(stored)
    found = proto.WhichOneof("value") or "list"
    if found == "list" and kind.startswith("list("):
        return all(field.name == _FIELDS.get(kind[5:-1]) for field, _ in proto.list.ListFields())
    return found == _FIELDS.get(kind)


_is_small_of_kind = lru_cache(maxsize=4096)(_is_of_kind)


def encoded(stored: Stored) -> list[wire.Piece]:
    """The inverse of `store`."""
    return [stored] if isinstance(stored, bytes) else wire.nested(_TENSOR, stored.encoded())


def decode(stored: bytes) -> Any:
    proto = _parse(stored)
    field = proto.WhichOneof("value")
    if field in ("list", None):
        return [_from_proto(kind.name, item) for kind, items in proto.list.ListFields() for item in items]
    return _from_proto(field, getattr(proto, field))


_decode_small = lru_cache(maxsize=4096)(decode)


def encode(value: Any, kind: str | None = None) -> Stored:
    """`kind` is the type that the op's OpDef declares, such as "list(int)". Without one, the value tells."""
    kind = kind or _kind_of(value)
    if kind == "tensor":
        return value if isinstance(value, Tensor) else ArrayTensor(dtypes.as_array(value))
    return (_encode_word if type(value) in (int, bool, str) else _encode)(value, kind)


def _encode(value: Any, kind: str) -> bytes:
    try:
        if kind == "type":
            return _encode_type(value)
        if kind.startswith("list("):
            field = _FIELDS[kind[5:-1]]
            proto = schema.message("AttrValue")(list={field: [_to_proto(field, item) for item in value]})
        else:
            proto = schema.message("AttrValue")(**{_FIELDS[kind]: _to_proto(_FIELDS[kind], value)})
    except (TypeError, ValueError, AttributeError, KeyError, SyntaxError):  # the last is NumPy's, for a type's name
        raise GraphError(f"{value!r} cannot be an attribute of type {kind}") from None
    return proto.SerializeToString(deterministic=True)


_encode_word = lru_cache(maxsize=1024, typed=True)(_encode)


def shape_from_proto(proto: schema.Message) -> tuple[int | None, ...] | None:
    return None if proto.unknown_rank else tuple([dim.size if dim.size >= 0 else None for dim in proto.dim])


def shape_to_proto(shape: dims.Shape | None) -> schema.Message:
    if shape is None:
        return schema.message("TensorShapeProto")(unknown_rank=True)
    sizes = [int(dim) if isinstance(dim, int | np.integer) else -1 for dim in shape]
    return schema.message("TensorShapeProto")(dim=[{"size": size} for size in sizes])


def _parse(stored: bytes) -> schema.Message:
    try:
        return schema.message("AttrValue").FromString(stored)
    except (DecodeError, UnicodeDecodeError) as error:
        raise unparsed("an attribute", error) from None


@lru_cache(maxsize=128)
def _encode_type(dtype: Any) -> bytes:
    return schema.message("AttrValue")(type=_to_proto("type", dtype)).SerializeToString()


@lru_cache(maxsize=4096)
def _functions_in(stored: bytes) -> tuple[FunctionRef, ...]:
    value = decode(stored)
    items = cast(list[Any], value) if isinstance(value, list) else [value]
    refs = [item for item in items if isinstance(item, FunctionRef) and item.name]
    return (*refs, *(inner for ref in refs for _, attr in ref.attrs for inner in _functions_in(attr)))


def _from_proto(field: str, item: Any) -> Any:
    match field:
        case "s":
            return item.decode(errors="surrogateescape")
        case "type":
            return dtypes.from_number(item)
        case "shape":
            return shape_from_proto(item)
        case "tensor":
            return EncodedTensor(item.SerializeToString()).array()
        case "func":
            attrs = ((name, item.attr[name].SerializeToString(deterministic=True)) for name in sorted(item.attr))
            return FunctionRef(item.name, tuple(attrs))
        case "placeholder":
            return Parameter(item)
        case _:
            return item


def _to_proto(field: str, item: Any) -> Any:
    match field:
        case "s":
            return item if isinstance(item, bytes) else item.encode(errors="surrogateescape")
        case "type":
            return dtypes.to_number(np.dtype(item))
        case "shape":
            return shape_to_proto(item)
        case "tensor":
            tensor = item if isinstance(item, Tensor) else ArrayTensor(dtypes.as_array(item))
            return schema.message("TensorProto").FromString(wire.join(tensor.encoded()))
        case "func":
            ref = FunctionRef(item) if isinstance(item, str) else item
            attrs = {name: schema.message("AttrValue").FromString(stored) for name, stored in ref.attrs}
            return schema.message("NameAttrList")(name=ref.name, attr=attrs)
        case _:
            return cast(Any, item).item() if isinstance(item, np.generic) else item


def _kind_of(value: Any) -> str:
    if isinstance(value, list):
        return f"list({_kind_of(value[0]) if value else 'int'})"
    kinds: dict[str, Any] = {
        "bool": bool | np.bool_,
        "int": int | np.integer,
        "float": float | np.floating,
        "string": str | bytes,
        "type": np.dtype | type,
        "shape": (tuple, type(None)),
        "func": FunctionRef,
    }
    return next((kind for kind, classes in kinds.items() if isinstance(value, classes)), "tensor")
