"""The exact memory estimator. It walks the executor's own plan with sizes, and so runs no kernel on a real tensor."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...graph import Module, Node, TensorType, Value, dims, endpoints
from ...graph.dtypes import Array
from ...graph.errors import ShapeError
from ...graph.node import PLACEHOLDERS
from ..config import as_names
from ..runtime.devices import Devices
from ..runtime.feeds import as_feed, check_shape, declared_shape
from ..runtime.planner import Planner
from ..runtime.selection import Selection
from .estimate import Assumption, DeviceEstimate, Estimate, Lifetime
from .walk import Walk

Feed: TypeAlias = Sequence[int | None] | Array | None  # a shape, the array itself, or None for the declared shape
UNKNOWN_FEED = "An input's unknown dimensions are 1, and one of unknown rank is a scalar."


def estimate_exact(
    module: Module,
    fetches: str | Sequence[str] = (),
    feeds: Mapping[str, Feed] | None = None,
    *,
    targets: str | Sequence[str] = (),
    devices: str | Sequence[str] | None = None,
    file_order: bool = True,
) -> Estimate:
    """The memory that `Executor(module, devices=devices).run(fetches, feeds, targets=targets)` would take.

    With no fetch or target, the model's default outputs count. A placeholder that `feeds` leaves out has its declared
    shape. An array's values may settle branches and sizes that its shape would not. `file_order` walks the graph a
    second time, for the peak of the file's own order.
    """
    names = as_names(fetches) if fetches or targets else endpoints.default_outputs(module)
    wanted = [endpoints.find_output(module, name) for name in names]
    values = [item for item in wanted if isinstance(item, Value)]
    nodes = [item for item in wanted if isinstance(item, Node)]
    nodes += [endpoints.find_target(module, name) for name in as_names(targets)]
    given = {endpoints.find_input(module, name): (name, feed) for name, feed in (feeds or {}).items()}
    needed = Selection.of(module.graph, given, values, nodes).nodes
    given |= {node.outputs[0]: (_input_name(module, node), None) for node in needed if node.op in PLACEHOLDERS}
    known = {value: _feed_type(name, value, feed) for value, (name, feed) in given.items()}
    types = {value: _static(found) for value, found in known.items()}
    unsettled = {given[value][0]: _shape(found) for value, found in known.items() if found.static_shape is None}

    selection, available = Selection.of(module.graph, types, values, nodes), Devices(as_names(devices or ()))

    def walked(lean: bool) -> Walk:
        planner = Planner(module, available, lean=lean)
        walk = Walk(planner, types)
        for name in unsettled:
            walk.assume(UNKNOWN_FEED, name)
        walk.through(planner.plan(selection, list(types.values())))
        return walk

    walk, as_filed = walked(True), walked(False) if file_order else None
    return Estimate(
        _device_estimates(walk, as_filed),
        walk.steps,
        {op: count for op, count in walk.flops.most_common() if count},
        [Assumption(text, list(blamed)) for text, blamed in walk.assumptions.items()],
        {given[value][0]: found.static_shape or () for value, found in types.items()},
        unsettled,
    )


def _input_name(module: Module, placeholder: Node) -> str:
    """Its key in a signature, if that names no other tensor; else its own name."""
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


def _shape(found: TensorType) -> tuple[int | None, ...] | None:
    return None if found.shape is None else tuple(map(dims.known, found.shape))


def _static(found: TensorType) -> TensorType:
    if found.static_shape is not None:
        return found
    return TensorType(found.dtype, tuple([1 if dim is None else dim for dim in _shape(found) or ()]))


def _device_estimates(walk: Walk, as_filed: Walk | None) -> dict[str, DeviceEstimate]:
    estimates: dict[str, DeviceEstimate] = {}
    for device, timeline in walk.timelines.items():
        by_step = _bytes_by_step(timeline, len(walk.steps))
        peak_step = by_step.index(max(by_step))
        live = [lifetime for lifetime in timeline if lifetime.birth <= peak_step <= lifetime.death]
        estimates[device.name] = DeviceEstimate(
            by_step[peak_step],
            sum(size for home, size in walk.persistent.values() if home is device),
            peak_step,
            sorted(live, key=lambda lifetime: -lifetime.bytes),
            timeline,
            by_step,
            max(_bytes_by_step(as_filed.timelines[device], len(as_filed.steps))) if as_filed else None,
        )
    return estimates


def _bytes_by_step(timeline: list[Lifetime], steps: int) -> list[int]:
    changes = [0] * (steps + 1)
    for lifetime in timeline:
        changes[lifetime.birth] += lifetime.bytes
        changes[lifetime.death + 1] -= lifetime.bytes
    return list(itertools.accumulate(changes[:steps]))
