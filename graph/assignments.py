"""Assignments that do not check the shape, and so may give a variable another than it declares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from . import dtypes
from .node import BRANCHINGS, WHILES, Node, Value
from .order import reachable

if TYPE_CHECKING:
    from .graph import Graph

VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
VariableKey: TypeAlias = tuple[str, str]
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def variable_key(node: Node) -> VariableKey:
    """Nodes with one key are one variable. A VarHandleOp does not fall back on its own name."""
    name = node.attrs["shared_name"] or ("" if node.op == "VarHandleOp" else node.name)
    return str(node.attrs["container"] or "localhost"), str(name)


def assigned(node: Node) -> Sequence[Value]:
    """What is written straight to a VarHandleOp, unchecked. Inference follows these shapes."""
    if node.op != "VarHandleOp":
        return ()
    return [write.inputs[1] for write in node.outputs[0].readers if write.op == "AssignVariableOp" and _resizes(write)]


def resizable(graphs: Sequence[Graph]) -> set[VariableKey]:
    """The variables written unchecked in any other way: by reference, in a branch or a function, or by a twin node."""
    holders = Counter(variable_key(node) for graph in graphs for node in graph.find(*VARIABLES))
    found: set[VariableKey] = set()
    arguments: dict[str, set[int]] = {graph.name: set() for graph in graphs}  # those that each function may resize
    pending = True
    while pending:  # a recursive function may hand its arguments round
        pending = False
        for graph in reversed(graphs):
            for origin in reachable(_resized(graph, arguments, holders), _handed_on_from):
                if origin.op in VARIABLES:
                    found.add(variable_key(origin))
                elif origin.op == "_Arg" and origin.attrs["index"] not in arguments[graph.name]:
                    arguments[graph.name].add(origin.attrs["index"])
                    pending = True
                elif names := origin.callees():  # it may return a variable that it names itself
                    bodies = (function.body for function in graph.module.called(names) if function.body is not None)
                    found.update(variable_key(node) for body in bodies for node in body.find(*VARIABLES))
    return found


def _resized(graph: Graph, arguments: Mapping[str, set[int]], holders: Mapping[VariableKey, int]) -> Iterator[Node]:
    """The nodes whose handle or reference is resized in this graph, or by a function that it calls."""
    for write in filter(_resizes, graph.find("Assign", "AssignVariableOp")):
        source = write.inputs[0].node
        if source.op != "VarHandleOp" or holders[variable_key(source)] > 1:
            yield source
    module = graph.module
    for node in graph.find(*(op for op in graph.by_op if module.functions and module.row(op).may_call)):
        for name in node.callees():
            written = arguments.get(name)  # None for a function whose body cannot be read
            if written is not None and (not written or _keeps_places(node)):
                first = 1 if node.op in BRANCHINGS else 0
                yield from (value.node for index in written for value in node.inputs[first + index :][:1])
            else:
                yield from _handed_on_from(node)


def _keeps_places(node: Node) -> bool:
    """Whether each argument is always the same input. A loop may pass its handles round."""
    functions = node.graph.module.functions
    if node.op not in WHILES:
        return node.op in _CALLS or node.op in BRANCHINGS or node.op in functions
    step = functions.get(node.attrs["body"].name)
    if step is None or step.body is None:
        return False
    origins = ((result, reachable([result], _handed_on_from)) for result in step.results)
    return all(n.op != "_Arg" or n.attrs["index"] == result.attrs["index"] for result, found in origins for n in found)


def _resizes(write: Node) -> bool:
    """A checkpoint is taken to fit a resource variable."""
    if write.attrs["validate_shape"] or len(write.inputs) != 2:
        return False
    value = write.inputs[1]
    return (
        write.op == "Assign"
        or (value.inputs[0] if value.op == "Identity" and value.inputs else value).op != "RestoreV2"
    )


def _handed_on_from(node: Node) -> list[Node]:
    # The signature's word is enough, and asking for more would ask inference, which is asking us.
    stated = (value for value in node.inputs if value.node.row.signature)
    return [value.node for value in stated if value.is_reference or dtypes.is_handle(value.dtype)]
