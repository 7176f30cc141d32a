"""The primitives that every change reduces to.

Each sets one thing and returns what was there before, so calling it again with that undoes it, and once more redoes it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..registry.attr_value import Attrs
from ..registry.op import Op
from .node import NO_EDGES, Node, Value, WideInputs

if TYPE_CHECKING:
    from .function import Function
    from .module import Module


class Definition(NamedTuple):
    """All of a node but its edges."""

    name: str
    info: Op
    attrs: Attrs
    device: str
    extra: bytes
    outputs: tuple[Value, ...]


def presence(node: Node, _key: None, alive: bool) -> bool:
    """Put a node into its graph or take it out. Either way it remembers its inputs."""
    graph, step = node.graph, 1 if alive else -1
    for value in node.inputs:
        value.readers = _counted(value.readers, node, step)
    for source, count in node.controls.items():
        source.control_users = _counted(source.control_users, node, step * count)
    if alive:
        graph.nodes[node.name] = node
        _index(node, node.op)
    else:
        del graph.nodes[node.name], graph.by_op[node.op][node]
        graph.types.forget(node)
        graph.unplaced.pop(node, None)
    node.alive = alive
    _tell_module(node, node.info.may_call)
    graph.edited.append(node)
    return not alive


def one_input(node: Node, position: int, value: Value) -> Value:
    if wide := WideInputs.of(node):
        old = wide.put(position, value)
    else:
        inputs = [*node.inputs]
        old, inputs[position] = inputs[position], value
        node.inputs = tuple(inputs)
    old.readers = _counted(old.readers, node, -1)
    value.readers = _counted(value.readers, node, 1)
    node.graph.edited.append(node)
    node.graph.types.input_changed(node, old, value)
    return old


def all_inputs(node: Node, _key: None, values: tuple[Value, ...]) -> tuple[Value, ...]:
    old = node.inputs
    for value in old:
        value.readers = _counted(value.readers, node, -1)
    for value in values:
        value.readers = _counted(value.readers, node, 1)
    node.inputs = values
    node.graph.wide_inputs.pop(node, None)
    node.graph.edited.append(node)
    node.graph.types.forget(node)
    return old


def control(node: Node, source: Node, count: int) -> int:
    old = node.controls.get(source, 0)
    node.controls = _counted(node.controls, source, count - old)
    source.control_users = _counted(source.control_users, node, count - old)
    node.graph.edited.append(node)
    return old


def definition(node: Node, _key: None, new: Definition) -> Definition:
    old = Definition(node.name, node.info, node.attrs, node.device, node.extra, node.outputs)
    if new.info is not old.info or new.attrs is not old.attrs:
        node.graph.types.forget(node)
    if new.name != old.name:
        del node.graph.nodes[old.name]
        node.graph.nodes[new.name] = node
    if new.info.name != node.op:
        del node.graph.by_op[node.op][node]
        _index(node, new.info.name)
    node.name, node.info, node.attrs, node.device, node.extra, node.outputs = new
    node.op = new.info.name
    _tell_module(node, old.info.may_call or new.info.may_call)
    node.graph.edited.append(node)
    return old


def setting(owner: object, name: str, value: Any) -> Any:
    """Set an attribute of a module or a function."""
    old = getattr(owner, name)
    setattr(owner, name, value)
    return old


def cached(owner: object, name: str, value: Any) -> Any:
    """Set the value of a cached property. After None it is computed again."""
    old = vars(owner).pop(name, None)
    if value is not None:
        vars(owner)[name] = value
    return old


def library_entry(module: Module, name: str, function: Function | None) -> Function | None:
    """Put a function into the module's library, or with None take it out."""
    functions = cast("dict[str, Function]", module.functions)
    old = functions.pop(name, None)
    if function:
        functions[name] = function
    module.summaries.forget(name)
    module.edited_calls += filter(None, (old, function))
    return old


def _tell_module(node: Node, may_call: bool) -> None:
    graph = node.graph
    if may_call:
        graph.module.edited_calls.append(node)
    if graph.name in graph.module.summaries.known:
        graph.module.summaries.forget(graph.name)


def _index(node: Node, op: str) -> None:
    graph = node.graph
    if op not in graph.by_op:
        graph.by_op[op] = {}
        graph.module.graphs_by_op.setdefault(op, {})[graph] = None
    graph.by_op[op][node] = None


def _counted(edges: Mapping[Node, int], node: Node, step: int) -> Mapping[Node, int]:
    if edges is NO_EDGES:
        return {node: step} if step else edges
    counts: Any = edges  # a dict; this runs too often to call `cast`
    if count := counts.get(node, 0) + step:
        counts[node] = count
        return counts
    counts.pop(node, None)
    return counts or NO_EDGES
