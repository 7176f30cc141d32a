"""Pinning a tensor to a value, and cutting the graph at one."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from ....graph import Node, Value
from ....graph.errors import GraphError
from ....graph.ir.node import ENTERS, EXITS, MERGES, SWITCHES
from ....graph.ir.topological import forward_sources, reachable
from ....graph.metadata import endpoints
from ....graph.proto import schema
from ....graph.registry import attr_value
from ....graph.tensors import dims, dtypes
from ....graph.tensors.dtypes import Array, DType
from .signatures import edit_signatures, keys_of, needed_by


def pin(value: Value, given: Any) -> Value:
    """Make the tensor a constant. A str is read as it would be typed: `false`, `0.5`, `[1, 2]`, or a string's text."""
    module = value.node.graph.module

    def withdraw(signature: schema.Message) -> None:
        for key in keys_of(signature.inputs, value):
            del signature.inputs[key]
            signature.defaults.pop(key, None)

    array = _converted(value, given, _dtype(value, "set"))
    with module.graph.rewrite("set", value.node):
        edit_signatures(module, withdraw)
        branch = _branch_of(value.node)
        constant = _supplant(value, "Const", {"dtype": array.dtype, "value": array})
        if branch:  # or else it would be live whichever branch is taken
            module.graph.add_control(constant.node, branch)
    return constant


def cut(value: Value, notes: list[str]) -> Value:
    """Make the tensor a Placeholder of the shape that it had."""
    module, name, dtype = value.node.graph.module, value.name, _dtype(value, "cut")
    declared, upstream = value.shape, reachable([value.node])

    def offer(signature: schema.Message) -> None:
        needed = needed_by(module, signature)
        if placeholder.node in needed and not keys_of(signature.inputs, placeholder):
            for key, info in list(signature.inputs.items()):
                sources = [module.graph.value(name).node for name in endpoints.tensor_names(info)]
                if all(node in upstream and node not in needed for node in sources):
                    del signature.inputs[key]
            info = signature.inputs[placeholder.name]
            info.name, info.dtype = f"{placeholder.name}:0", dtypes.to_number(dtype)
            info.tensor_shape.CopyFrom(attr_value.shape_to_proto(declared))

    with module.graph.rewrite("cut", value.node):
        placeholder = _supplant(value, "Placeholder", {"dtype": dtype, "shape": declared})
        edit_signatures(module, offer)
    if placeholder.name != name:
        notes.append(f"The tensor {name!r} is now the Placeholder {placeholder.name!r}.")
    return placeholder


def detach(value: Value) -> None:
    """Give the readers of a pinned input that keeps its name a copy of it, so that a feed reaches none of them.

    This must follow the passes: they fold the value into some readers only, and would merge an earlier copy.
    """
    node, graph = value.node, value.node.graph
    if value.readers:
        with graph.rewrite("set", node):
            graph.replace_uses(value, graph.copy(node, name=f"{node.name}/value").outputs[value.index])


def _branch_of(start: Node) -> Value | None:
    """A Switch output of the conditional that the node is in. The depth counts those, and loops, that end before it."""
    pending, seen = [(start, 0)], {start}
    while pending:
        node, depth = pending.pop()
        depth += node.op in MERGES or node.op in EXITS
        ports = [value for value in node.inputs if value.node.op in SWITCHES]
        if ports and not depth:
            return ports[0]
        for source in forward_sources(node):
            if source not in seen:
                seen.add(source)
                pending.append((source, depth - (source.op in SWITCHES or source.op in ENTERS)))
    return None


def _dtype(value: Value, verb: str) -> DType:
    if value.node.graph.frames.of_outputs(value.node):
        raise GraphError(f"{value.name!r} is inside a loop, so it cannot be {verb}.")
    if value.dtype is None or dtypes.is_handle(value.dtype) or value.is_reference:
        kind = "of unknown type" if value.dtype is None else "a handle or a reference, not a value"
        raise GraphError(f"{value.name!r} cannot be {verb}: it is {kind}.")
    return value.dtype


def _supplant(value: Value, op: str, attrs: dict[str, Any]) -> Value:
    """Put a node without inputs in the tensor's place, under the same name if the port allows."""
    node, graph = value.node, value.node.graph
    if len(node.outputs) == 1:
        graph.update(node, op=op, inputs=(), attrs=attrs)
        for source in list(node.controls):
            graph.remove_control(node, source)
        return value
    name = f"{node.name.removesuffix('/uncut')}_{value.index}" if value.index else node.name
    if not value.index:
        graph.update(node, name=graph.unique_name(f"{name}/uncut"))
    elif name in graph:
        raise GraphError(f"The tensor {value.name!r} would become the node {name!r}, but that name is taken.")
    new = graph.add(op, name=name, attrs=attrs, device=node.device).outputs[0]
    graph.replace_uses(value, new)
    return new


def _converted(value: Value, given: Any, dtype: DType) -> Array:
    wanted = f"{value.name!r} is {dtypes.name(dtype)}{dims.describe(value.shape)}"
    typed = given
    try:
        if isinstance(given, str) and dtype != dtypes.STRING:
            given = json.loads(re.sub(r"[^\s,\[\]]+", _as_json, given))
        with np.errstate(over="raise"):
            array = dtypes.as_array(given, dtype)
        exact = dtype == dtypes.STRING or dtypes.is_float(dtype) or np.array_equal(array, given)
        if array.dtype != dtype or not exact:
            raise ValueError(given)
    except (GraphError, ValueError, TypeError, ArithmeticError, RecursionError):
        raise GraphError(f"{wanted}, and cannot be set to {typed!r}.") from None
    if not array.ndim and (whole := dims.static(value.shape)):
        return np.broadcast_to(array, whole)
    if not dims.compatible(array.shape, value.shape):
        raise GraphError(f"{wanted}, and cannot be set to a value of shape {dims.describe(array.shape)}.")
    return array.copy()  # the caller may go on to write to its own


def _as_json(word: re.Match[str]) -> str:
    """JSON lacks `True`, `.5`, `1.`, `+1`, `inf` and `nan`."""
    text = word[0].lower()
    return text if text in ("true", "false") else json.dumps(int(text) if text.lstrip("+-").isdigit() else float(text))
