"""What a model offers and holds, as plain data."""

from __future__ import annotations

from typing import Any

from ...graph import Module, Value
from ...graph.ir.node import PLACEHOLDERS, VARIABLE_OPS
from ...graph.metadata import endpoints
from ...graph.metadata.object_graph import Trace
from ...graph.metadata.saver import OBJECT_GRAPH_KEY, free_ends, restored_keys
from ...graph.metadata.trace_signatures import named_traces
from ...graph.proto import schema
from ...graph.proto.messages import parsed
from ...graph.registry import attr_value
from ...graph.tensors import dtypes
from ..pipeline.result import OpCounts

FORMAT_VERSION = 1


def overview(module: Module) -> dict[str, Any]:
    """The facts that `regraft inspect --json` prints. No weight is read."""
    packaging, counts = module.packaging, OpCounts.of(module)
    signatures = endpoints.public_signatures(module)
    called = set(module.called())
    is_plain = not signatures and module.object_graph is None
    placeholders = module.graph.find(*sorted(PLACEHOLDERS), "PlaceholderWithDefault") if is_plain else []
    ends = free_ends(module) if is_plain else []
    loader_feeds = {name for step in module.startup for name in step.feeds}
    return {
        "format_version": FORMAT_VERSION,
        "form": "SavedModel" if packaging.is_saved_model else "MetaGraph" if packaging.is_meta_graph else "GraphDef",
        "tensorflow_version": parsed("MetaGraphDef.MetaInfoDef", packaging.info).tensorflow_version or None,
        "producer": module.producer,
        "tags": list(packaging.tags),
        "other_tags": [list(tags) for tags, _ in packaging.siblings],
        "signatures": {key: _signature(signature) for key, signature in signatures.items()},
        "python_functions": {name: _trace(trace) for name, trace in named_traces(module).items()},
        "inputs": [_value(node.outputs[0]) for node in placeholders if f"{node.name}:0" not in loader_feeds],
        "outputs": [_value(value) for node in ends for value in node.outputs],
        "targets": [node.name for node in ends if not node.outputs],
        "init_op": module.init_op,
        "variables": _variables(module),
        "weights_missing": not module.checkpoint and bool(restored_keys(module)),
        "assets": [
            {"name": name, "bytes": len(data)}
            for name, data in (*module.assets.items(), *packaging.extra_assets.items())
        ],
        "functions": [
            {
                "name": name,
                "arguments": len(function.op_def.input_arg),
                "results": len(function.op_def.output_arg),
                "called": function in called,
            }
            for name, function in sorted(module.functions.items())
        ],
        "nodes": counts.nodes,
        "ops": counts.ops,
        "custom_ops": [op for op in counts.ops if op not in schema.op_defs() and op not in module.functions],
    }


def _signature(signature: schema.Message) -> dict[str, Any]:
    sides = {"inputs": signature.inputs, "outputs": signature.outputs}
    described = {side: {key: _tensor_info(infos[key]) for key in sorted(infos)} for side, infos in sides.items()}
    return {"method": signature.method_name, **described}


def _trace(trace: Trace) -> dict[str, Any]:
    inputs = {key: {"dtype": dtypes.name(given.dtype), "shape": given.shape} for key, given in trace.inputs.items()}
    return {"function": trace.function.name, "inputs": inputs, "results": len(trace.function.op_def.output_arg)}


def _tensor_info(info: schema.Message) -> dict[str, Any]:
    return {
        "tensor": info.name or None,
        "components": [] if info.name else endpoints.tensor_names(info),
        "dtype": dtypes.name(dtypes.from_number(info.dtype)),
        "shape": attr_value.shape_from_proto(info.tensor_shape),
    }


def _value(value: Value) -> dict[str, Any]:
    return {"tensor": value.name, "op": value.node.op, "dtype": dtypes.name(value.dtype), "shape": value.shape}


def _variables(module: Module) -> list[dict[str, Any]]:
    """The checkpoint's tensors; without one, the variables as the graph declares them."""
    if module.checkpoint:
        return [
            {
                "name": key,
                "dtype": dtypes.name(t.dtype),
                "shape": t.shape,
                "bytes": None if t.dtype.hasobject else t.nbytes,
            }
            for key, t in sorted(module.checkpoint.items())
            if key != OBJECT_GRAPH_KEY
        ]
    return [
        {"name": n.name, "dtype": dtypes.name(n.attrs.get("dtype")), "shape": n.attrs.get("shape"), "bytes": None}
        for n in module.graph.find(*VARIABLE_OPS)
    ]
