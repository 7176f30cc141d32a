"""The memory analysis that passes share: one run of a graph, as tasks and buffers with their sizes."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from attrs import Factory, define

from ...graph import Graph, Node, TensorType, Value
from ...graph.ir.node import PLACEHOLDERS
from ..runtime.devices.placement import Devices
from ..runtime.feeds import declared_shape
from ..runtime.interpreter import Work
from ..runtime.planning.order_search import Tasks, by_priority, lean_order
from ..runtime.planning.plan import Kind, Loop, Plan, Step
from ..runtime.planning.prune import Selection
from ..runtime.planning.schedule import Order, Schedule, Task, shape_readers
from .estimate import Lifetime, bytes_by_step
from .observation import observe
from .query import UNKNOWN_FEED, with_ones
from .size_interpreter import Observed, walk_through
from .sized import Sized, type_bytes
from .tensorflow import TensorFlowWalk


def memory_profile(
    graph: Graph,
    inputs: Mapping[Value, TensorType],
    fetches: Iterable[Value] = (),
    targets: Iterable[Node] = (),
) -> MemoryProfile:
    """Size one run of the main graph, or one call of a function's body, which needs no fetches or targets.

    `inputs` has the types of what is fed, or of the arguments. A placeholder that it leaves out has its declared
    shape, with 1 for what is unknown. If all come with their values, sizes that depend on data are found by running
    the model. Shapes that do not fit raise a `regraft.Error`.
    """
    fetches, targets, given = list(fetches), list(targets), dict(inputs)
    if graph.name:
        selection = Selection.of_function(graph.module.functions[graph.name])
    else:
        needed = Selection.of(graph, given, fetches, targets, whole=True).nodes
        unfed = [node.outputs[0] for node in needed if node.op in PLACEHOLDERS]
        given.update((value, TensorType(value.dtype, declared_shape(value))) for value in unfed)
        selection = Selection.of(graph, given, fetches, targets, whole=True)
    types = {value: given.get(value) or value.type for value in selection.fed}
    fed = {value: found if found.content else with_ones(found) for value, found in types.items()}

    def begun(observed: Observed | None) -> _Recorder:
        walk = _Recorder(graph, fed, observed)
        for value in (value for value in fed if fed[value] is not types[value]):
            walk.assume(UNKNOWN_FEED, value.name)
        return walk

    walk = walk_through(selection, lambda: begun(None))
    if not graph.name and (observed := observe(graph.module, walk, fed, fetches, targets)):
        walk = walk_through(selection, lambda: begun(observed))
    return MemoryProfile(walk, walk.calls[0])


class MemoryProfile:
    """What one run takes in TensorFlow on any CPU. It describes the graph as it was: after an edit, make another.

    `peak_bytes` is for the order that TensorFlow picks on one thread. `nodes`, `tasks` and `lifetime` are in an order
    that keeps few bytes alive, which control edges can make TensorFlow follow. A call is one task, and so is a whole
    Enter/Exit loop; what either needs inside counts as its scratch space.
    """

    def __init__(self, walk: _Recorder, call: _Call) -> None:
        self._walk, self._call = walk, call
        self.graph = call.selection.graph
        self.exact = not walk.assumptions  # whether every size follows from the inputs
        self.peak_bytes = max(walk.levels[call.first : call.last + 1])  # of a callee, with what its callers hold
        self.persistent_bytes = sum(size for _, size in walk.persistent.values())  # of the whole run
        self.total_flops = call.flops
        self.executions = call.last - call.first  # of nodes, in loops and calls too
        self.needed = call.selection.nodes.keys()  # the nodes that the run needs

    def type(self, value: Value) -> TensorType | None:
        """With a static shape, and the values if they are few and known. None if the run does not compute it."""
        return self._call.types.get(value)

    def bytes(self, value: Value) -> int:
        found = self.type(value)
        return 0 if found is None else type_bytes(found)

    def buffer(self, value: Value) -> int | None:
        """The number in `tasks` of the value's buffer, which aliases share. None for weights, inputs, empty tensors."""
        lifetime = self._call.buffers.get(value)
        return None if lifetime is None else self._layout.numbers.get(lifetime)

    def lifetime(self, value: Value) -> range:
        """The tasks during which its buffer is alive."""
        buffer = self.buffer(value)
        return range(0) if buffer is None else self._lifetimes[buffer]

    def flops(self, node: Node) -> int:
        span = self._call.spans.get(node)
        return span.flops if span else 0

    def scratch(self, node: Node) -> int:
        """The bytes that it takes only while it runs."""
        return self._layout.scratch.get(node, 0)

    @property
    def nodes(self) -> list[Node | None]:
        """The node of each task; None for a loop."""
        return self._layout.nodes

    @property
    def tasks(self) -> Tasks:
        return self._layout.tasks

    @cached_property
    def held_bytes(self) -> int:
        """What is alive besides the buffers of `tasks`: the inputs, and whatever the callers hold."""
        first = self._call.first
        return sum(item.bytes for item in self._walk.timeline if item.birth <= first <= item.death)

    @cached_property
    def allocated_bytes(self) -> int:
        """All that the run makes, however briefly."""
        return sum(item.bytes for item in self._walk.timeline if self._call.first < item.birth <= self._call.last)

    @cached_property
    def callees(self) -> list[MemoryProfile]:
        """For each function that runs at any depth, its call with the highest peak. Callers come first."""
        highest: dict[Graph, MemoryProfile] = {}
        for call in self._walk.calls:
            if call is not self._call and self._call.first <= call.first and call.last <= self._call.last:
                found = MemoryProfile(self._walk, call)
                if found.peak_bytes > highest.setdefault(found.graph, found).peak_bytes:
                    highest[found.graph] = found
        return list(highest.values())

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self._walk, self._call)

    @cached_property
    def _lifetimes(self) -> dict[int, range]:
        tasks, found = self.tasks, dict[int, range]()
        for task, (made, read) in enumerate(zip(tasks.makes, tasks.reads, strict=True)):
            found.update((buffer, range(task, task + 1)) for buffer in made)
            found.update((buffer, range(found[buffer].start, task + 1)) for buffer in read)
        return found | {buffer: range(found[buffer].start, len(tasks.makes)) for buffer in tasks.kept}


@define
class _Span:
    """The steps of the walk that one task took."""

    first: int
    last: int
    flops: int


@define(eq=False)
class _Call:
    """One run of one graph."""

    selection: Selection
    first: int
    last: int = 0
    flops: int = 0
    types: dict[Value, TensorType] = Factory(lambda: {})
    buffers: dict[Value, Lifetime] = Factory(lambda: {})
    spans: dict[Task, _Span] = Factory(lambda: {})
    loops: list[str] = Factory(lambda: [])  # those that are under way

    def note(self, values: Iterable[Value], found: Iterable[Any]) -> None:
        for value, item in zip(values, found, strict=False):
            if isinstance(item, Sized):
                self.types[value] = item.type
                if item.buffer:
                    self.buffers[value] = item.buffer.lifetime


class _Recorder(TensorFlowWalk):
    def __init__(self, graph: Graph, fed: Mapping[Value, TensorType], observed: Observed | None) -> None:
        super().__init__(graph.module, Devices(), fed, observed, any_machine=True)
        self.calls: list[_Call] = []
        self._open: list[_Call] = []
        [self.timeline] = self.timelines.values()

    @cached_property
    def levels(self) -> list[int]:
        return bytes_by_step(self.timeline, len(self.steps))

    def _graph(self, plan: Plan, feeds: list[Any], scope: str) -> Work:
        call, flops = _Call(plan.selection, len(self.steps) - 1), self.flops.total()
        call.note(plan.selection.fed, feeds)
        self.calls.append(call)
        self._open.append(call)
        results = yield from super()._graph(plan, feeds, scope)
        self._open.pop()
        call.last, call.flops = len(self.steps) - 1, self.flops.total() - flops
        return results

    def _execute(self, plan: Plan, step: Step, inputs: list[Any], scope: str) -> list[Any]:
        call, flops = self._open[-1], self.flops[step.node.op]
        outputs = super()._execute(plan, step, inputs, scope)
        if step.kind is not Kind.CALL:
            call.note(step.node.outputs, outputs)
            call.spans[step.node] = _Span(len(self.steps) - 1, len(self.steps) - 1, self.flops[step.node.op] - flops)
        return outputs

    def _call(self, step: Step, arguments: list[Any], scope: str) -> Work:
        first, flops = len(self.steps) - 1, self.flops.total()
        results = yield from super()._call(step, arguments, scope)
        self._open[-1].note(step.node.outputs, results)
        self._open[-1].spans[step.node] = _Span(first, len(self.steps) - 1, self.flops.total() - flops)
        return results

    def _loop(self, plan: Plan, loop: Loop, slots: list[Any], scope: str) -> Work:
        call, first, flops = self._open[-1], len(self.steps), self.flops.total()
        call.loops.append(loop.name)
        yield from super()._loop(plan, loop, slots, scope)
        if len(self.steps) > first:
            call.spans[tuple(call.loops)] = _Span(first, len(self.steps) - 1, self.flops.total() - flops)
        call.loops.pop()


class _Layout:
    """A call's tasks, read off the walk's record of which buffers were born and died during each."""

    def __init__(self, walk: _Recorder, call: _Call) -> None:
        schedule = Schedule(call.selection, {}, order=Order.FILE)
        block = schedule.blocks[()]
        tasks = Tasks(
            schedule.precedence(block), [], [], [], [], set(), [], scratch := dict[int, int](), shape_readers(block)
        )
        self.numbers: dict[Lifetime, int] = {}
        self.scratch: dict[Task, int] = {}
        named = {lifetime for value, lifetime in call.buffers.items() if not schedule.frames.get(value.node)}
        births = [lifetime.birth for lifetime in walk.timeline]
        for number, task in enumerate(block):
            span, made = call.spans.get(task), list[Lifetime]()
            if span:
                born = walk.timeline[bisect.bisect_left(births, span.first) : bisect.bisect_right(births, span.last)]
                made = [item for item in born if item in named or item.death > span.last or item in walk.outlasting]
                during = sum(item.bytes for item in born if item.birth == span.first)
                if span.last > span.first:
                    during += max(walk.levels[span.first : span.last + 1]) - walk.levels[span.first]
                if (extra := during - sum(item.bytes for item in made)) > 0:
                    self.scratch[task] = scratch[number] = extra
            made.sort(key=lambda item: not walk.forwardable.get(item))
            tasks.makes.append([self.numbers.setdefault(item, len(self.numbers)) for item in made])
            tasks.reuses.append(self._numbered(walk.forwardable.get(made[0], ())) if made else [])
        tasks.sizes.extend(lifetime.bytes for lifetime in self.numbers)
        for task in block:
            inputs = task.inputs if isinstance(task, Node) else [node.inputs[0] for node in schedule.enters[task]]
            tasks.reads.append(self._numbered(map(call.buffers.get, inputs)))
        tasks.kept.update(self._numbered(map(call.buffers.get, call.selection.fetches)))
        self._hold_unnamed(tasks, named, [call.spans.get(task) for task in block])
        order = lean_order(tasks, by_priority(tasks.sources))
        self.tasks = tasks.renumbered(order)
        self.nodes = [task if isinstance(task := block[number], Node) else None for number in order]

    def _numbered(self, lifetimes: Iterable[Lifetime | None]) -> list[int]:
        return [self.numbers[item] for item in dict.fromkeys(lifetimes) if item in self.numbers]

    def _hold_unnamed(self, tasks: Tasks, named: set[Lifetime], spans: list[_Span | None]) -> None:
        """A buffer in a list or on a stack is held until the task during which it was seen to die."""
        ends = sorted((span.last, task) for task, span in enumerate(spans) if span)
        makers = {buffer: task for task, made in enumerate(tasks.makes) for buffer in made}
        for lifetime, buffer in self.numbers.items():
            if lifetime in named:
                continue
            at = bisect.bisect_left(ends, (lifetime.death, -1))
            if at == len(ends) or (last := ends[at][1]) <= makers[buffer]:
                tasks.kept.add(buffer)
            elif buffer not in tasks.reads[last]:
                tasks.reads[last].append(buffer)
                tasks.sources[last].append(makers[buffer])
