"""From a module to the text form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..errors import Error
from ..ir.function import BOUNDARY_OPS, Function
from ..ir.graph import Graph
from ..ir.module import Module
from ..ir.node import Node, Value
from ..ir.topological import topological
from ..registry import attr_value
from ..registry.attr_value import FunctionRef, Parameter
from ..tensors import dims, dtypes
from ..tensors.dtypes import Array
from ..tensors.tensor import ArrayTensor, Tensor
from .spelling import DECLARED, dtype_word, name_word, quoted

MAX_INLINE = 16  # elements of a Const that is written where it is read
MAX_SPELLED = 64  # elements of one that is written out at all
Namer = Callable[[Node], str]


def render(module: Module, *, canonical: bool = False) -> str:
    """With `canonical`, the text does not depend on the order of the nodes, or on the names of those not preserved."""
    blocks = [_function(function, canonical) for function in sorted(module.functions.values(), key=lambda f: f.name)]
    graph = module.graph
    kept = [graph[name] for name in graph.preserved if name in graph]
    name, lines = _lines(graph, sorted(kept, key=lambda node: node.name), canonical)
    fed = [_value(value, name) for node in graph for value in node.outputs if value.fed and node.preserved]
    lines += [f"feed {', '.join(sorted(fed))}"] if fed else []
    returned = [word for node in kept for word in _returned(node, name)]
    lines += [f"return {', '.join(sorted(returned) if canonical else returned)}"] if returned else []
    return "\n".join([*blocks, *lines]) + "\n"


def render_node(node: Node, name: Namer = lambda node: node.name, *, inline: bool = True) -> str:
    """With `inline`, small plain constants stand in place of their names."""
    tensor = node.attrs.tensor("value") if node.op == "Const" else None
    words = [_tensor(tensor)] if tensor else []
    words += [(_input if inline else _value)(value, name) for value in node.inputs]
    words += sorted(f"^{name_word(name(source))}" for source, count in node.controls.items() for _ in range(count))
    declared = node.op in DECLARED and "dtype" in node.attrs and "shape" in node.attrs
    hidden = {"dtype", "value"} if tensor else {"dtype", "shape"} if declared else set[str]()
    words += [f"{name_word(key)}={_stored(node.attrs, key)}" for key in _telling_attrs(node) if key not in hidden]
    line = f"{name_word(name(node))} = {name_word(node.op)}({', '.join(words)})"
    if declared:
        line += f" : {_type(node.attrs['dtype'], node.attrs['shape'])}"
    return line + (f" on {quoted(node.device.encode())}" if node.device else "")


def _is_inlined(node: Node) -> bool:
    tensor = node.outputs[0].tensor if node.op == "Const" else None
    plain = not (node.controls or node.control_users or node.device or node.preserved or len(node.attrs.stored) > 2)
    return tensor is not None and plain and node.is_read and (tensor.size <= MAX_INLINE or _is_splat(tensor))


def _lines(graph: Graph, roots: list[Node], canonical: bool) -> tuple[Namer, list[str]]:
    hidden = BOUNDARY_OPS if graph.name else ()
    order = [node for node in _ordered(graph, roots, canonical) if not _is_inlined(node) and node.op not in hidden]
    anonymous = [node for node in order if canonical and not node.preserved and node.op not in DECLARED]
    numbered = {node: f"_{number}" for number, node in enumerate(anonymous, 1)}

    def name(node: Node) -> str:
        return numbered.get(node, node.name)

    return name, [render_node(node, name) for node in order]


def _ordered(graph: Graph, roots: list[Node], canonical: bool) -> list[Node]:
    order = topological(graph)
    if not canonical:
        return order
    prints: dict[Node, str] = {}

    def fingerprint(node: Node) -> str:
        return node.name if node.preserved or node.op in DECLARED else prints.get(node, "")

    import hashlib

    for node in order:
        prints[node] = hashlib.sha256(render_node(node, fingerprint).encode()).hexdigest()
    position = {node: place for place, node in enumerate(order)}

    def sources(node: Node) -> list[Node]:
        found = [*(value.node for value in node.inputs), *sorted(node.controls, key=prints.__getitem__)]
        return [source for source in found if position[source] < position[node]]

    return topological([*roots, *sorted(order, key=prints.__getitem__)], sources)


def _function(function: Function, canonical: bool) -> str:
    if function.body is None:
        return f"def {name_word(function.name)}(...)"
    effects = [function.body[name] for name in function.control_results.values()]
    name, lines = _lines(function.body, [*function.results, *effects], canonical)
    words = [f"{name_word(node.name)}: {dtype_word(node.attrs['T'])}" for node in function.arguments]
    words += [f"{name_word(key)}={_stored(function.attrs, key)}" for key in sorted(function.attrs)]
    returned = [_input(node.inputs[0], name) for node in function.results]
    returned += [f"^{name_word(name(node))}" for node in effects]
    lines.append(f"return {', '.join(returned)}".rstrip())
    header = f"def {name_word(function.name)}({', '.join(words)}) {{"
    return "\n".join([header, *(f"    {line}" for line in lines), "}"])


def _returned(node: Node, name: Namer) -> list[str]:
    fetched = [_value(value, name) for value in node.outputs if value.fetched]
    return fetched or ([] if node.fed else [f"^{name_word(name(node))}"])


def _input(value: Value, name: Namer) -> str:
    return _tensor(value.tensor) if value.tensor and _is_inlined(value.node) else _value(value, name)


def _value(value: Value, name: Namer) -> str:
    return name_word(name(value.node)) + (f":{value.index}" if value.index else "")


def _telling_attrs(node: Node) -> list[str]:
    """The attributes worth printing: not the defaults, nor those that the inputs imply."""
    attrs, op_def = node.attrs, node.info.op_def
    try:
        implied = op_def.implied_attrs([value.dtype for value in node.inputs], {}) if op_def else {}
        known = node.info.attrs({key: value for key, value in implied.items() if _is_known(value)})
    except Error:
        known = attr_value.Attrs()
    usual = attr_value.Attrs({**attrs.defaults, **known.stored})
    return [key for key in sorted(attrs.stored) if key not in usual or _stored(attrs, key) != _stored(usual, key)]


def _is_known(value: Any) -> bool:
    return not isinstance(value, list) or all(item is not None for item in cast(list[Any], value))


def _stored(attrs: attr_value.Attrs, key: str) -> str:
    tensor = attrs.tensor(key)
    return f"Const({_tensor(tensor)})" if tensor else _attribute(attrs[key])


def _attribute(value: Any) -> str:
    match value:
        case list():
            return f"[{','.join(map(_attribute, cast(list[Any], value)))}]"
        case str():
            return quoted(value.encode(errors="surrogateescape"))
        case float():
            return _number(np.float32(value))
        case np.dtype():
            return dtype_word(cast(dtypes.DType, value))
        case tuple() | None:
            return "shape" + dims.describe(cast("dims.Shape | None", value))
        case FunctionRef(name, own):
            words = [f"{name_word(key)}={_attribute(attr_value.decode(stored))}" for key, stored in own]
            return f"@{name_word(name)}" + (f"({', '.join(words)})" if words else "")
        case Parameter(name):
            return f"${name_word(name)}"
        case np.ndarray():
            return f"Const({_tensor(ArrayTensor(cast(Array, value)))})"
        case _:
            return _number(value)


def _is_splat(tensor: Tensor) -> bool:
    return tensor.compact and not dtypes.is_handle(tensor.dtype) and tensor.listed().size == 1


def _tensor(tensor: Tensor) -> str:
    dtype, typed = tensor.dtype, _type(tensor.dtype, tensor.shape)
    if _is_splat(tensor):
        return f"{_nested(tensor.array()[(0,) * len(tensor.shape) + (...,)])}:{typed}"
    if tensor.size > MAX_SPELLED or dtypes.is_handle(dtype):
        return f"...:{typed}"
    if not tensor.size:
        return f"[]:{typed}"
    usual = dtype in (dtypes.INT32, dtypes.FLOAT32, dtypes.BOOL, dtypes.STRING)
    return _nested(tensor.array()) + ("" if usual else f":{dtype_word(dtype)}")


def _nested(array: Array) -> str:
    if array.ndim:
        return f"[{','.join(_nested(array[index, ...]) for index in range(len(array)))}]"
    item = array[()][0] if dtypes.is_quantized(array.dtype) else array[()]
    return quoted(item) if isinstance(item, bytes) else _number(item)


def _number(item: Any) -> str:
    if isinstance(item, bool | np.bool_):
        return "true" if item else "false"
    if isinstance(item, np.complexfloating):
        return str(cast(Any, item)).strip("()")
    return str(float(item)) if type(item).__module__.startswith("ml_dtypes") else str(item)


def _type(dtype: dtypes.DType | None, shape: dims.Shape | None) -> str:
    return dtype_word(dtype) + dims.describe(shape)
