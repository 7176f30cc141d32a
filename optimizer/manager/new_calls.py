"""Checking the calls that a third-party pass leaves: their functions must exist, and suit their shapes."""

from __future__ import annotations

from ...graph import Function, Module, Node, TensorType, Value
from ...graph.analysis.call_site import CallSite, body_of
from ...graph.errors import GraphError
from ...graph.ir import edits
from ...graph.ir.shape_inference.infer import either
from ...graph.ir.summaries import mentioned_in
from ...graph.tensors import dims


def check_removed_functions(module: Module, start: int) -> None:
    """Raise if a function that was removed since the journal position `start` is still called."""
    entries = (edit.key for edit in module.journal.edits(start) if edit.primitive is edits.library_entry)
    removed = {name for name in entries if name not in module.functions}
    for graph in module.graphs() if removed else ():
        if called := removed.intersection(mentioned_in(graph)):
            raise GraphError(f"it removed the function {min(called)!r}, which is still called")


def admit_new_calls(module: Module, start: int) -> None:
    """Withdraw the declared shapes that calls edited since the journal position `start` may not have."""
    for node in module.journal.touched(start):
        if isinstance(node, Node) and node.alive and (site := CallSite.of(node)):
            for function in site.functions:
                for argument, value in zip(function.arguments, site.arguments, strict=True):
                    _admit(function, argument, value)


def _admit(function: Function, argument: Node, value: Value) -> None:
    declared = body_of(function).types.given.get(argument.outputs[0])
    if declared is None or either([declared, value.type.outline()]) == declared:
        return
    callees = [callee for callee in function.module.called([function.name]) if callee.body is not None]
    if not dims.compatible(declared.shape, value.shape) and any(callee.edited_since_declared for callee in callees):
        raise GraphError(
            f"it passes {value.name!r} of shape {value.shape} to the {function!r}, which was already optimized for "
            f'{declared.shape}; run the pass before=["function"]'
        )
    for callee in callees:
        for node in callee.arguments:
            callee.declare(node, TensorType(node.outputs[0].dtype))
