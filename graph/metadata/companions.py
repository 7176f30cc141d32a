"""The functions that TensorFlow chooses by a mark rather than by a call."""

from __future__ import annotations

from collections.abc import Collection

from ..ir.function import Function
from ..ir.gradients import GRADIENT_OVERRIDE, overrides_gradient
from ..ir.module import Module


def companions(module: Module, functions: Collection[Function]) -> list[str]:
    """The gradients of the main graph and these functions, and the other implementations of their interfaces."""
    interfaces = {function.attrs.get("api_implements") for function in functions} - {None}
    names = [name for name, function in module.functions.items() if function.attrs.get("api_implements") in interfaces]
    for function in functions:
        names += [module.gradients.get(function.name, "")]
        names += [function.attrs.get(mark, "") for mark in ("forward_function_name", "backward_function_name")]
    if module.registered_gradients:
        nodes = [*module.graph, *(node for function in functions for node in function.body or ())]
        marks = [str(node.attrs.get(GRADIENT_OVERRIDE)) for node in nodes if overrides_gradient(node)]
        names += [module.registered_gradients.get(mark, "") for mark in marks]
    return [name for name in names if name in module.functions]
