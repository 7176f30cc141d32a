"""Telling a body the shapes that all its callers give it.

Each is a fact about the values that reach the function. Rewrites keep values, and give a function no new ones.
"""

from __future__ import annotations

from ... import Function, Module, Node, TensorType
from ...analysis import CallGraph, CallSite, either, is_saver
from ...metadata import Trace, recorded_type, traces
from ...tensors import dtypes


def declare_shapes(module: Module, *, quietly: bool) -> None:
    """Declare for each argument the shape on which all calls agree; see `Function.declare`."""
    found, bodies = traces(module), [body for body in module.graphs()[1:] if not is_saver(body)]
    may_resize = any(body.has("AssignVariableOp") for body in bodies)
    for body in bodies:
        function = module.functions[body.name]
        sites, held = _all_sites(function), {} if may_resize else _variables(found.get(body.name))
        with body.rewrite("argument_shapes"):
            for index, argument in enumerate(function.arguments):
                value = argument.outputs[0]
                if not value.readers or (value.dtype == dtypes.RESOURCE and argument not in held):
                    continue
                if body.name in module.entry_points:  # Python calls it only with what it was traced for
                    agreed = held.get(argument) or recorded_type(argument)
                else:
                    # A While's output has the type that its variable has in every iteration.
                    given = [site.node.outputs[index] if site.is_loop else site.arguments[index] for site in sites]
                    agreed = either([item.type.outline() for item in given]) if given else TensorType(value.dtype)
                function.declare(argument, agreed, quietly=quietly)


def _variables(trace: Trace | None) -> dict[Node, TensorType]:
    """The types of the arguments that capture variables."""
    pairs = zip(trace.function.arguments[len(trace.inputs) :], trace.captures, strict=True) if trace else ()
    return {node: TensorType(dtypes.RESOURCE, (), content=item.content) for node, item in pairs if item.content}


def _all_sites(function: Function) -> list[CallSite]:
    """The nodes that call a function, or none if something else may call it too."""
    module, calls = function.module, CallGraph.of(function.module)
    if function.name in calls.pinned:
        return []
    if interface := function.attrs.get("api_implements"):
        siblings = (f for f in module.functions.values() if f is not function)
        if any(f.attrs.get("api_implements") == interface and calls.callers[f.name] for f in siblings):
            return []
    callers = calls.callers[function.name]
    sites = [site for node in callers if not node.fed and (site := CallSite.of(node))]
    return sites if len(sites) == len(callers) else []
