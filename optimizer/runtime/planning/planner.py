"""Turns a selection into a plan: places the nodes, gives each value a slot and finds its last use."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

from ....graph import Effects, Module, Node, TensorType, Value
from ....graph.ir.frames import Frame
from ....graph.ir.node import BRANCHINGS, EXITS, MERGES, NEXT_ITERATIONS, WHILES
from ....graph.tensors import dtypes
from ..devices.placement import Device, Devices
from ..errors import RunError
from .plan import DISCARD, Kind, Loop, Plan, Step
from .prune import Selection, checked_callees
from .schedule import Order, Schedule


class Planner:
    """Plans a module's main graph, and each function when it is first called. Only shapes count, never values."""

    def __init__(self, module: Module, devices: Devices, *, order: Order = Order.LEAN) -> None:
        self.module, self.devices, self._order = module, devices, order
        self._functions: dict[Hashable, Plan] = {}
        self._called: dict[tuple[Step, str], Plan] = {}

    def plan(self, selection: Selection, fed: Sequence[TensorType], device: Device | None = None) -> Plan:
        """Plan a selection. `fed` has a type for each fed value; for a function, `device` is the call's."""
        types = dict(zip(selection.fed, map(TensorType.outline, fed), strict=True))
        schedule = Schedule(selection, types, order=self._order, charge=(device or self.devices.default).charge)
        return _Draft(schedule, self.devices, device).finished()

    def forget(self) -> None:
        self._functions, self._called = {}, {}

    def callee(self, step: Step, name: str) -> Plan:
        plan = self._called.get((step, name))
        if plan is None:
            plan = self._called[step, name] = self.function(step, name, step.argument_types)
        return plan

    def function(self, step: Step, name: str, types: Sequence[TensorType]) -> Plan:
        """The plan of a function that a step runs on arguments of these types."""
        needed = step.part and (step.part.arguments, step.part.bodies[name])
        key = name, needed, step.device, repr([(found, found.content) for found in types])
        plan = self._functions.get(key)
        if plan is None:
            selection = Selection.of_function(self.module.functions[name], step.part)
            if len(selection.fed) != len(types):
                raise RunError(
                    f"{step.node!r} passes {len(types)} argument(s) to the function {name!r}, "
                    f"which takes {len(selection.fed)}."
                )
            plan = self._functions[key] = self.plan(selection, types, step.device)
        return plan


def branch_names(node: Node) -> list[str]:
    """The names of a Case's branches, or of an If's `then` and `else` branches."""
    attrs = node.attrs
    return [branch.name for branch in attrs.get("branches") or (attrs["then_branch"], attrs["else_branch"])]


def called_name(node: Node) -> str:
    return node.op if node.op in node.graph.module.functions else node.attrs["f"].name


class _Draft:
    def __init__(self, schedule: Schedule, devices: Devices, caller: Device | None) -> None:
        self._schedule, self._selection = schedule, schedule.selection
        self._devices, self._caller = devices, caller
        self._has_control_flow = any(node.info.effects is Effects.CONTROL for node in self._selection.nodes)
        self._numbers = itertools.count(DISCARD + 1)
        self._slots: dict[Value | Node, int] = {}  # a node's own slot says whether it is live
        self._copies: dict[tuple[Value, Device], int] = {}
        self._placed: dict[Node, Device] = {}
        self._loops: dict[Frame, Loop] = {}
        for node in self._selection.nodes:
            self._reserve(self._selection.inputs(node))
            if self._has_control_flow:
                self._reserve(self._selection.controls(node))
        self._reserve(self._selection.fetches)

    def finished(self) -> Plan:
        for frame in sorted(self._schedule.blocks, key=len, reverse=True):
            if frame:
                self._loops[frame] = self._loop(frame)
        steps = self._block((), [])
        caller, selection = self._caller, self._selection
        fetches = [self._read(value, caller, steps) if caller else self._slots[value] for value in selection.fetches]
        _mark_last_uses(steps, set(fetches))
        feeds = tuple([self._slots.get(value, DISCARD) for value in selection.fed])
        return Plan(selection, steps, next(self._numbers), feeds, tuple(fetches), self._has_control_flow)

    def _reserve(self, keys: Sequence[Value | Node]) -> None:
        for key in keys:
            if key not in self._slots:
                self._slots[key] = next(self._numbers)

    def _slots_of(self, nodes: Sequence[Node]) -> tuple[int, ...]:
        return tuple([self._slots[key] for node in nodes for key in (*node.outputs, node) if key in self._slots])

    def _loop(self, frame: Frame) -> Loop:
        carried: list[tuple[int, int]] = []
        steps, enters = self._block(frame, carried), self._schedule.enters[frame]
        _mark_last_uses(steps, set(self._slots_of([node for node in enters if node.attrs["is_constant"]])))
        exits = self._schedule.exits.get(frame, [])
        return Loop(frame[-1], steps, self._slots_of(enters), self._slots_of(exits), tuple(carried))

    def _block(self, frame: Frame, carried: list[tuple[int, int]]) -> list[Step | Loop]:
        tasks, sharing = self._schedule.blocks[frame], self._schedule.sharing
        last_readers = {sharing.origin(v): task for task in tasks if isinstance(task, Node) for v in task.inputs}
        steps: list[Step | Loop] = []
        for task in tasks:
            if not isinstance(task, Node):
                steps.append(self._loops[task])
                continue
            step = self._step(task, steps)
            if free := sharing.overwritable(task):
                step.overwritable = tuple([at for at in free if last_readers[sharing.origin(task.inputs[at])] is task])
            if task.op in NEXT_ITERATIONS:
                # Its readers may not have had this iteration's value yet, so the next one waits elsewhere.
                value, signal = next(self._numbers), next(self._numbers)
                carried += [(value, step.outputs[0]), (signal, step.signal)]
                step.outputs, step.signal = (value,), signal
            steps.append(step)
        return steps

    def _step(self, node: Node, steps: list[Step | Loop]) -> Step:
        slots, fed, device = self._slots, self._selection.fed, self._device(node)
        inputs = tuple([self._read(value, device, steps) for value in self._selection.inputs(node)])
        outputs = tuple([DISCARD if value in fed else slots.get(value, DISCARD) for value in node.outputs])
        step = Step(node, _kind(node), device, inputs, outputs)
        if self._has_control_flow:
            step.control_slots = tuple([slots[source] for source in self._selection.controls(node)])
            step.signal = slots.get(node, DISCARD)
        if step.kind is Kind.CALL:
            checked_callees(node)
            passed = node.outputs if node.op in WHILES else node.inputs[1:] if node.op in BRANCHINGS else node.inputs
            if part := self._selection.parts.get(node):
                step.part, passed = part, [passed[index] for index in part.arguments]
            step.argument_types = tuple([self._schedule.types.of(value).outline() for value in passed])
        return step

    def _device(self, node: Node) -> Device:
        device = self._placed.get(node)
        if device is None:
            default = self._caller or self._devices.default
            device = default if node.op == "_Arg" else self._devices.place(node, default)
            self._placed[node] = device
        return device

    def _read(self, value: Value, device: Device, steps: list[Step | Loop]) -> int:
        """The slot that has a value on a device, adding a transfer to `steps` if it takes one."""
        slot = self._slots[value]
        if len(self._devices.all) == 1 or device.shares_memory_with(self._device(value.node)):
            return slot
        if value.is_reference or dtypes.is_handle(value.dtype):
            return slot
        if (value, device) not in self._copies:
            copy = self._copies[value, device] = next(self._numbers)
            steps.append(Step(value.node, Kind.TRANSFER, device, (slot,), (copy,), port=value.index))
        return self._copies[value, device]


def _kind(node: Node) -> Kind:
    if node.info.effects is Effects.CALLS:
        return Kind.CALL
    if node.op in MERGES:
        return Kind.MERGE
    return Kind.EXIT if node.op in EXITS else Kind.TRIGGER if node.op == "ControlTrigger" else Kind.KERNEL


def _mark_last_uses(steps: Sequence[Step | Loop], kept: set[int]) -> None:
    for step in reversed(steps):
        read = (*step.inputs, *step.control_slots) if isinstance(step, Step) else step.inputs
        step.frees = tuple([slot for slot in dict.fromkeys(read) if slot not in kept])
        kept.update(read)
