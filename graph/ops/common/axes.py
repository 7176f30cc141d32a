"""The terms in which `Op.axes` says how a part of an output's axis follows from parts of the inputs."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

from ...ir.builder import Builder
from ...ir.node import Node, Value
from ...tensors import dims, dtypes
from ...tensors.dims import Dim

Length: TypeAlias = int | Value  # a Value is an int32 scalar


class Reach(enum.Enum):
    """How places along an output's axis relate to places along its inputs' axes."""

    SAME = enum.auto()  # place i comes from place i, so any slice, stride or gather may be taken of the inputs instead
    SCALED = enum.auto()  # each block of `divisor` places comes from a block of `stride` places
    SHIFTED = enum.auto()  # place i is place `i * stride - before`, of an input of another length
    # Places come from windows. Cutting whole strides off the input's ends cuts `divisor` places each off the output's,
    # and spoils only places whose windows cross a cut.
    WINDOW = enum.auto()


@frozen
class Along:
    """Place i of the output reads the input, along `axis`, at most from the first to the last of the places

    `(i * stride - before + tap * dilation) // divisor for tap in range(taps)`. Those outside the input are padding.
    Only under Reach.SCALED can a number be symbolic.
    """

    axis: int
    stride: Dim = field(default=1, kw_only=True)
    divisor: Dim = field(default=1, kw_only=True)
    taps: Dim = field(default=1, kw_only=True)
    dilation: int = field(default=1, kw_only=True)
    before: int = field(default=0, kw_only=True)
    may_broadcast: bool = field(default=False, kw_only=True)  # only a run will tell whether this axis has size 1
    # Under Reach.WINDOW, an input of n places gives `(n * divisor + gain) // stride`. None if an operand decides.
    gain: int | None = field(default=None, kw_only=True, eq=False)

    def spare_strides(
        self, start: Any, stop: Any, size: Any, total: Any, least: Any = min, most: Any = max
    ) -> tuple[Any, Any]:
        """Under Reach.WINDOW, the strides at the front and the back of the input that those places do not need.

        `size` and `total` are the lengths of the input and the output. With its own `least` and `most`, this works on
        any kind of integer. Only whole strides are cut off, so that the windows and the padding stay where they were.
        """
        stride, divisor, taps = dims.static((self.stride, self.divisor, self.taps)) or (1, 1, 1)
        low = (start * stride - self.before) // divisor
        high = (stop * stride + ((taps - 1) * self.dilation - self.before - stride + divisor)) // divisor
        front = least(most(least(low, size - 1), 0) // stride, start // divisor)
        return front, least(most(size - most(high, front * stride + 1), 0) // stride, (total - stop) // divisor)


@frozen
class Part:
    """A request to build a node again, on parts of its inputs, so that it gives `length` places along the axis."""

    new: Builder
    node: Node
    port: int
    inputs: tuple[Value, ...]
    length: Length

    def like(self, operands: dict[int, Value] | None = None, **attrs: Any) -> Value:
        """A copy of the node on the parts, but for these operands, by position, and these attributes."""
        inputs = [(operands or {}).get(position, value) for position, value in enumerate(self.inputs)]
        return self.new.like(self.node, *inputs, **attrs).node.outputs[self.port]

    def sized(self, position: int, index: int) -> Value:
        """A copy of the node in which that element of that operand is the length."""
        return self.like({position: with_element(self.new, self.inputs[position], index, self.length)})


@frozen
class Axes:
    """What an op says of one axis of one output.

    `inputs` has, for each input in turn, an Along, or just its axis, or None if the input is needed whole. Those left
    off the end are needed whole. `rebuild` is for a node whose operands or attributes spell the size.
    """

    inputs: Sequence[Along | int | None]
    reach: Reach = Reach.SAME
    rebuild: Callable[[Part], Value] = Part.like


def with_element(new: Builder, vector: Value, index: int, element: Length) -> Value:
    """An integer vector with one element replaced. It does not read `vector` if the other elements are known."""
    dtype, elements = vector.dtype or dtypes.INT32, vector.type.elements
    head, tail = (None, None) if elements is None else map(dims.static, (elements[:index], elements[index + 1 :]))
    if isinstance(element, int):
        if head is not None and tail is not None:
            return new.constant(np.array([*head, element, *tail], dtype))
        middle = new.constant(np.array([element], dtype))
    else:
        middle = new.op("Pack", element if dtype == dtypes.INT32 else new.op("Cast", element, DstT=dtype))

    def side(known: tuple[int, ...] | None, begin: int, size: int) -> list[Value]:
        if known is None:
            return [new.op("Slice", vector, new.constant([begin]), new.constant([size]))]
        return [new.constant(np.array(known, dtype))] if known else []

    pieces = [*side(head, 0, index), middle, *side(tail, index + 1, -1)]
    return new.op("ConcatV2", *pieces, new.constant(0)) if len(pieces) > 1 else middle
