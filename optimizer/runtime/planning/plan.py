"""A plan: the steps of one graph in the order in which they run, with values held in numbered slots.

An Enter/Exit loop is a block of steps of its own, run once for each iteration. A plan holds no tensor until it is run,
so the memory estimator can walk the very plan that the executor follows.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from attrs import define, field, frozen

from ....graph import Node, TensorType
from ..devices.placement import Device
from .lowered import Part
from .prune import Selection

DISCARD = 0  # the slot for what nothing reads
Shapes: TypeAlias = list[tuple[int, ...]]


class Kind(enum.Enum):
    KERNEL = enum.auto()
    TRANSFER = enum.auto()  # copies an output of its node to another device
    MERGE = enum.auto()
    TRIGGER = enum.auto()
    EXIT = enum.auto()
    CALL = enum.auto()


@define(eq=False)
class Step:
    node: Node
    kind: Kind
    device: Device
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    control_slots: tuple[int, ...] = ()  # where things can be dead: the slots that say whether its control inputs are
    signal: int = DISCARD  # the slot where it says so of itself
    frees: tuple[int, ...] = ()  # the slots that it is the last to read
    overwritable: tuple[int, ...] = ()  # the inputs whose buffers die here, and that nothing else can see
    port: int = 0  # the output that a transfer copies
    argument_types: tuple[TensorType, ...] = ()  # what a call passes to its functions
    part: Part | None = None  # of a lowered node: `inputs` then has only those that this needs
    kernel: Callable[..., Any] | None = None  # bound when it first runs
    stateful: bool = False  # whether that kernel takes `state`
    _last_fit: tuple[Shapes, int | None] | None = field(default=None, init=False)

    def reused_input(self, shapes: Shapes) -> int | None:
        """The input that the result is written over, when the inputs have these shapes."""
        fit = self._last_fit
        if fit is None or fit[0] != shapes:
            node = self.node
            types = [TensorType(value.dtype, shape) for value, shape in zip(node.inputs, shapes, strict=True)]
            result = node.info.output_types(types, node.attrs)[0].shape
            fit = self._last_fit = shapes, next((at for at in self.overwritable if shapes[at] == result), None)
        return fit[1]


@define(eq=False)
class Loop:
    name: str
    steps: Sequence[Step | Loop]
    inputs: tuple[int, ...]  # the slots of its Enters
    outputs: tuple[int, ...]  # those of its Exits
    carried: tuple[tuple[int, int], ...]  # where each NextIteration leaves something, and where it is then read
    frees: tuple[int, ...] = ()


@frozen(eq=False)
class Plan:
    selection: Selection
    steps: Sequence[Step | Loop]
    slot_count: int
    feeds: tuple[int, ...]  # a slot for each of the selection's fed values
    fetches: tuple[int, ...]
    has_control_flow: bool
