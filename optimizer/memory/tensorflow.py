"""Walks a plan as TensorFlow runs it on one CPU thread: in its order, with its buffer reuse and its scratch space."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from ...graph import Module, Node, TensorType, Value
from ...graph.errors import ShapeError
from ..runtime.devices.placement import Device, Devices
from ..runtime.planning.plan import Plan, Step
from ..runtime.planning.planner import Planner
from ..runtime.planning.schedule import Order
from .estimate import Lifetime
from .size_interpreter import Observed, Walk
from .sized import Sized


class TensorFlowWalk(Walk):
    def __init__(
        self,
        module: Module,
        devices: Devices,
        fed: Mapping[Value, TensorType],
        observed: Observed | None = None,
        *,
        any_machine: bool = False,
    ) -> None:
        """Some kernels take more scratch space on more cores. `any_machine` takes the most, and not this machine's."""
        super().__init__(Planner(module, devices, order=Order.TENSORFLOW), fed, observed)
        self._cores = math.inf if any_machine else os.cpu_count() or 1
        self.forwardable: dict[Lifetime, list[Lifetime]] = {}  # the buffers that could serve for each new one

    def through(self, plan: Plan) -> None:
        """A kernel takes over an input's buffer if nothing else holds it, which shows in its dying at that step."""
        super().through(plan)
        for new, options in self.forwardable.items():
            if old := next((old for old in options if old.death == new.birth and old not in self.outlasting), None):
                old.death -= 1

    def _kernel(self, step: Step, inputs: list[Sized], scope: str) -> list[Sized]:
        node, outputs = step.node, super()._kernel(step, inputs, scope)
        operands, results = [item.type for item in inputs], [item.type for item in outputs]
        if node.info.view and self._fact(node, node.info.view, operands, results):
            data = inputs[1 if node.op == "Split" else 0]
            self._withdraw(step.device, outputs)
            return [Sized(found, data.buffer) for found in results]
        if (
            node.info.scratch
            and step.device.kind == "CPU"
            and (size := self._fact(node, node.info.scratch, operands, results))
        ):
            now, found = self._clock.step, TensorType(np.dtype(np.uint8), (size,))
            self.timelines[step.device].append(
                Lifetime(f"{scope}{node.name} (scratch)", node.op, found, size, now, now)
            )
        return outputs

    def _withdraw(self, device: Device, outputs: list[Sized]) -> None:
        """Take back the buffers that were just made."""
        made, timeline = {item.buffer.lifetime for item in outputs if item.buffer}, self.timelines[device]
        while timeline and timeline[-1] in made and timeline[-1].birth == self._clock.step:
            self.forwardable.pop(timeline.pop(), None)

    def _allocated(self, step: Step, value: Value, found: TensorType, inputs: list[Sized], scope: str) -> Sized:
        made, info = self._new(step.device, value, scope, found), step.node.info
        forwards = {0: range(len(inputs))} if info.forwards is None and info.in_place else info.forwards or {}
        if made.buffer and value.index in forwards:
            held = Counter(item.buffer.lifetime for item in inputs if item.buffer)
            offered = (inputs[position] for position in forwards[value.index])
            alike = (item for item in offered if (item.type.dtype, item.type.size) == (found.dtype, found.size))
            whole = (item.buffer.lifetime for item in alike if item.buffer)
            size = made.buffer.lifetime.bytes
            self.forwardable[made.buffer.lifetime] = [
                old for old in whole if held[old] == 1 and old.bytes == size and not old.fed
            ]
        return made

    def _fact(self, node: Node, fact: Callable[..., int], inputs: list[TensorType], results: list[TensorType]) -> int:
        try:
            return node.info.bind(fact, node.attrs, results=results, cores=self._cores)(*inputs)
        except (ShapeError, LookupError, ValueError):  # of shapes that were guessed, and do not fit
            return 0
