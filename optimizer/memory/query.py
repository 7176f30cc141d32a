"""What an estimate is of: the fetches, targets and feeds of one run, found from the names that a user gave."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from ...graph import Error, Module, Node, TensorType, Value
from ...graph.errors import ShapeError
from ...graph.ir.node import PLACEHOLDERS
from ...graph.metadata import endpoints
from ...graph.tensors import dims
from ...graph.tensors.dtypes import Array
from ..config.arguments import as_names
from ..config.parse import ShapeSpec
from ..runtime.feeds import as_feed, check_shape, declared_shape, signature_defaults
from ..runtime.planning.prune import Selection

Feed: TypeAlias = Sequence[int | None] | Array | None  # a shape, the array itself, or None for the declared shape
UNKNOWN_FEED = "An input's unknown dimensions are 1, and one of unknown rank is a scalar."


@frozen
class Query:
    fetches: list[Value]
    targets: list[Node]
    names: dict[Value, str]  # of the feeds, and of the placeholders that are needed
    known: dict[Value, TensorType]  # what is known of each

    @staticmethod
    def of(
        module: Module, fetches: str | Sequence[str], feeds: Mapping[str, Feed], targets: str | Sequence[str]
    ) -> Query:
        """With no fetch or target, the model's default outputs count."""
        fetched = as_names(fetches) if fetches or targets else endpoints.default_outputs(module)
        wanted = [endpoints.find_output(module, name) for name in fetched]
        values = [item for item in wanted if isinstance(item, Value)]
        nodes = [item for item in wanted if isinstance(item, Node)]
        nodes += [endpoints.find_target(module, name) for name in as_names(targets)]
        feeds = {**feeds, **signature_defaults(module, fetched, feeds)}
        names: dict[Value, str] = {}
        for name in feeds:
            if (first := names.setdefault(endpoints.find_input(module, name), name)) != name:
                raise Error(f"{first!r} and {name!r} are the same tensor. Give it once.")
        known = {value: _feed_type(name, value, feeds[name]) for value, name in names.items()}
        for node in Selection.of(module.graph, names, values, nodes).nodes:
            if node.op in PLACEHOLDERS:
                names[node.outputs[0]] = _input_name(module, node)
                known[node.outputs[0]] = _feed_type(node.name, node.outputs[0], None)
        return Query(values, nodes, names, known)

    @property
    def types(self) -> dict[Value, TensorType]:
        """The inputs' types, with each unknown size taken for 1."""
        return {value: with_ones(found) for value, found in self.known.items()}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.names[value]: found.static_shape or () for value, found in self.types.items()}

    @property
    def unsettled(self) -> dict[str, ShapeSpec | None]:
        return {self.names[value]: _shape(found) for value, found in self.known.items() if found.static_shape is None}


def with_ones(found: TensorType) -> TensorType:
    """An unknown dimension counts as 1, and an unknown rank as a scalar."""
    if found.static_shape is not None:
        return found
    return TensorType(found.dtype, tuple([1 if dim is None else dim for dim in _shape(found) or ()]))


def _input_name(module: Module, placeholder: Node) -> str:
    """The placeholder's key in a signature, if that names no other tensor; else its own name."""
    signatures = endpoints.public_signatures(module).values()
    entries = [(key, info.name) for signature in signatures for key, info in sorted(signature.inputs.items())]
    own = (placeholder.name, f"{placeholder.name}:0")
    ambiguous = {key for key, tensor in entries if tensor not in own}
    return next((key for key, _ in entries if key not in ambiguous), placeholder.name)


def _feed_type(name: str, value: Value, feed: Any) -> TensorType:
    if isinstance(feed, np.ndarray | np.generic):
        return TensorType.of_array(as_feed(name, value, feed))
    shape = None if feed is None else tuple([None if dim is None or dim == -1 else int(dim) for dim in feed])
    if any(dim is not None and dim < 0 for dim in shape or ()):
        raise ShapeError(f"The shape of {name!r} has a negative size: {dims.describe(shape)}.")
    check_shape(name, value, shape)
    is_placeholder = value.node.op in PLACEHOLDERS or value.node.op == "PlaceholderWithDefault"
    declared = declared_shape(value) if is_placeholder or shape is not None else value.shape
    return TensorType(value.dtype, dims.merge_shapes(shape, declared))


def _shape(found: TensorType) -> ShapeSpec | None:
    return None if found.shape is None else tuple(map(dims.known, found.shape))
