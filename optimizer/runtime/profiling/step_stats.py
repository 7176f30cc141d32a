"""Measures one run: the time of each step, and each device's bytes."""

from __future__ import annotations

import tracemalloc
from typing import Any, NamedTuple, Self

from attrs import evolve, frozen

from ....graph import Node, Value
from ....graph.ir.node import VARIABLE_OPS
from ....graph.ops.common.resources import Holder, Variable, unbox
from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import Array
from ..devices.allocators import Allocator, TrackingAllocator, microseconds
from ..devices.placement import Device, Devices
from ..kernels import DEAD
from ..planning.buffer_sharing import PERSISTENT_OPS
from ..planning.plan import Kind, Step
from .cost_model import Costs, NodeCost, OutputCost
from .ledger import Entry, Ledger, Usage, owner, tensor_bytes

PYTHON_NOISE = 8192  # less scratch than this is Python's own objects, not arrays
# These put arrays of their own making into a container, where no output shows them.
FILLING_OPS = frozenset(
    {"TensorArrayScatterV3", "TensorArraySplitV3", "TensorListFromTensor", "TensorListSplit", "TensorListScatter"}
    | {"TensorListScatterV2", "TensorListScatterIntoExistingList", "ZerosLike", "AddN"}
)


class Event(NamedTuple):
    """One execution of a step. Times are in microseconds since the run began."""

    name: str
    op: str
    device: str
    start: int
    duration: int
    live_bytes: dict[str, int]  # on each device, as it ends


@frozen
class Measurement:
    devices: dict[str, Usage]
    microseconds: int
    events: list[Event]  # only of a traced run


class Meter:
    """Measures a run. It must be the first monitor, since it may exchange an output for a tidier copy."""

    def __init__(self, devices: Devices, ledger: Ledger, costs: Costs | None, trace: bool) -> None:
        """Without `costs` it only charges the devices, as a memory limit requires."""
        self._devices, self._ledger, self._costs, self._trace = devices, ledger, costs, trace
        self._usage = ledger.begin_run()
        self._constants: dict[tuple[Node, Device], int] = {}
        self._variables: dict[Variable, Device] = {}
        self._events: list[Event] = []
        self._starts: list[int] = []  # calls nest
        self._began = microseconds()
        self._sees_scratch = costs is not None and not tracemalloc.is_tracing()  # another's trace is not ours to reset
        self._traced_bytes = 0
        self._live_before = 0  # on the device of the step that started last

    def __enter__(self) -> Self:
        if self._sees_scratch:
            tracemalloc.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._sees_scratch:
            tracemalloc.stop()
        if any(device.is_metered for device in self._devices.all):
            self._ledger.release()

    def fed(self, value: Value, array: Array) -> Array:
        """Copy a feed, since the caller's array may be a view of anything. Keep the copy until the run ends."""
        device, copy = self._devices.place(value.node, self._devices.default), array.copy()
        copy.flags.writeable = False
        self._ledger.enter(copy, device, value.node.name, value.index)
        return copy

    def started(self, step: Step) -> None:
        if self._sees_scratch:
            tracemalloc.reset_peak()
            self._traced_bytes = tracemalloc.get_traced_memory()[0]
        self._live_before = self._usage[step.device].live_bytes
        self._starts.append(microseconds())

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        start = self._starts.pop()
        duration, scratch, usage = microseconds() - start, self._scratch(step), self._usage[step.device]
        usage.scratch_bytes = max(usage.scratch_bytes, scratch)
        allocator = TrackingAllocator(self._ledger.allocators[step.device])
        name, op = scope + step.node.name, step.node.op
        read = [self._entry_of_input(step, name, value) for value in inputs]
        entries = [self._charge(step, name, outputs, port, allocator) for port in range(len(outputs))]
        if step.node.op in FILLING_OPS:
            self._charge_contents([*inputs, *outputs], step.device, name, allocator)
        elif step.node.op == "TensorArrayWriteV3":  # a gradient keeps a sum, not what it was given
            self._ledger.enter(unbox(inputs[0]).values[inputs[1].item()], step.device, name, through=allocator)
        if step.kind is Kind.KERNEL:  # what it took out of a container was still there as it made its outputs
            usage.peak_bytes = max(usage.peak_bytes, self._live_before + allocator.sizes().total)
        if step.kind is Kind.TRANSFER:
            name, op = scope + step.node.outputs[step.port].name, "Transfer"
        elif self._costs is not None:
            cost = self._costs.of(step.device.name, scope, step.node)
            _count(cost, duration, scratch, allocator.sizes().total)
            for port, output in enumerate(outputs):
                _describe(cost.outputs[port], output, entries[port], read)
            self._note_persistent(step, cost, outputs)
        if self._trace:
            live = {device.name: own.live_bytes for device, own in self._usage.items()}
            self._events.append(Event(name, op, step.device.name, start - self._began, duration, live))

    def measurement(self) -> Measurement:
        usage = {device: evolve(own) for device, own in self._usage.items()}
        for (_, device), size in self._constants.items():
            usage[device].persistent_bytes += size
        for variable, device in self._variables.items():
            usage[device].persistent_bytes += _variable_bytes(variable, device)
        by_name = {device.name: own for device, own in usage.items()}
        return Measurement(by_name, microseconds() - self._began, self._events)

    def _scratch(self, step: Step) -> int:
        if not self._sees_scratch or step.kind is Kind.CALL or step.node.op == "Const":
            return 0
        now, most = tracemalloc.get_traced_memory()
        scratch = most - max(now, self._traced_bytes)
        return scratch if scratch >= PYTHON_NOISE else 0

    def _entry_of_input(self, step: Step, name: str, value: Any) -> Entry | None:
        array = _array_in(value)
        if array is None:
            return None
        if isinstance(value, Variable):
            return self._ledger.enter(array, step.device, name, persistent=True)
        return self._ledger.find(array)

    def _charge(self, step: Step, name: str, outputs: list[Any], port: int, allocator: Allocator) -> Entry | None:
        array, op = _array_in(outputs[port]), step.node.op
        if array is None:
            return None
        if entry := self._ledger.find(array):
            return entry
        is_variable = isinstance(outputs[port], Variable)
        if step.kind is Kind.KERNEL and (op in PERSISTENT_OPS or (is_variable and op != "TemporaryVariable")):
            return self._ledger.enter(array, step.device, name, persistent=True)
        if not is_variable and not (array.flags.carray and owner(array).nbytes == array.nbytes):
            array = outputs[port] = array.copy()  # a view of the kernel's scratch would keep all of that alive
        return self._ledger.enter(array, step.device, name, port, through=allocator)

    def _charge_contents(self, values: list[Any], device: Device, name: str, allocator: Allocator) -> None:
        for array in map(_array_in, values):
            if array is not None and dtypes.is_handle(array.dtype) and array.size == 1:
                content = unbox(array)
                for held in content.held() if isinstance(content, Holder) else ():
                    self._ledger.enter(held, device, name, through=allocator)

    def _note_persistent(self, step: Step, cost: NodeCost, outputs: list[Any]) -> None:
        if step.node.op == "Const":
            cost.persistent_bytes = step.device.charge(tensor_bytes(outputs[0]))
            self._constants[step.node, step.device] = cost.persistent_bytes
        elif step.node.op in VARIABLE_OPS:
            variable = outputs[0] if isinstance(outputs[0], Variable) else unbox(outputs[0])
            cost.persistent_bytes = _variable_bytes(variable, self._variables.setdefault(variable, step.device))


def _array_in(value: Any) -> Array | None:
    return value.value if isinstance(value, Variable) else None if value is DEAD else value


def _variable_bytes(variable: Variable, device: Device) -> int:
    return 0 if variable.value is None else device.charge(tensor_bytes(variable.value))


def _count(cost: NodeCost, duration: int, scratch: int, allocated: int) -> None:
    cost.executions += 1
    cost.total_microseconds += duration
    cost.longest_microseconds = max(cost.longest_microseconds, duration)
    cost.temporary_bytes = max(cost.temporary_bytes, scratch)
    cost.allocated_bytes = max(cost.allocated_bytes, allocated)


def _describe(cost: OutputCost, output: Any, entry: Entry | None, read: list[Entry | None]) -> None:
    array = _array_in(output)
    if array is not None:
        size = entry.bytes if entry else 0
        if size > cost.size or cost.dtype is None:
            cost.size, cost.shape, cost.dtype = size, array.shape, array.dtype
        cost.allocation_id = entry.id if entry else 0
        cost.alias_input_port = read.index(entry) if entry and entry in read else -1
