"""Telling a body the shapes that all its callers give it.

Each is a fact about the values that reach the function. Rewrites keep values, and give a function no new ones.
"""

from __future__ import annotations

from ... import Function, Graph, TensorType, Value
from ...analysis import CallGraph, CallSite, body_of, either, is_saver
from ...tensors import dtypes


def declare_shapes(function: Function, library: CallGraph, *, announce: bool) -> None:
    """With `announce` the journal hears of it, so that passes which had found nothing to do look again."""
    body, sites = body_of(function), _all_sites(function, library)
    if not sites or is_saver(body):
        return
    for index, argument in enumerate(function.arguments):
        value = argument.outputs[0]
        if not value.readers or value.dtype == dtypes.RESOURCE:
            continue
        # A While's output has the type that its variable has in every iteration.
        given = [site.node.outputs[index] if site.is_loop else site.arguments[index] for site in sites]
        agreed = either([item.type.outline() for item in given])
        if agreed != body.types.given.get(value, TensorType(value.dtype)):
            if announce:
                body.journal.apply(_declaration, body, value, agreed)
            else:
                body.types.declare(value, agreed)
    body.journal.commit("argument_shapes")


def _all_sites(function: Function, library: CallGraph) -> list[CallSite]:
    """Empty if something else may call it too."""
    module, callers = library.module, [node for node in library.callers[function.name] if node.alive]
    if function.name in library.pinned:
        return []
    if interface := function.attrs.get("api_implements"):
        siblings = (f for f in module.functions.values() if f is not function)
        if any(f.attrs.get("api_implements") == interface and library.callers[f.name] for f in siblings):
            return []
    sites = [site for node in callers if not node.fed and (site := CallSite.of(node))]
    return sites if len(sites) == len(callers) else []


def _declaration(body: Graph, value: Value, declared: TensorType) -> TensorType:
    old = body.types.given.get(value, TensorType(value.dtype))
    body.types.declare(value, declared)
    return old
