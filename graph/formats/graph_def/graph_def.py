"""GraphDef, to and from bytes. Nothing is lost, and large tensors stay in their file."""

from __future__ import annotations

from functools import partial

from ...errors import FormatError
from ...ir.graph import Graph, output, split_name
from ...ir.module import Module
from ...ir.node import Value
from ...proto import wire
from ...proto.messages import parsed
from ...registry.op import Registry
from .function_def import read_library, write_library
from .linking import link
from .node_def import NodeReader, NodeWriter

NODE, LIBRARY, VERSIONS = map(wire.tag, (1, 2, 4))
MAX_NODES = 5_000_000


def read_graph_def(payload: wire.Payload, registry: Registry) -> Module:
    module = Module(registry)
    nodes: list[wire.Payload] = []
    others: list[tuple[int, wire.Payload]] = []
    libraries: list[wire.Payload] = []
    for key, data in wire.fields(payload):
        if key == NODE:
            nodes.append(data)
            if len(nodes) > MAX_NODES:
                raise FormatError(f"it has over {MAX_NODES:,} nodes, which is regraft's limit")
        elif key == LIBRARY and len(data):
            libraries.append(data)
        else:
            others.append((key, data))
    module.extra = tuple(piece for key, data in others for piece in wire.nested(key, [data]))
    module.producer = parsed("VersionDef", wire.merged(others, VERSIONS)).producer
    read_library(module, libraries)  # before the nodes, since a function's name can be an op
    graph, reader = module.graph, NodeReader()
    nodes.reverse()
    link(graph, (reader.read(graph, nodes.pop()) for _ in range(len(nodes))), partial(_resolve, graph))
    graph.order()  # names a cycle now, so that nothing later meets one
    return module


def write_graph_def(module: Module) -> list[wire.Piece]:
    writer = NodeWriter()
    pieces: list[wire.Piece] = []
    for node in module.graph.nodes.values():
        pieces += writer.write(NODE, node, [value.name for value in node.inputs])
    if wire.size(library := write_library(module, writer)):
        pieces += wire.nested(LIBRARY, library)
    return [*pieces, *module.extra]


def _resolve(graph: Graph, name: str) -> Value:
    node = graph.nodes.get(name)
    if node is not None:
        return node.outputs[0]
    node_name, port = split_name(name)
    value = output(graph.nodes[node_name], port or 0)
    if value is None:
        raise IndexError(name)
    return value
