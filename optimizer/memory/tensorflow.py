"""Walks a plan as TensorFlow runs it on one CPU thread: in its order, with its buffer reuse and its scratch space."""

from __future__ import annotations

from collections.abc import Mapping

from ...graph import Module, TensorType, Value
from ..runtime.devices.placement import Devices
from ..runtime.planning.plan import Plan, Step
from ..runtime.planning.planner import Planner
from ..runtime.planning.schedule import Order
from .estimate import Lifetime
from .size_interpreter import Walk
from .sized import Sized


class TensorFlowWalk(Walk):
    def __init__(self, module: Module, devices: Devices, fed: Mapping[Value, TensorType]) -> None:
        super().__init__(Planner(module, devices, order=Order.TENSORFLOW), fed)
        self.forwardable: dict[Lifetime, list[Lifetime]] = {}  # the buffers that could serve for each new one

    def through(self, plan: Plan) -> None:
        """A kernel takes over an input's buffer if nothing else holds it, which shows in its dying at that step."""
        super().through(plan)
        for new, options in self.forwardable.items():
            if old := next((old for old in options if old.death == new.birth and old not in self.outlasting), None):
                old.death -= 1

    def _allocated(self, step: Step, value: Value, found: TensorType, inputs: list[Sized], scope: str) -> Sized:
        made = self._new(step.device, value, scope, found)
        if made.buffer and value.index == 0 and step.node.info.in_place:
            held = [item.buffer.lifetime for item in inputs if item.buffer]
            alike = (item for item in inputs if (item.type.dtype, item.type.size) == (found.dtype, found.size))
            options = (item.buffer.lifetime for item in alike if item.buffer)
            self.forwardable[made.buffer.lifetime] = [old for old in options if held.count(old) == 1 and not old.fed]
        return made
