"""Assignments that may give a variable another shape than it declares.

They are those without `validate_shape`, and the first to a resource variable, which has nothing to be checked against.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from ...tensors import dtypes
from ..node import BRANCHINGS, CALLS, VARIABLE_OPS, WHILES, Node, Value
from ..topological import reachable

if TYPE_CHECKING:
    from ..graph import Graph

VariableKey: TypeAlias = tuple[str, str]
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's shared_name for "a new variable every time"
_Test: TypeAlias = Callable[[Node], bool]


def variable_key(node: Node) -> VariableKey:
    """The container and name that identify a variable. A VarHandleOp does not fall back on its node's name."""
    name = node.attrs["shared_name"] or ("" if node.op == "VarHandleOp" else node.name)
    return str(node.attrs["container"] or "localhost"), str(name)


def assigned(node: Node) -> Sequence[Value]:
    """What is written straight to a VarHandleOp. Inference follows these shapes."""
    if node.op != "VarHandleOp":
        return ()
    writes = (write for write in node.outputs[0].readers if write.op == "AssignVariableOp" and len(write.inputs) == 2)
    return [write.inputs[1] for write in writes if not _restores(write)]


def is_resized_temporary(node: Node) -> bool:
    if node.op != "TemporaryVariable":
        return False
    holders = reachable([node], lambda holder: [r for v in holder.outputs if v.is_reference for r in v.readers])
    return any(holder.op == "Assign" and _is_unchecked(holder) for holder in holders)


def resizable(graphs: Sequence[Graph]) -> set[VariableKey]:
    """The variables whose shape may change in a way that inference does not follow.

    Such a write goes by reference, lies in a branch or a function, or goes through another node with the same key.
    """
    variables = [node for graph in graphs for node in graph.find(*VARIABLE_OPS)]
    keys = list(map(variable_key, variables))
    holders = Counter(keys)
    found = _written(graphs, _is_unchecked, holders)
    if first_written := _written(graphs, _may_come_first, holders):
        # A loader restores the checkpoint before anything else runs.
        restored = _written(graphs, _restores, None) if graphs[0].module.checkpoint else set[VariableKey]()
        found |= first_written - restored
    declared: dict[VariableKey, object] = {}
    for node, key in zip(variables, keys, strict=True):
        if holders[key] > 1 and key[1] not in ("", ANONYMOUS):
            shape = node.attrs.get("shape")
            if declared.setdefault(key, shape) != shape:
                found.add(key)
    return found


def _written(graphs: Sequence[Graph], counts: _Test, holders: Mapping[VariableKey, int] | None) -> set[VariableKey]:
    """The variables that such a write may reach. With `holders`, the writes that inference follows are left out."""
    found: set[VariableKey] = set()
    arguments: dict[str, set[int]] = {graph.name: set() for graph in graphs}  # those that each function may write
    pending = True
    while pending:  # a recursive function may hand its arguments round
        pending = False
        for graph in reversed(graphs):
            for origin in reachable(_targets(graph, counts, arguments, holders), _handed_on_from):
                if origin.op in VARIABLE_OPS:
                    found.add(variable_key(origin))
                elif origin.op == "_Arg" and origin.attrs["index"] not in arguments[graph.name]:
                    arguments[graph.name].add(origin.attrs["index"])
                    pending = True
                elif names := origin.callees():  # it may return a variable that it names itself
                    bodies = (function.body for function in graph.module.called(names) if function.body is not None)
                    found.update(variable_key(node) for body in bodies for node in body.find(*VARIABLE_OPS))
    return found


def _targets(
    graph: Graph, counts: _Test, arguments: Mapping[str, set[int]], holders: Mapping[VariableKey, int] | None
) -> Iterator[Node]:
    """The nodes whose handle or reference is written in this graph, or by a function that it calls."""
    writes = [write for write in graph.find("Assign", "AssignVariableOp") if len(write.inputs) == 2]
    for write in filter(counts, writes):
        source = write.inputs[0].node
        if source.op != "VarHandleOp" or holders is None or holders[variable_key(source)] > 1:
            yield source
    module = graph.module
    for node in graph.find(*(op for op in graph.by_op if module.functions and module.op_info(op).may_call)):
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
        return node.op in CALLS or node.op in BRANCHINGS or node.op in functions
    step = functions.get(node.attrs["body"].name)
    if step is None or step.body is None:
        return False
    origins = ((result, reachable([result], _handed_on_from)) for result in step.results)
    return all(n.op != "_Arg" or n.attrs["index"] == result.attrs["index"] for result, found in origins for n in found)


def _is_unchecked(write: Node) -> bool:
    return not write.attrs["validate_shape"] and not _restores(write)


def _may_come_first(write: Node) -> bool:
    return write.op == "AssignVariableOp" and bool(write.attrs["validate_shape"]) and not _restores(write)


def _restores(write: Node) -> bool:
    """Whether the write restores a resource variable from a checkpoint, which is taken to fit its shape."""
    value = write.inputs[1]
    source = value.inputs[0] if value.op == "Identity" and value.inputs else value
    return write.op == "AssignVariableOp" and source.op == "RestoreV2"


def _handed_on_from(node: Node) -> list[Node]:
    # The type that the OpDef gives is enough. Asking for more would start inference, which is our caller.
    stated = (value for value in node.inputs if value.node.info.op_def)
    return [value.node for value in stated if value.is_reference or dtypes.is_handle(value.dtype)]
