"""One step upstream: what a node needs of its inputs to give a part of its output, and how it is built again."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from attrs import evolve, frozen

from ... import Builder, Exactness, Node, Value
from ...analysis import (
    Along,
    AxisMap,
    Part,
    Reach,
    axis_map,
    is_volatile,
    overrides_gradient,
    rounding_shows,
    slice_axis,
)
from ...tensors import Array, DerivedTensor, Shape, Tensor, dims, dtypes, is_splat
from . import cost
from .picks import LAST, Demand, Pick, before_reshape, narrowed, with_one_unknown

CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")


@frozen
class Step:
    inputs: list[Demand]  # one for each input; empty if it is needed whole
    build: Callable[[Builder, list[Value]], Value]
    respelled: tuple[int, ...] = ()  # the positions of operands that the new node may no longer read
    drops_operands: bool = False  # whether it is sure not to
    overhead: float = 0


def step_through(value: Value, demand: Demand) -> Step | None:
    """How to compute just the demanded part of a value. None if it must be computed whole."""
    node, shape = value.node, value.type.shape
    if shape is None or 0 in shape or not _may_change(value):
        return None
    if (tensor := value.tensor) is not None:
        return _constant(tensor, demand)
    if node.op == "Reshape":
        return _reshape(node, shape, demand)
    maps = [found for pick in demand if (found := axis_map(value, pick.axis))]
    if len(maps) < len(demand):
        return None
    if all(found.reach is Reach.SAME for found in maps):
        return _same_places(node, shape, demand, maps)
    if node.op in CONVOLUTIONS and all(pick.stride(shape[pick.axis]) for pick in demand):
        return _longer_strides(node, shape, demand)
    return _cropped(node, demand[0], maps[0]) if len(demand) == 1 else None


def _may_change(value: Value) -> bool:
    node = value.node
    if node.preserved or node.fed or not node.info.pure or overrides_gradient(node):
        return False
    if any(other.readers for other in node.outputs if other is not value) or any(map(is_volatile, node.inputs)):
        return False
    if node.graph.frames.of_inputs(node):  # a new Const would be outside the loop
        return False
    exactness = node.info.exactness
    if node.op == "Const" or (isinstance(exactness, Exactness) and exactness >= Exactness.COPIES):
        return True
    # Ops on integers and strings check their input, as a division does, and must go on doing so for all of it.
    if node.op != "Cast" and not all(dtypes.is_float(x.dtype) or x.dtype == dtypes.BOOL for x in node.inputs[:1]):
        return False
    # Kernels round the ends of a row otherwise than its middle, and sum in an order that depends on the shape.
    is_ieee = node.op == "Cast" or (isinstance(exactness, Exactness) and exactness >= Exactness.UP_TO_ZERO_SIGN)
    return is_ieee or not rounding_shows(value)


def _constant(tensor: Tensor, demand: Demand) -> Step | None:
    shape = dims.static(narrowed(tensor.shape, demand))
    if shape is None or tensor.dtype.hasobject or (tensor.compact and not is_splat(tensor.array())):
        return None

    def compute() -> Array:
        array = tensor.array()
        for pick in demand:
            before, after = array.shape[: pick.axis], array.shape[pick.axis + 1 :]
            period, inner = dims.known(pick.period) or array.shape[pick.axis], dims.known(pick.inner) or 1
            blocks = array.reshape(*before, -1, period, inner, *after)
            array = blocks.take(pick.places, pick.axis + 1).reshape(*before, -1, *after)
        return array

    def build(new: Builder, _: list[Value]) -> Value:
        if tensor.compact:
            return new.constant(np.broadcast_to(tensor.array().flat[0], shape))
        return new.constant(DerivedTensor(tensor.dtype, shape, compute))

    return Step([], build)


def _reshape(node: Node, shape: Shape, demand: Demand) -> Step | None:
    old, pick = node.inputs[0].type.shape, demand[0]
    source = None if old is None or len(demand) > 1 or pick.is_open else before_reshape(pick, old, shape)
    if source is None:
        return None
    part = narrowed(shape, demand)
    if (sizes := with_one_unknown(part)) is not None:
        return Step(
            [(source,), ()],
            lambda new, inputs: new.like(node, inputs[0], new.constant(np.array(sizes, inputs[1].dtype))),
            respelled=(1,),
            drops_operands=True,
        )
    length = dims.known(part[pick.axis])
    if length is None or node.inputs[1].type.shape != (len(shape),):
        return None
    return Step(
        [(source,), ()],
        lambda new, inputs: Part(new, node, 0, tuple(inputs), length).sized(1, pick.axis),
        respelled=(1,),
        overhead=3 * cost.NODE,
    )


def _same_places(node: Node, shape: Shape, demand: Demand, maps: list[AxisMap]) -> Step | None:
    inputs: list[Demand] = []
    for position, x in enumerate(node.inputs):
        pairs = [(pick, along) for pick, found in zip(demand, maps, strict=True) if (along := found.inputs[position])]
        picks = [moved for pick, along in pairs if (moved := _on_input(pick, along, x))]
        if len({pick.axis for pick in picks}) < len(pairs):
            return None
        inputs.append(tuple(sorted(picks, key=lambda pick: pick.axis)))
    if node.op.startswith("Gather") and inputs[1] and node.inputs[1].tensor is None:
        return None  # an index out of range must still fail
    if all(found.keeps_operands for found in maps):
        return Step(inputs, lambda new, parts: maps[0].rebuild(new, parts, 0))
    pick, *others = demand
    length = dims.known(pick.length(shape[pick.axis]))
    # With no input to cut, nothing would fail on an axis that turns out too short.
    if others or length is None or not (any(inputs) or isinstance(shape[pick.axis], int)):
        return None
    return Step(inputs, lambda new, parts: maps[0].rebuild(new, parts, length), _operands(node, inputs))


def _on_input(pick: Pick, along: Along, x: Value) -> Pick | None:
    shape = x.type.shape
    if shape is None:
        return None
    size = shape[along.axis]
    # The first and the last place are right whether or not the axis is broadcast.
    if along.may_broadcast and (pick.is_merged or pick.places not in (range(1), LAST)):
        return None
    if isinstance(size, int) and (pick.is_open or pick.places == LAST or pick.places[-1] >= size):
        return None
    moved = evolve(pick, axis=along.axis)
    return None if pick.is_merged and moved.length(size) is None else moved


def _cropped(node: Node, pick: Pick, found: AxisMap) -> Step | None:
    """A run of places comes from a run of each input's, such as those under its windows."""
    places = pick.places
    if pick.is_merged or pick.is_open or places == LAST or len(places) != places[-1] + 1 - places[0]:
        return None
    cut = found.cut(places[0], places[-1] + 1)
    if cut is None or dims.known((found.value.type.shape or ())[pick.axis]) is None:
        return None
    inputs: list[Demand] = []
    for x, along, needed in zip(node.inputs, found.inputs, cut.inputs, strict=True):
        size = dims.known((x.type.shape or ())[along.axis]) if along and x.type.shape else None
        if along and (size is None or along.may_broadcast or not needed):
            return None
        inputs.append((Pick(along.axis, needed),) if along and needed and len(needed) != size else ())
    value, given = found.value, cut.output
    if len(given) == (value.shape or ())[pick.axis]:
        return None

    def build(new: Builder, parts: list[Value]) -> Value:
        start = places[0] - given.start
        built = found.rebuild(new, parts, len(given))
        return built if len(given) == len(places) else slice_axis(new, built, pick.axis, start, start + len(places))

    # Places next to a cut may see padding where there was none. They are computed and cropped.
    margin = cost.saving(value, (pick,), inputs) - cost.saving(value, (Pick(pick.axis, given),), inputs)
    overhead = 0 if len(given) == len(places) else margin + cost.cutting(value, (pick,))
    return Step(inputs, build, () if found.keeps_operands else _operands(node, inputs), overhead=overhead)


def _operands(node: Node, inputs: list[Demand]) -> tuple[int, ...]:
    """The positions of the inputs that may spell a size."""
    return tuple(i for i, x in enumerate(node.inputs) if not inputs[i] and dtypes.is_integer(x.dtype))


def _longer_strides(node: Node, shape: Shape, demand: Demand) -> Step | None:
    """conv(x, strides=s)[::k] = conv(x, strides=s * k), with the padding that it had"""
    attrs, (x, filters) = node.attrs, node.inputs
    strides, window = list[int](attrs["strides"]), dims.static((filters.shape or (None,))[:2])
    if attrs["data_format"] != "NHWC" or attrs["dilations"] != [1, 1, 1, 1] or window is None or x.shape is None:
        return None
    for pick in demand:
        step = pick.stride(shape[pick.axis])
        if step is None or pick.axis not in (1, 2):
            return None
        strides[pick.axis] *= step
    if node.op != "Conv2D" and strides[1] != strides[2]:
        return None
    if attrs["padding"] != "SAME":
        return Step([(), ()], lambda new, inputs: new.like(node, *inputs, strides=strides))
    # SAME would pad otherwise for the longer stride. The Pad goes back into the convolution where a runtime allows.
    pads: list[list[int]] = []
    for size, taps, step in zip(x.shape[1:3], window, attrs["strides"][1:3], strict=True):
        if size is None and step > 1:
            return None
        total = max(taps - ((size or 0) % step or step), 0)
        pads.append([total // 2, total - total // 2])

    def build(new: Builder, inputs: list[Value]) -> Value:
        padded = new.op("Pad", inputs[0], new.constant([[0, 0], *pads, [0, 0]])) if np.any(pads) else inputs[0]
        return new.like(node, padded, inputs[1], strides=strides, padding="VALID")

    return Step([(), ()], build, overhead=cost.copying(x) + cost.NODE)
