"""The signatures that a written model has."""

from __future__ import annotations

from ..errors import Error
from ..ir.module import Module
from ..ir.node import PLACEHOLDERS, Node, Value
from ..ir.topological import reachable
from ..proto import schema
from ..registry import attr_value
from ..tensors import dtypes
from . import endpoints, saver

_PREDICT = "tensorflow/serving/predict"


def surviving(module: Module) -> dict[str, schema.Message]:
    """The signatures whose tensors all still exist.

    One without outputs is left out if the object graph was dropped, since it would then silently do nothing.
    """
    kept: dict[str, schema.Message] = {}
    for key, signature in module.signatures.items():
        names = endpoints.names_in(signature, "inputs") + endpoints.names_in(signature, "outputs")
        is_idle = module.packaging.had_object_graph and not (module.object_graph or signature.outputs)
        if not is_idle and all(endpoints.exists(module.graph, name) for name in names):
            kept[key] = signature
    return kept


def made(module: Module) -> dict[str, schema.Message]:
    """One signature, keyed by node names: what the module was optimized for, or else its placeholders and ends."""
    graph = module.graph
    outputs = [graph.value(name) for name in module.outputs if endpoints.exists(graph, name)] or _ends(module)
    outputs = [value for value in outputs if not dtypes.is_handle(value.dtype)]
    if not outputs:
        raise Error("A SavedModel needs an output, and this graph has none. Name one with --fetch, or write a .pb.")
    inputs = dict.fromkeys(graph.value(name) for name in module.inputs if endpoints.exists(graph, name))

    def unfed_sources(node: Node) -> list[Node]:
        return [*(value.node for value in node.inputs if value not in inputs), *node.controls]

    needed = reachable((value.node for value in outputs if value not in inputs), unfed_sources)
    inputs |= dict.fromkeys(node.outputs[0] for node in needed if node.op in PLACEHOLDERS)
    signature = schema.message("SignatureDef")(
        inputs={value.name: tensor_info(value) for value in inputs},
        outputs={value.name: tensor_info(value) for value in outputs},
        method_name=_PREDICT,
    )
    return {endpoints.DEFAULT_SIGNATURE: signature}


def _ends(module: Module) -> list[Value]:
    """The graph's ends that are worth fetching: not unused inputs, assignments or the insides of loops."""
    nodes = [node for node in saver.free_ends(module) if node.op not in PLACEHOLDERS]
    nodes = [node for node in nodes if not module.graph.frames.of_outputs(node)]
    return [value for node in nodes for value in node.outputs if not value.is_reference]


def tensor_info(value: Value) -> schema.Message:
    return schema.message("TensorInfo")(
        name=f"{value.node.name}:{value.index}",
        dtype=0 if value.dtype is None else dtypes.to_number(value.dtype),
        tensor_shape=attr_value.shape_to_proto(value.shape),
    )
