"""Lets a plan that runs again and again skip the steps that depend on constants alone.

Only for runs that nothing watches or measures: any other run takes every step, as the memory estimator does.
"""

from __future__ import annotations

from typing import Any

from attrs import evolve

from ...graph import Effects
from ...graph.tensors.dtypes import Array
from .interpreter import Interpreter
from .planning.plan import Kind, Loop, Plan, Step
from .planning.planner import Planner
from .resource_manager import Store

MAX_VALUE_BYTES = 1 << 14  # a larger value is computed each time, so that it dies when the plan says
MAX_TOTAL_BYTES = 1 << 23


class RepeatedPlan:
    """Its second run records the constant values, so a plan that runs once pays nothing."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._has_run = False
        self._shortened: tuple[Plan, list[Array]] | None = None

    def run(self, planner: Planner, store: Store, feeds: list[Array]) -> list[Array]:
        if self._shortened:
            plan, constants = self._shortened
            return Interpreter(planner, store).run(plan, feeds + constants)
        if not self._has_run or self.plan.has_control_flow:  # there even a constant can be dead
            self._has_run = True
            return Interpreter(planner, store).run(self.plan, feeds)
        recorder = _Recorder()
        results = Interpreter(planner, store, [recorder]).run(self.plan, feeds)
        self._shortened = recorder.shortened(self.plan)
        return results


class _Recorder:
    def __init__(self) -> None:
        self._values: dict[int, Array] = {}  # by slot; read-only, so that no step writes over them
        self._steps: set[Step | Loop] = set()
        self._room = MAX_TOTAL_BYTES

    def started(self, step: Step) -> None:
        pass

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        if scope or step.kind is not Kind.KERNEL or step.stateful or step.node.info.effects is not Effects.NONE:
            return
        if not all(slot in self._values for slot in step.inputs):  # so no output is a reference
            return
        kept = [value for output in outputs if (value := self._kept(step, output)) is not None]
        if len(kept) == len(outputs):
            self._values.update(zip(step.outputs, kept, strict=True))
            self._steps.add(step)

    def shortened(self, plan: Plan) -> tuple[Plan, list[Array]]:
        """The plan without the recorded steps, and the values that it takes after its feeds."""
        steps = [step for step in plan.steps if step not in self._steps]
        read = {slot for step in steps for slot in step.inputs}.union(plan.fetches)
        slots = [slot for slot in self._values if slot in read]
        return evolve(plan, steps=steps, feeds=(*plan.feeds, *slots)), [self._values[slot] for slot in slots]

    def _kept(self, step: Step, array: Array) -> Array | None:
        if array.dtype.hasobject or not array.flags.c_contiguous:
            return None
        if step.node.op == "Const" or any(array is self._values[slot] for slot in step.inputs):
            return array
        if array.nbytes > min(MAX_VALUE_BYTES, self._room):
            return None
        self._room -= array.nbytes
        array = array.copy()
        array.flags.writeable = False
        return array
