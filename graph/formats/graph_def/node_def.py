"""One NodeDef, to and from bytes. Attributes stay encoded, and nodes that have the same ones share them."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from ...errors import FormatError, GraphError
from ...ir.graph import Graph
from ...ir.node import Node
from ...proto import schema, wire
from ...registry import attr_value
from ...registry.attr_value import Attrs, Stored
from ...registry.op import Op

NAME, OP, INPUT, DEVICE, ATTR = map(wire.tag, range(1, 6))
_FIELDS = (NAME, OP, INPUT, DEVICE, ATTR)
KEY, VALUE = wire.tag(1), wire.tag(2)


class NodeReader:
    def __init__(self) -> None:
        self._parse = schema.message("ShallowNodeDef").FromString
        self._attrs: dict[tuple[Any, ...], tuple[Op, Attrs]] = {}
        self._entries: dict[wire.Payload, tuple[str, Stored]] = {}

    def read(self, graph: Graph, payload: wire.Payload) -> tuple[Node, list[str]]:
        """A node that is not yet in the graph, and the names of its inputs."""
        large: list[wire.Payload] = []
        if not isinstance(payload, bytes):
            fields = list(wire.fields(payload))
            large = [data for key, data in fields if key == ATTR]
            payload = b"".join(wire.field(key, bytes(data)) for key, data in fields if key != ATTR)
        try:
            proto = self._parse(payload)
        except (DecodeError, UnicodeDecodeError):
            raise FormatError("a node is corrupt") from None
        name, op = proto.name, proto.op
        if not name or not op:
            raise FormatError(f"the node {name!r} has no op" if name else "a node has no name")
        key = (op, *(large or proto.attr[:]))
        known = self._attrs.get(key)
        if known is None:
            info = graph.module.op_info(op)
            known = self._attrs[key] = info, Attrs(dict(map(self.entry, key[1:])), info.defaults)
            _check_kinds(name, *known, in_function=bool(graph.name))
        info, attrs = known
        extra = b""
        proto.DiscardUnknownFields()
        if proto.ByteSize() != len(payload):
            extra = b"".join(wire.field(tag, bytes(data)) for tag, data in wire.fields(payload) if tag not in _FIELDS)
        return graph.make(name, info, attrs, sys.intern(proto.device), extra), proto.input[:]

    def op(self, payload: wire.Payload) -> str:
        """A node's op, which is far quicker to read than the node."""
        if not isinstance(payload, bytes):
            return _text(dict(wire.fields(payload)).get(OP, b""))
        try:
            return self._parse(payload).op
        except (DecodeError, UnicodeDecodeError):
            raise FormatError("a node is corrupt") from None

    def entry(self, payload: wire.Payload) -> tuple[str, Stored]:
        """One entry of a map from names to AttrValues."""
        entry = self._entries.get(payload)
        if entry is None:
            fields = list(wire.fields(payload))
            entry = sys.intern(_text(dict(fields).get(KEY, b""))), attr_value.store(wire.merged(fields, VALUE))
            self._entries[payload] = entry
        return entry


class NodeWriter:
    def __init__(self) -> None:
        self._attrs: dict[int, list[wire.Piece]] = {}

    def write(self, key: int, node: Node, inputs: Iterable[str]) -> list[wire.Piece]:
        """The node as a field with this tag. `inputs` names its data inputs."""
        names = [*inputs, *[f"^{source.name}" for source, count in node.controls.items() for _ in range(count)]]
        fields = [wire.field(NAME, node.name.encode()), wire.field(OP, node.op.encode())]
        fields += [wire.field(INPUT, name.encode()) for name in names]
        if node.device:
            fields.append(wire.field(DEVICE, node.device.encode()))
        attrs = self._attrs.get(id(node.attrs))
        if attrs is None:
            attrs = self._attrs[id(node.attrs)] = attr_map(ATTR, node.attrs)
        if len(attrs) == 1 and isinstance(attrs[0], bytes):
            return [wire.field(key, b"".join([*fields, attrs[0], node.extra]))]
        return wire.nested(key, [b"".join(fields), *attrs, node.extra])


def attr_map(key: int, attrs: Attrs) -> list[wire.Piece]:
    pieces: list[wire.Piece] = []
    for name, stored in attrs.stored.items():
        pieces += wire.nested(key, [wire.field(KEY, name.encode()), *wire.nested(VALUE, attr_value.encoded(stored))])
    return pieces if wire.size(pieces) > wire.LARGE_BYTES else [wire.join(pieces)]


def _text(payload: wire.Payload) -> str:
    try:
        return bytes(payload).decode()
    except UnicodeDecodeError:
        raise FormatError("a name is not valid UTF-8") from None


def string_pair(payload: wire.Payload) -> tuple[str, str]:
    """A message of two strings, such as a map's entry."""
    fields = dict(wire.fields(payload))
    return _text(fields.get(KEY, b"")), _text(fields.get(VALUE, b""))


def encoded_pair(key: int, first: str, second: str) -> bytes:
    return wire.field(key, wire.field(KEY, first.encode()) + wire.field(VALUE, second.encode()))


def _check_kinds(name: str, info: Op, attrs: Attrs, *, in_function: bool) -> None:
    kinds: Mapping[str, str] = info.op_def.kinds if info.op_def else {}
    for key, stored in attrs.stored.items():
        if key not in kinds or attr_value.is_of_kind(stored, kinds[key]):
            continue
        if not (in_function and attr_value.is_parameter(stored)):
            raise GraphError(f"{info.name} {name!r} is invalid: its attribute {key!r} must be of type {kinds[key]}.")
