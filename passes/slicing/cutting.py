"""Cutting a part out of a value that stays whole, with ops that every runtime has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from ... import Builder, Node, Value
from ...analysis import slice_axis, zero_sign_shows
from ...tensors import Dim, DType, Symbol, dims, dtypes
from .picks import LAST, Demand, Pick, narrowed, with_one_unknown

Cutter: TypeAlias = Callable[[Builder], Value]
MAX_RANK = 5  # TFLite slices no more
SLICED_EVERYWHERE = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64, dtypes.BOOL, np.dtype(np.uint8))


def cutter(x: Value, demand: Demand, sliced: DType | None, by_serial: Mapping[int, Node]) -> Cutter | None:
    """What builds the part, or None if it cannot be spelled. `sliced` is a type that the model slices already."""
    shape, dtype = x.type.shape, x.dtype
    if shape is None or len(shape) > MAX_RANK or x.is_reference:
        return None
    if dtype is None or not (dtype in SLICED_EVERYWHERE or (dtypes.is_float(dtype) and dtype == sliced)):
        return None
    if any(isinstance(pick.places, tuple) for pick in demand) and not x.node.graph.restraints.has_op("GatherV2"):
        return None
    if demand[0].is_merged:
        return _from_blocks(x, demand[0], by_serial)
    steps = {pick.axis: pick.stride(shape[pick.axis]) for pick in demand}
    is_image = len(shape) == 4 and dtype == dtypes.FLOAT32 and set(steps) == {1, 2}
    if is_image and all(steps.values()) and not zero_sign_shows(x):
        # OpenCV has no slice with steps, and a MaxPool would lose NaN and -inf.
        window = {"ksize": [1, 1, 1, 1], "strides": [1, steps[1], steps[2], 1], "padding": "VALID"}
        return lambda new: new.op("AvgPool", x, **window)

    def build(new: Builder) -> Value:
        part = x
        for pick in demand:
            part = _along(new, part, pick)
        return part

    return build


def _along(new: Builder, x: Value, pick: Pick) -> Value:
    axis, places = pick.axis, pick.places
    if isinstance(places, tuple):
        return new.op("GatherV2", x, new.constant(list(places)), new.constant(axis))
    if places != LAST and not pick.is_open and (places.step == 1 or len(places) == 1):
        return slice_axis(new, x, axis, places[0], places[-1] + 1)
    stop = 0 if pick.is_open else places[-1] + 1
    bounds = [new.constant([filler] * axis + [n]) for filler, n in ((0, places[0]), (0, stop), (1, places.step))]
    before, own = (1 << axis) - 1, 1 << axis
    if places == LAST:  # unlike a range, an index fails on an empty axis
        last = new.op("StridedSlice", x, *bounds, begin_mask=before, end_mask=before, shrink_axis_mask=own)
        return new.op("ExpandDims", last, new.constant(axis))
    return new.op("StridedSlice", x, *bounds, begin_mask=before, end_mask=before | own * pick.is_open)


def _from_blocks(x: Value, pick: Pick, by_serial: Mapping[int, Node]) -> Cutter | None:
    """Give the merged axis its own place, cut it, and merge it again."""
    shape = x.type.shape or ()
    run = dims.known(dims.product([pick.inner, *shape[pick.axis + 1 :]]))
    sizes, period, origin = with_one_unknown(narrowed(shape, (pick,))), pick.period, _origin(pick.period, by_serial)
    if run is None or sizes is None or not (origin or isinstance(period, int)):
        return None

    def build(new: Builder) -> Value:
        if origin is None:
            blocks = new.constant([-1, period, run])
        else:
            bounds = (new.constant([number]) for number in (origin[1], origin[1] + 1, 1))
            length = new.op("StridedSlice", new.op("Shape", origin[0]), *bounds, shrink_axis_mask=1)
            blocks = new.op("Pack", new.constant(-1), length, new.constant(run))
        part = _along(new, new.op("Reshape", x, blocks), Pick(1, pick.places))
        return new.op("Reshape", part, new.constant(sizes))

    return build


def _origin(size: Dim, by_serial: Mapping[int, Node]) -> tuple[Value, int] | None:
    """The tensor and axis where an unknown size first appears, which is upstream of whatever has that size."""
    if not isinstance(size, Symbol):
        return None
    serial, port, axis = size.unknowns[0]
    node = by_serial.get(serial)
    if node is None or not node.alive:
        return None
    value = node.outputs[port]
    return (value, axis) if (value.type.shape or ())[axis : axis + 1] == (size,) else None
