"""FunctionDef and FunctionDefLibrary, to and from bytes."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from .. import attributes, schema, wire
from ..attributes import Attrs, Parameter, Stored
from ..errors import Error, FormatError
from ..function import Function
from ..graph import Graph
from ..module import Module
from ..node import Node, Value
from ..order import topological
from .linking import link
from .node_def import KEY, VALUE, NodeReader, NodeWriter, attr_map, encoded_pair, string_pair

FUNCTION, GRADIENT, REGISTERED_GRADIENT = map(wire.tag, (1, 2, 3))
SIGNATURE, NODE, RET, ATTR, CONTROL_RET, ARG_ATTR, RESOURCE_ID = map(wire.tag, (1, 3, 4, 5, 6, 7, 8))
_INDEX, _ID = wire.tag(1, wire.VARINT), wire.tag(2, wire.VARINT)
_RESOURCE_ID_ATTR = "_resource_arg_unique_id"  # where TensorFlow too keeps it on an _Arg


def read_library(module: Module, payload: wire.Payload) -> None:
    functions, gradients, registered = dict(module.functions), dict(module.gradients), dict(module.registered_gradients)
    for key, data in wire.fields(payload):
        if key == FUNCTION:
            function = _read_header(module, data)
            functions.setdefault(function.name, function)
        elif key == GRADIENT:
            gradients.update([string_pair(data)])
        elif key == REGISTERED_GRADIENT:
            gradient, op_type = string_pair(data)
            registered[op_type] = gradient
        else:
            module.library_extra += wire.field(key, bytes(data))
    module.functions, module.gradients, module.registered_gradients = functions, gradients, registered


def write_library(module: Module, writer: NodeWriter) -> list[wire.Piece]:
    pieces: list[wire.Piece] = []
    for function in module.functions.values():
        pieces += wire.nested(FUNCTION, _write_function(function, writer))
    pieces += [encoded_pair(GRADIENT, name, gradient) for name, gradient in module.gradients.items()]
    pieces += [
        encoded_pair(REGISTERED_GRADIENT, name, op_type) for op_type, name in module.registered_gradients.items()
    ]
    return [*pieces, module.library_extra]


def _read_header(module: Module, payload: wire.Payload) -> Function:
    """All but the body."""
    signature, extra, reader = b"", b"", NodeReader()
    attrs: dict[str, Stored] = {}
    control_results: dict[str, str] = {}
    for key, data in wire.fields(payload):
        if key == SIGNATURE:
            signature += bytes(data)
        elif key == ATTR:
            attrs.update([reader.entry(data)])
        elif key == CONTROL_RET:
            control_results.update([string_pair(data)])
        elif key not in (NODE, RET, ARG_ATTR, RESOURCE_ID):
            extra += wire.field(key, bytes(data))
    try:
        op_def = schema.message("OpDef").FromString(signature)
    except DecodeError:
        raise FormatError("a function's signature is corrupt") from None
    ordered = {name: control_results[name] for name in op_def.control_output if name in control_results}
    return Function(module, op_def.name, op_def, Attrs(attrs), ordered | control_results, extra, payload, _read_body)


def _read_body(function: Function) -> Graph | None:
    fields = list(wire.fields(function.stored or b""))
    graph, reader = Graph(function.module, function.name), NodeReader()
    try:
        nodes = [reader.read(graph, data) for key, data in fields if key == NODE]
        if not function.op_def.attr and all(_is_concrete(node) for node, _ in nodes):
            arguments = _arguments(function, graph, fields, reader)
            results = _results(function, graph, fields, {node.name for node, _ in arguments + nodes})
            link(graph, [*arguments, *nodes, *results], lambda name: _resolve(graph, name))
            topological(graph)
            for node in [*graph.find("_Arg", "_Retval"), *map(graph.__getitem__, function.control_results.values())]:
                graph.preserve(node)
            return graph
    except Error:
        pass  # TensorFlow does not look at a function until it is called, so a broken one may do no harm
    function.mentions = _mentions(fields, reader)
    return None


def _is_concrete(node: Node) -> bool:
    parameters = (node.attrs[name] for name, stored in node.attrs.stored.items() if _may_be_parameter(stored))
    return node.row.signature is not None and not any(isinstance(value, Parameter) for value in parameters)


def _may_be_parameter(stored: Stored) -> bool:
    return isinstance(stored, bytes) and stored[:1] == bytes([wire.tag(9)])


def _mentions(fields: list[tuple[int, wire.Payload]], reader: NodeReader) -> frozenset[str]:
    names: set[str] = set()
    for node in (data for key, data in fields if key == NODE):
        for key, data in wire.fields(node):
            if key == wire.tag(2):
                names.add(bytes(data).decode(errors="replace"))
            elif key == wire.tag(5):
                names.update(ref.name for ref in Attrs(dict([reader.entry(data)])).functions())
    return frozenset(names)


def _arguments(
    function: Function, graph: Graph, fields: list[tuple[int, wire.Payload]], reader: NodeReader
) -> list[tuple[Node, list[str]]]:
    own: dict[int, dict[str, Stored]] = {}
    for key, data in fields:
        if key in (ARG_ATTR, RESOURCE_ID):
            entry = dict(wire.fields(data))
            attrs = own.setdefault(_number(entry.get(_INDEX)), {})
            if key == RESOURCE_ID:
                attrs[_RESOURCE_ID_ATTR] = attributes.encode(_number(entry.get(_ID)))
            else:
                attrs.update(reader.entry(item) for tag, item in wire.fields(entry.get(VALUE, b"")) if tag == KEY)
    return [
        (_boundary(graph, "_Arg", arg_def.name, index, arg_def, own.get(index, {})), [])
        for index, arg_def in enumerate(function.op_def.input_arg)
    ]


def _results(
    function: Function, graph: Graph, fields: list[tuple[int, wire.Payload]], taken: set[str]
) -> list[tuple[Node, list[str]]]:
    returned = dict(string_pair(data) for key, data in fields if key == RET)
    results: list[tuple[Node, list[str]]] = []
    for index, arg_def in enumerate(function.op_def.output_arg):
        name = f"{arg_def.name}_RetVal"
        while name in taken:
            name += "_"
        taken.add(name)
        results.append((_boundary(graph, "_Retval", name, index, arg_def, {}), [returned.get(arg_def.name, "")]))
    return results


def _boundary(graph: Graph, op: str, name: str, index: int, arg_def: schema.Message, own: dict[str, Stored]) -> Node:
    if not arg_def.type or arg_def.is_ref:
        raise FormatError("an argument has no fixed type")
    row, dtype = graph.module.row(op), schema.message("AttrValue")(type=arg_def.type).SerializeToString()
    attrs = Attrs({**own, "T": dtype, "index": attributes.encode(index)}, row.defaults)
    return graph.make(name, row, attrs, extra=arg_def.SerializeToString(deterministic=True))


def _number(payload: wire.Payload | None) -> int:
    return wire.read_varint(bytes(payload), 0)[0] if payload else 0


def _resolve(graph: Graph, name: str) -> Value:
    """In a function, an input is `argument` or `node:output_argument:position`."""
    node_name, *rest = name.split(":")
    node = graph.nodes[node_name]
    if node.op == "_Arg" and rest in ([], ["0"]):
        return node.outputs[0]
    start = 0
    for argument in node.row.signature.outputs if node.row.signature and rest else ():
        length = argument.length(node.attrs) if argument.is_list else 1
        if argument.name == rest[0]:
            position = rest[1] if len(rest) == 2 else "0" if length == 1 else ""
            if position.isdecimal() and int(position) < length:
                return node.outputs[start + int(position)]
        start += length
    raise IndexError(name)


def _input_name(value: Value) -> str:
    node, position = value.node, value.index
    for argument in node.row.signature.outputs if node.row.signature and node.op != "_Arg" else ():
        length = argument.length(node.attrs)
        if position < length:
            return f"{node.name}:{argument.name}:{position}"
        position -= length
    if node.op != "_Arg":
        raise FormatError(f"{node!r} cannot be written in a function, since the signature of its op is unknown")
    return node.name


def _write_function(function: Function, writer: NodeWriter) -> list[wire.Piece]:
    if function.stored is not None and not (function.loaded and function.body is not None):
        return [function.stored]
    op_def, arguments = function.current_op_def(), function.arguments
    pieces: list[wire.Piece] = [wire.field(SIGNATURE, op_def.SerializeToString(deterministic=True))]
    for node in function.body or ():
        if node.op not in ("_Arg", "_Retval"):
            pieces += writer.write(NODE, node, map(_input_name, node.inputs))
    for arg_def, result in zip(op_def.output_arg, function.results, strict=True):
        if result.controls:
            raise FormatError(f"a result of {function!r} has a control input, which a FunctionDef cannot hold")
        pieces.append(encoded_pair(RET, arg_def.name, _input_name(result.inputs[0])))
    pieces += attr_map(ATTR, function.attrs)
    pieces += [encoded_pair(CONTROL_RET, name, node) for name, node in function.control_results.items()]
    for position, argument in enumerate(arguments):
        index = wire.field(_INDEX, wire.varint(position))
        if (own := argument.attrs.without("T", "index", _RESOURCE_ID_ATTR)).stored:
            pieces += wire.nested(ARG_ATTR, [index, *wire.nested(VALUE, attr_map(KEY, own))])
        if _RESOURCE_ID_ATTR in argument.attrs:
            pieces.append(
                wire.field(RESOURCE_ID, index + wire.field(_ID, wire.varint(argument.attrs[_RESOURCE_ID_ATTR])))
            )
    return [*pieces, function.extra]
