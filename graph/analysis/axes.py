"""Computing a part of a value, along one axis, from parts of its producer's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from ..errors import GraphError
from ..ir.builder import Builder
from ..ir.node import Value
from ..ir.shape_inference.op_bugs import report_failure
from ..ops.common import axis_rules
from ..ops.common.axes import Along, Axes, Length, Part, Reach
from ..tensors import dims


@frozen
class Cut:
    """What it takes to compute a range of positions along an axis."""

    inputs: tuple[range | None, ...]  # the places to take of each input, along its own axis; None for all of it
    output: range  # the places that the node then gives. Those beyond the ones asked for may be wrong


@frozen
class AxisMap:
    """How one axis of a value follows from its producer's inputs. Parts are never empty."""

    value: Value
    axis: int
    inputs: tuple[Along | None, ...]  # one for each input; None if it is needed whole
    reach: Reach
    _rebuild: Callable[[Part], Value]

    @property
    def keeps_operands(self) -> bool:
        """Whether `rebuild` is a plain copy of the node, so that parts of several axes may be taken at once."""
        return self._rebuild is Part.like

    def cut(self, start: int, stop: int) -> Cut | None:
        """What the positions from `start` to `stop` need. None if that depends on a size that is not known."""
        wanted = range(start, stop)
        found = [along and self._needed(position, along, wanted) for position, along in enumerate(self.inputs)]
        if any(along and not pair for along, pair in zip(self.inputs, found, strict=True)):
            return None
        return Cut(tuple(pair and pair[0] for pair in found), next((pair[1] for pair in found if pair), wanted))

    def take(self, new: Builder, position: int, start: Length, stop: Length) -> Value:
        """The slice of an input, or all of it if it is needed whole. This allows for `Along.may_broadcast`."""
        x, along = self.value.node.inputs[position], self.inputs[position]
        if along is None:
            return x
        if not along.may_broadcast:
            return slice_axis(new, x, along.axis, start, stop)
        axis, one = new.constant(along.axis), new.constant(1)
        last = new.op("Sub", new.op("GatherV2", new.op("Shape", x), axis, new.constant(0)), one)
        places = new.op("Range", _scalar(new, start), _scalar(new, stop), one)
        return new.op("GatherV2", x, new.op("Minimum", places, last), axis)

    def rebuild(self, new: Builder, inputs: Sequence[Value], length: Length) -> Value:
        """Build the value from one part, or whole value, for each input. `length` is its size along the axis."""
        return self._rebuild(Part(new, self.value.node, self.value.index, tuple(inputs), length))

    def part(self, new: Builder, start: int, stop: int) -> Value | None:
        """Build exactly that range of the value: cut, take, rebuild and crop. None where `cut` gives None."""
        cut = self.cut(start, stop)
        if cut is None:
            return None
        inputs = [
            x if places is None else self.take(new, position, places.start, places.stop)
            for position, (x, places) in enumerate(zip(self.value.node.inputs, cut.inputs, strict=True))
        ]
        built, first = self.rebuild(new, inputs, len(cut.output)), cut.output.start
        return (
            built if len(cut.output) == stop - start else slice_axis(new, built, self.axis, start - first, stop - first)
        )

    def _needed(self, position: int, along: Along, wanted: range) -> tuple[range, range] | None:
        """The range that is needed of one input, and the range of the output that it gives."""
        if self.reach is Reach.SAME:
            return wanted, wanted
        numbers = dims.static((along.stride, along.divisor, along.taps))
        if numbers is None:
            return None
        stride, divisor, taps = numbers
        if self.reach is Reach.SCALED:
            first, last = wanted.start // divisor, -(-wanted.stop // divisor)
            return range(first * stride, last * stride), range(first * divisor, last * divisor)
        size = _size(self.value.node.inputs[position], along.axis)
        if self.reach is Reach.SHIFTED:
            low = (wanted.start * stride - along.before) // divisor
            high = ((wanted.stop - 1) * stride - along.before + (taps - 1) * along.dilation) // divisor + 1
            low, high = (max(place if size is None else min(place, size), 0) for place in (low, high))
            return range(low, high), wanted
        total = _size(self.value, self.axis)
        if not size or total is None:
            return None
        front, back = along.spare_strides(wanted.start, wanted.stop, size, total)
        return range(front * stride, size - back * stride), range(front * divisor, total - back * divisor)


def axis_map(value: Value, axis: int) -> AxisMap | None:
    """What the value's op says of that axis. None if it mixes the axis, has effects, or too little is known."""
    node, info, result = value.node, value.node.info, value.type
    rule = info.axes or (axis_rules.elementwise if info.elementwise else None)
    if rule is None or value.fed or not info.pure or result.rank is None or not -result.rank <= axis < result.rank:
        return None
    axis %= result.rank
    try:
        bound = info.bind(rule, node.attrs, result=result, port=value.index, out_axis=axis)
        stated: Axes | None = bound(*(x.type for x in node.inputs))
        if stated is None:
            return None
        inputs = [Along(item) if isinstance(item, int) else item for item in stated.inputs]
    except Exception as error:
        report_failure(node, "axis rule", error)
        return None
    return AxisMap(value, axis, (*inputs, *[None] * (len(node.inputs) - len(inputs))), stated.reach, stated.rebuild)


def slice_axis(new: Builder, x: Value, axis: int, start: Length, stop: Length) -> Value:
    """Slice `x` from `start` to `stop` along an axis, counted from the front. Its rank must be known."""
    shape = x.shape
    if shape is None:
        raise GraphError(f"Cannot slice {x.name!r}: its rank is not known.")
    if isinstance(start, int) and isinstance(stop, int):
        if (start, stop) == (0, shape[axis]):
            return x
        length: Length = stop - start
    else:
        length = new.op("Sub", _scalar(new, stop), _scalar(new, start))
    begin, size = (_vector(new, len(shape), *spec) for spec in ((0, axis, start), (-1, axis, length)))
    return new.op("Slice", x, begin, size)


def _vector(new: Builder, count: int, filler: int, index: int, element: Length) -> Value:
    if isinstance(element, int):
        return new.constant(np.array([element if i == index else filler for i in range(count)], np.int32))
    others = [new.constant(filler)] * (count - 1) if count > 1 else []
    return new.op("Pack", *others[:index], element, *others[index:])


def _scalar(new: Builder, number: Length) -> Value:
    return new.constant(number) if isinstance(number, int) else number


def _size(x: Value, axis: int) -> int | None:
    return None if x.shape is None else x.shape[axis]
