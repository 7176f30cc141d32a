"""The classic estimator, after Grappler's: it plays out one plausible schedule, and reads lifetimes off it.

It is not an upper bound. It lets constants, variables and fetches die early, and counts shared buffers twice.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from attrs import Factory, define

from ...graph import Module, Node, TensorType, Value
from ...graph.ir.node import MERGES, NEXT_ITERATIONS, VARIABLE_OPS
from ...graph.ir.shape_inference.infer import Types
from ...graph.ir.topological import forward_sources, reachable, topological
from ..runtime.devices.placement import Device, DeviceList, Devices
from ..runtime.errors import RunError
from .estimate import Assumption, DeviceEstimate, Estimate, Lifetime, bytes_by_step
from .query import UNKNOWN_FEED, Feed, Query, with_ones

NOT_A_BOUND = (
    "The classic estimate is not an upper bound: it frees constants, variables, fetches and received copies early, "
    "counts shared buffers twice, and sees no loop's iterations and no function's body."
)
UNKNOWN_SIZE = "An unknown dimension counts as 1, an unknown rank as one element, and a string as 0 bytes."


class _Time(NamedTuple):
    step: int
    tick: int


_NO_TIME, _TICK, _STEP = _Time(0, 0), _Time(0, 1), _Time(1, 0)
_DURATIONS = {
    **dict.fromkeys(("NoOp", "GuaranteeConst"), _NO_TIME),
    **dict.fromkeys(("Const", "Placeholder", "Variable", "VariableV2", "VarHandleOp", "ReadVariableOp"), _TICK),
    **dict.fromkeys(("Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient", "Reshape"), _TICK),
    **dict.fromkeys(("Shape", "ShapeN", "Size", "Rank", "Switch", "Merge", "Enter", "Exit", "NextIteration"), _TICK),
}


@define(eq=False)
class _Task:
    """A node, or the arrival of a tensor from another device."""

    name: str
    op: str
    device: Device
    duration: _Time
    outputs: Sequence[TensorType]
    waiting: int = 0
    followers: list[_Task] = Factory(lambda: [])
    reads: list[tuple[_Task, int]] = Factory(lambda: [])
    ready: _Time = _NO_TIME
    start: _Time = _NO_TIME
    finish: _Time = _NO_TIME

    def wait_for(self, source: _Task) -> None:
        source.followers.append(self)
        self.waiting += 1


def estimate_classic(
    module: Module,
    fetches: str | Sequence[str] = (),
    feeds: Mapping[str, Feed] | None = None,
    *,
    targets: str | Sequence[str] = (),
    devices: DeviceList = None,
) -> Estimate:
    """A node that names none of the devices runs on a GPU if one is listed."""
    query, available = Query.of(module, fetches, feeds or {}, targets), Devices(devices, soft=False)
    types = Types(module.graph, query.known, strict=bool(feeds))
    cut = {value.node for value in query.known}
    roots = [*(value.node for value in query.fetches), *query.targets]
    needed = reachable(roots, lambda node: [] if node in cut else node.sources())
    nodes = topological(needed, lambda node: [] if node in cut else forward_sources(node))
    tasks = _node_tasks(nodes, types, available)
    transfers = _connect(tasks, cut)
    order = _play([*tasks.values(), *transfers])
    steps = _step_names(order)
    lifetimes = _lifetimes(order)
    held = [(tasks[node].device, _persistent_bytes(node, types)) for node in nodes]
    fetched = [(tasks[value.node].device, _bytes(types.of(value))) for value in dict.fromkeys(query.fetches)]
    estimates = {
        device.name: DeviceEstimate(
            lifetimes.get(device, []),
            bytes_by_step(lifetimes.get(device, []), len(steps)),
            sum(size for home, size in held if home is device),
            fetched_bytes=sum(size for home, size in fetched if home is device),
        )
        for device in available.all
    }
    flops = _flops([node for node in nodes if node not in cut], types)
    return Estimate(
        "classic", estimates, steps, flops, _assumptions(query, nodes, types), query.shapes, query.unsettled
    )


def _node_tasks(nodes: list[Node], types: Types, devices: Devices) -> dict[Node, _Task]:
    placed = {"": devices.default}
    for node in nodes:
        if node.device not in placed:
            placed[node.device] = devices.default
            with suppress(RunError):
                placed[node.device] = devices.place(node, devices.default)
    return {
        node: _Task(node.name, node.op, placed[node.device], _DURATIONS.get(node.op, _STEP), types.of_node(node))
        for node in nodes
    }


def _connect(tasks: dict[Node, _Task], cut: set[Node]) -> list[_Task]:
    """Give each task its waits and reads. Returns the transfers that this takes."""
    transfers: dict[tuple[Value, Device], _Task] = {}

    def arrival(value: Value, device: Device) -> _Task:
        producer = tasks[value.node]
        if producer.device is device:
            return producer
        if (value, device) not in transfers:
            name = f"Recv_{producer.name}_{value.index}_on_{device.name.replace(':', '_')}"
            transfers[value, device] = _Task(name, "Recv", device, _TICK, producer.outputs[value.index :][:1])
            transfers[value, device].wait_for(producer)
        return transfers[value, device]

    for node, task in tasks.items():
        if node in cut:
            continue
        swapped = _swapped(node)
        for position, value in enumerate(node.inputs):
            if not (node.op in MERGES and value.node.op in NEXT_ITERATIONS):
                task.wait_for(arrival(value, task.device))
                if position not in swapped:
                    task.reads.append((tasks[value.node], value.index))
        for source in node.controls:
            if not (node.op in MERGES and source.op in NEXT_ITERATIONS):
                task.wait_for(tasks[source])
    return list(transfers.values())


def _swapped(node: Node) -> Sequence[int]:
    """The positions of the inputs that do not count as reads. TensorFlow takes one number, or a list."""
    positions = node.attrs.get("_swap_to_host", ())
    return positions if type(positions) in (list, tuple) else [positions]


def _play(tasks: list[_Task]) -> list[_Task]:
    """Sets each task's start and finish, and returns them in the order in which they were taken."""
    numbers = {task: number for number, task in enumerate(tasks)}
    queue = sorted((task.ready, task.name, numbers[task]) for task in tasks if not task.waiting)
    free_at: dict[Device, _Time] = {}
    order: list[_Task] = []
    while queue:
        task = tasks[heapq.heappop(queue)[2]]
        task.start = max(task.ready, free_at.get(task.device, _NO_TIME))
        task.finish = _Time(task.start.step + task.duration.step, task.start.tick + task.duration.tick)
        free_at[task.device] = task.finish
        order.append(task)
        for follower in task.followers:
            follower.ready = max(follower.ready, task.finish)
            follower.waiting -= 1
            if not follower.waiting:
                heapq.heappush(queue, (follower.ready, follower.name, numbers[follower]))
    return order


def _step_names(order: list[_Task]) -> list[str]:
    """What starts in each step: the nodes that compute something, one on each device at most."""
    names: list[list[str]] = [[] for _ in range(max((task.finish.step for task in order), default=0) + 1)]
    for task in order:
        if task.duration == _STEP:
            names[task.start.step].append(task.name)
    return [", ".join(own) for own in names]


def _lifetimes(order: list[_Task]) -> dict[Device, list[Lifetime]]:
    found: dict[tuple[_Task, int], Lifetime] = {}
    for task in order:
        for port, output in enumerate(task.outputs):
            name, size = f"{task.name}:{port}", _bytes(output)
            found[task, port] = Lifetime(name, task.op, output, size, task.start.step, task.finish.step)
        for lifetime in (found[key] for key in task.reads if key in found):
            if task.finish.step >= lifetime.death:
                lifetime.death, lifetime.last_reader = task.finish.step, task.name
    by_device: dict[Device, list[Lifetime]] = {}
    for (task, _), lifetime in found.items():
        by_device.setdefault(task.device, []).append(lifetime)
    return by_device


def _bytes(found: TensorType) -> int:
    return with_ones(found).nbytes or 0


def _persistent_bytes(node: Node, types: Types) -> int:
    if node.op != "Const" and node.op not in VARIABLE_OPS:
        return 0
    found = types.of(node.outputs[0])
    return _bytes(found.content or found)


def _flops(nodes: list[Node], types: Types) -> dict[str, int]:
    flops = Counter[str]()
    for node in nodes:
        if node.info.flops:
            with suppress(Exception):  # sizes that were taken for 1 need not fit
                inputs = [with_ones(types.of(value)) for value in node.inputs]
                flops[node.op] += node.info.bind(node.info.flops, node.attrs)(*inputs)
    return {op: count for op, count in flops.most_common() if count}


def _assumptions(query: Query, nodes: list[Node], types: Types) -> list[Assumption]:
    def is_unknown(value: Value) -> bool:
        found = types.of(value)
        return found.nbytes is None and found.content is None

    # Where an unknown size first appears, not all that it spreads to.
    origins = [
        node.name
        for node in nodes
        if any(is_unknown(value) and value not in query.known for value in node.outputs)
        and not any(map(is_unknown, node.inputs))
    ]
    blamed = {UNKNOWN_FEED: list(query.unsettled), UNKNOWN_SIZE: origins}
    return [Assumption(NOT_A_BOUND, []), *(Assumption(text, names) for text, names in blamed.items() if names)]
