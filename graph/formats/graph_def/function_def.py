"""FunctionDef and FunctionDefLibrary, to and from bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ...errors import Error, FormatError, GraphError
from ...ir.function import BOUNDARY_OPS, Function
from ...ir.graph import Graph
from ...ir.module import Module
from ...ir.node import DO_NOT_REMOVE, Node, Value
from ...ir.topological import topological
from ...proto import schema, wire
from ...proto.messages import parsed, serialized
from ...registry import attr_value
from ...registry.attr_value import Attrs, Stored
from .linking import link
from .node_def import ATTR as NODE_ATTR
from .node_def import KEY, OP, VALUE, NodeReader, NodeWriter, attr_map, encoded_pair, string_pair

FUNCTION, GRADIENT, REGISTERED_GRADIENT = map(wire.tag, (1, 2, 3))
SIGNATURE, NODE, RET, ATTR, CONTROL_RET, ARG_ATTR, RESOURCE_ID = map(wire.tag, (1, 3, 4, 5, 6, 7, 8))
_INDEX, _ID = wire.tag(1, wire.VARINT), wire.tag(2, wire.VARINT)
_TYPE = wire.tag(6, wire.VARINT)  # of an AttrValue
_RESOURCE_ID_ATTR = "_resource_arg_unique_id"  # where TensorFlow too keeps it on an _Arg


def read_library(module: Module, libraries: Iterable[wire.Payload]) -> None:
    functions: dict[str, Function] = {}
    gradients: dict[str, str] = {}
    registered: dict[str, str] = {}
    extra: list[bytes] = []
    reader = NodeReader()
    for key, data in (field for library in libraries for field in wire.fields(library)):
        if key == FUNCTION:
            function = _read_header(module, data, reader)
            _check_name(function, functions.setdefault(function.name, function))
        elif key == GRADIENT:
            gradients.update([string_pair(data)])
        elif key == REGISTERED_GRADIENT:
            gradient, op_type = string_pair(data)
            registered[op_type] = gradient
        else:
            extra.append(wire.field(key, bytes(data)))
    module.functions, module.gradients, module.registered_gradients = functions, gradients, registered
    module.library_extra = b"".join(extra)


def write_library(module: Module, writer: NodeWriter) -> list[wire.Piece]:
    pieces: list[wire.Piece] = []
    for function in module.library():
        pieces += wire.nested(FUNCTION, _write_function(function, writer))
    pieces += [encoded_pair(GRADIENT, name, gradient) for name, gradient in module.gradients.items()]
    pieces += [
        encoded_pair(REGISTERED_GRADIENT, name, op_type) for op_type, name in module.registered_gradients.items()
    ]
    return [*pieces, module.library_extra]


def outline(function: Function) -> tuple[Counter[str], list[str]] | None:
    """A stored body's nodes by op, and its callees, without making its graph. None if it may not have one."""
    if function.stored is None or function.op_def.attr:
        return None
    module, reader = function.module, NodeReader()
    try:
        nodes = [(reader.op(data), data) for key, data in wire.fields(function.stored) if key == NODE]
        ops = Counter(op for op, _ in nodes)
        infos = list(map(module.op_info, ops))
        calling = {info.name for info in infos if info.may_call}
        names = _mentions([(NODE, data) for op, data in nodes if op in calling], reader)
    except Error:
        return None
    return (ops, [name for name in names if name in module.functions]) if all(info.op_def for info in infos) else None


def _check_name(function: Function, first_of_name: Function) -> None:
    """Refuse a missing or ambiguous function name, as TensorFlow does, since a call must have one meaning."""
    if not function.name:
        raise FormatError("a function has no name")
    if function.name in schema.op_defs():
        raise GraphError(f"The {function!r} has the name of one of TensorFlow's ops. Rename it.")
    if first_of_name is not function and _meaning(first_of_name) != _meaning(function):
        raise GraphError(f"Two different functions are named {function.name!r}.")


def _meaning(function: Function) -> object:
    """Equal for two copies of a function, whatever their order of nodes and their annotations."""
    proto = parsed("FunctionDef", function.stored or b"")
    nodes = {
        node.name: (
            node.op,
            [name for name in node.input if not name.startswith("^")],
            set(node.input),
            {key: serialized(node.attr[key]) for key in node.attr if not key.startswith("_")},
        )
        for node in proto.node_def
    }
    arguments = [(argument.name, argument.type) for argument in proto.signature.input_arg]
    return arguments, nodes, [proto.ret[result.name] for result in proto.signature.output_arg]


def _read_header(module: Module, payload: wire.Payload, reader: NodeReader) -> Function:
    """All but the body."""
    fields = [field for field in wire.fields(payload) if field[0] not in (NODE, RET, ARG_ATTR, RESOURCE_ID)]
    op_def = parsed("OpDef", wire.merged(fields, SIGNATURE))
    attrs = dict(reader.entry(data) for key, data in fields if key == ATTR)
    control_results = dict(string_pair(data) for key, data in fields if key == CONTROL_RET)
    extra = b"".join(wire.field(key, bytes(data)) for key, data in fields if key not in (SIGNATURE, ATTR, CONTROL_RET))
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
            effects = map(graph.__getitem__, function.control_results.values())
            marked = (node for node in graph if DO_NOT_REMOVE in node.attrs.stored)
            for node in [*graph.find(*BOUNDARY_OPS), *effects, *marked]:
                graph.preserve(node)
            return graph
    except Error:
        pass  # TensorFlow does not look at a function until it is called, so a broken one may do no harm
    function.mentions = _mentions(fields, reader)
    return None


def _is_concrete(node: Node) -> bool:
    if node.info.op_def is None or node.op in BOUNDARY_OPS:  # those are made from the function's OpDef alone
        return False
    return not any(map(attr_value.is_parameter, node.attrs.stored.values()))


def _mentions(fields: list[tuple[int, wire.Payload]], reader: NodeReader) -> frozenset[str]:
    names: set[str] = set()
    for node in (data for key, data in fields if key == NODE):
        for key, data in wire.fields(node):
            if key == OP:
                names.add(bytes(data).decode(errors="replace"))
            elif key == NODE_ATTR:
                names.update(ref.name for ref in Attrs(dict([reader.entry(data)])).functions())
    return frozenset(names)


def _arguments(
    function: Function, graph: Graph, fields: list[tuple[int, wire.Payload]], reader: NodeReader
) -> list[tuple[Node, list[str]]]:
    own: dict[int, dict[str, Stored]] = {}
    for entry in (list(wire.fields(data)) for key, data in fields if key == ARG_ATTR):
        items = wire.fields(wire.merged(entry, VALUE))
        own[_number(dict(entry).get(_INDEX))] = dict([reader.entry(item) for key, item in items if key == KEY])
    for entry in (dict(wire.fields(data)) for key, data in fields if key == RESOURCE_ID):
        own.setdefault(_number(entry.get(_INDEX)), {})[_RESOURCE_ID_ATTR] = attr_value.encode(_number(entry.get(_ID)))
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
    if not arg_def.type or arg_def.is_ref or arg_def.type_attr or arg_def.number_attr or arg_def.type_list_attr:
        raise FormatError("an argument has no fixed type")
    info, dtype = graph.module.op_info(op), wire.field(_TYPE, wire.varint(arg_def.type))
    attrs = Attrs({**own, "T": dtype, "index": attr_value.encode(index)}, info.defaults)
    return graph.make(name, info, attrs, extra=serialized(arg_def))


def _number(payload: wire.Payload | None) -> int:
    """A uint32 field's."""
    return wire.read_varint(bytes(payload), 0)[0] % 2**32 if payload else 0


def _resolve(graph: Graph, name: str) -> Value:
    """In a function, an input is `argument` or `node:output_argument:position`."""
    node_name, *rest = name.split(":")
    node = graph.nodes[node_name]
    if node.op == "_Arg" and rest in ([], ["0"]):
        return node.outputs[0]
    start = 0
    for argument in node.info.op_def.outputs if node.info.op_def and rest else ():
        length = argument.length(node.attrs) if argument.is_list else 1
        if argument.name == rest[0]:
            position = rest[1] if len(rest) == 2 else "0" if length == 1 else ""
            if position.isdecimal() and len(position) < 10 and int(position) < length:
                return node.outputs[start + int(position)]
        start += length
    raise IndexError(name)


def _input_name(value: Value) -> str:
    node, position = value.node, value.index
    for argument in node.info.op_def.outputs if node.info.op_def and node.op != "_Arg" else ():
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
    pieces: list[wire.Piece] = [wire.field(SIGNATURE, serialized(op_def))]
    for node in function.body or ():
        if node.op not in BOUNDARY_OPS:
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
