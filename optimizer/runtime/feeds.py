"""Checking what a user feeds against what the graph declares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...graph import Module, Value
from ...graph.errors import GraphError
from ...graph.ir.node import PLACEHOLDERS
from ...graph.ir.shape_inference.infer import LAST_LEGACY_PLACEHOLDER
from ...graph.metadata import endpoints
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dims import Shape
from ...graph.tensors.dtypes import Array, DType
from ...graph.tensors.tensor import EncodedTensor
from .errors import RunError


def signature_defaults(module: Module, fetches: Sequence[str], fed: Iterable[str]) -> dict[str, Array]:
    """By tensor name, the defaults that the signatures with these outputs give for the inputs that are not fed."""
    graph, signatures = module.graph, endpoints.public_signatures(module)
    if not any(signature.defaults for signature in signatures.values()):
        return {}
    taken = {endpoints.find_input(module, name) for name in fed}
    defaults: dict[str, Array] = {}
    for fetch in fetches:
        wanted = endpoints.find_output(module, fetch)
        # Of several with one output, the fetch means one that has it as a key, and then the default signature.
        offering = [
            (fetch not in signature.outputs, key != endpoints.DEFAULT_SIGNATURE, key)
            for key, signature in signatures.items()
            if any(endpoints.by_tensor_name(graph, name) is wanted for name in endpoints.names_in(signature, "outputs"))
        ]
        for signature in [signatures[min(offering)[-1]]] if offering else []:
            for key in sorted(signature.defaults):
                name = signature.inputs[key].name if key in signature.inputs else ""
                if name and (value := graph.value(name)) not in taken:
                    taken.add(value)
                    tensor = EncodedTensor(signature.defaults[key].SerializeToString())
                    defaults[f"{value.node.name}:{value.index}"] = tensor.array()
    return defaults


def declared_shape(value: Value) -> Shape | None:
    """The shape that a feed must fit. Only a placeholder declares one; any other tensor takes any shape."""
    node = value.node
    if node.op not in PLACEHOLDERS and node.op != "PlaceholderWithDefault":
        return None
    shape = node.attrs.get("shape")
    legacy = node.op == "Placeholder" and node.graph.module.producer <= LAST_LEGACY_PLACEHOLDER
    return None if legacy and shape == () else shape


def check_shape(name: str, value: Value, shape: Shape | None) -> None:
    if not dims.compatible(shape, declared := declared_shape(value)):
        raise RunError(
            f"The feed {name!r} has the shape {dims.describe(shape)}, but the graph takes {dims.describe(declared)}."
        )


def as_feed(name: str, value: Value, given: Any) -> Array:
    """A read-only array of the value's type. Nothing is lost on the way, but for the rounding of a float."""
    try:
        array = np.asarray(given)
        if array.dtype.kind in "SUO":
            array = dtypes.as_array(given)
    except (ValueError, OverflowError):
        raise RunError(f"The feed {name!r} is not an array: its rows differ in length.") from None
    except GraphError:
        raise RunError(f"The feed {name!r} holds objects that are neither numbers nor strings.") from None
    wanted = dtypes.as_array(given).dtype if value.dtype is None else value.dtype
    converted = array if array.dtype == wanted else _converted(array, wanted)
    if converted is None:
        raise RunError(
            f"The feed {name!r} holds {dtypes.name(array.dtype)} values that are not {dtypes.name(wanted)}, "
            "which the graph takes."
        )
    check_shape(name, value, converted.shape)
    view = np.asarray(converted, order="C").view()
    view.flags.writeable = False
    return view


def _converted(array: Array, wanted: DType) -> Array | None:
    if not array.size:
        return np.empty(array.shape, wanted)
    source, target = array.dtype, dtypes.storage(wanted)
    if target.hasobject or not (source.kind in "biu" or dtypes.is_float(source) or source.kind == target.kind == "c"):
        return None
    with np.errstate(all="ignore"):
        result = array.astype(target)
        if dtypes.is_float(target) or target.kind == "c":
            faithful = np.array_equal(np.isfinite(result), np.isfinite(array))
        else:
            faithful = np.array_equal(result, array)
    return result.view(wanted) if faithful else None
