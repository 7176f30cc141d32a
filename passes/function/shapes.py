"""Telling a body the shapes that all its callers give it.

Each is a fact about the values that reach the function. Rewrites keep values, and give a function no new ones.
"""

from __future__ import annotations

from ... import Function, TensorType
from ...analysis import CallGraph, CallSite, body_of, either, is_saver
from ...tensors import dtypes


def declare_shapes(function: Function, *, quietly: bool) -> None:
    """Declare for each argument the shape on which all calls agree; see `Function.declare`."""
    body, sites = body_of(function), _all_sites(function)
    if is_saver(body):
        return
    with body.rewrite("argument_shapes"):
        for index, argument in enumerate(function.arguments):
            value = argument.outputs[0]
            if value.readers and value.dtype != dtypes.RESOURCE:
                # A While's output has the type that its variable has in every iteration.
                given = [site.node.outputs[index] if site.is_loop else site.arguments[index] for site in sites]
                agreed = either([item.type.outline() for item in given]) if given else TensorType(value.dtype)
                function.declare(argument, agreed, quietly=quietly)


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
