"""The order in which a selection's nodes run: frame by frame, with few bytes alive."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from ....graph import Effects, Node, TensorType, Value
from ....graph.ir.frames import Frame
from ....graph.ir.node import ENTERS, EXITS, MERGES, NEXT_ITERATIONS
from ....graph.ir.shape_inference.infer import Types
from ....graph.ir.topological import topological
from ....graph.ir.work import SHAPE_READERS
from ....graph.tensors import dtypes
from ..errors import RunError
from . import races
from .buffer_sharing import PERSISTENT_OPS, Sharing
from .order_search import Tasks, by_priority, first_come, lean_order
from .prune import Selection

Task: TypeAlias = Node | Frame  # a whole loop is one task of the frame around it
GUESSED_DIM = 16  # for ordering alone: a size that is not known is more likely large than 1


class Order(enum.Enum):
    LEAN = enum.auto()  # with few bytes alive
    FILE = enum.auto()  # the file's, as far as edges allow
    TENSORFLOW = enum.auto()  # first ready, first run, as TensorFlow does on one thread


class Schedule:
    """The order of a selection's nodes. `blocks` has the tasks of each frame, in order."""

    def __init__(
        self,
        selection: Selection,
        fed: Mapping[Value, TensorType],
        *,
        order: Order = Order.LEAN,
        charge: Callable[[int], int] = int,
    ) -> None:
        """`charge` gives the bytes that the allocator takes for a request."""
        self._charge = charge
        self.selection = selection
        self.types = Types(selection.graph, fed)
        in_order = topological(selection.nodes, self._forward_sources)
        self.sharing = Sharing(selection, in_order)
        self.frames = self._frames(in_order)  # where each node runs: an Enter outside its loop, an Exit inside
        self.enters: dict[Frame, list[Node]] = {}
        self.exits: dict[Frame, list[Node]] = {}
        tasks: dict[Frame, dict[Task, None]] = {(): {}}
        for node in selection.nodes:
            frame = self.frames[node]
            tasks.setdefault(frame, {})[node] = None
            if frame:
                tasks.setdefault(frame[:-1], {})[frame] = None
            if node.op in ENTERS:
                self.enters.setdefault(self._output_frame(node, frame), []).append(node)
            elif node.op in EXITS:
                self.exits.setdefault(frame, []).append(node)
        self._touched = self._state_accesses()
        if order is Order.LEAN:
            for node in in_order:  # in this order, each takes a single step
                self.types.of_node(node)
        self.blocks = {frame: self._ordered(list(own), order) for frame, own in tasks.items()}

    def precedence(self, tasks: list[Task]) -> list[list[int]]:
        """For each task of one frame, the numbers of those that go before it, by an edge or to settle a race."""
        sources = self._numbered_sources(tasks)
        races.settle(sources, {at: self._touched[task] for at, task in enumerate(tasks) if task in self._touched})
        return sources

    def _forward_sources(self, node: Node) -> list[Node]:
        sources = self.selection.sources(node)
        return [source for source in sources if source.op not in NEXT_ITERATIONS] if node.op in MERGES else sources

    def _frames(self, in_order: list[Node]) -> dict[Node, Frame]:
        frames: dict[Node, Frame] = dict.fromkeys(in_order, ())
        if not self.selection.graph.has(*ENTERS, *EXITS, *NEXT_ITERATIONS):
            return frames
        for node in in_order:
            for source in self._forward_sources(node)[:1]:
                frames[node] = self._output_frame(source, frames[source])
        fed = self.selection.fed
        for node, frame in frames.items():
            found = {self._output_frame(source, frames[source]) for source in self.selection.sources(node)}
            if found - {frame} or (frame and any(value in fed for value in node.inputs)):
                raise RunError(f"The inputs of {node!r} come from different frames. A value needs an Enter to pass in.")
            if not frame and (node.op in EXITS or node.op in NEXT_ITERATIONS):
                raise RunError(f"{node!r} is not inside a loop.")
        for value in self.selection.fetches:
            if value not in fed and self._output_frame(value.node, frames[value.node]):
                raise RunError(
                    f"{value.name!r} is inside a loop, so it cannot be fetched. Fetch the loop's Exit instead."
                )
        return frames

    @staticmethod
    def _output_frame(node: Node, frame: Frame) -> Frame:
        if node.op in ENTERS:
            return (*frame, node.attrs.get("frame_name", ""))
        return frame[:-1] if node.op in EXITS else frame

    def _state_accesses(self) -> dict[Task, races.Accesses]:
        touched: dict[Task, races.Accesses] = {}
        if not any(map(races.may_race, self.frames)):
            return touched
        for node, frame in self.frames.items():
            if own := races.accesses(node, self.sharing):
                for task in (node, *(frame[:depth] for depth in range(1, len(frame) + 1))):
                    known = touched.setdefault(task, {})
                    known.update((state, written or known.get(state, False)) for state, written in own.items())
        return touched

    def _sources(self, task: Task) -> list[Task]:
        """The tasks of its own block that a task follows.

        What Enters and NextIterations pass on is there before an iteration starts.
        """
        if not isinstance(task, Node):
            return list(self.enters[task])
        sources = self.selection.sources(task)
        if not self.enters:
            return list(sources)
        here = (source for source in sources if source.op not in ENTERS and source.op not in NEXT_ITERATIONS)
        return [self.frames[source] if source.op in EXITS else source for source in here]

    def _numbered_sources(self, tasks: list[Task]) -> list[list[int]]:
        numbers = {task: number for number, task in enumerate(tasks)}
        return [[numbers[source] for source in self._sources(task)] for task in tasks]

    def _ordered(self, tasks: list[Task], wanted: Order) -> list[Task]:
        sources = self.precedence(tasks)
        order = first_come(sources) if wanted is Order.TENSORFLOW else by_priority(sources)
        if len(order) < len(tasks):
            placed = set(order)
            loop = next(task for at, task in enumerate(tasks) if at not in placed and not isinstance(task, Node))
            raise RunError(f"The loop {loop[-1]!r} cannot be run: what enters a loop here depends on what leaves it.")
        if wanted is Order.LEAN:
            order = lean_order(self._problem(tasks, sources), order)
        return [tasks[number] for number in order]

    def _problem(self, tasks: list[Task], sources: list[list[int]]) -> Tasks:
        origin, buffers = self.sharing.origin, dict[Value, int]()
        opaque = [
            at for at, task in enumerate(tasks) if not isinstance(task, Node) or task.info.effects is Effects.CALLS
        ]
        problem = Tasks(sources, [], [], [], [], set(), opaque, prompt=shape_readers(tasks))
        for task in tasks:
            made: list[int] = []
            for value in self._new_values(task):
                if size := _guessed_bytes(self.types.of(value)):
                    buffers[value] = len(problem.sizes)
                    made.append(len(problem.sizes))
                    problem.sizes.append(self._charge(size))
            problem.makes.append(made)

        def held(values: Iterable[Value]) -> list[int]:
            found = (buffers.get(origin(value)) for value in values)
            return list(dict.fromkeys(buffer for buffer in found if buffer is not None))

        for task, made in zip(tasks, problem.makes, strict=True):
            if isinstance(task, Node):
                problem.reads.append(held(self.selection.inputs(task)))
                problem.reuses.append(held(self._fitting_inputs(task)) if made else [])
                if task.op in NEXT_ITERATIONS or task.op in EXITS:
                    problem.kept.update(problem.reads[-1])
            else:
                problem.reads.append(held(node.outputs[0] for node in self.enters[task]))
                problem.reuses.append([])
        problem.kept.update(held(self.selection.fetches))
        return problem

    def _new_values(self, task: Task) -> list[Value]:
        if not isinstance(task, Node) or task.op in PERSISTENT_OPS:
            return []
        origin = self.sharing.origin
        return [value for value in task.outputs if origin(value) is value and not value.is_reference]

    def _fitting_inputs(self, node: Node) -> list[Value]:
        inputs = [node.inputs[position] for position in self.sharing.overwritable(node)]
        return [value for value in inputs if self.types.of(value).shape == self.types.of(node.outputs[0]).shape]


def shape_readers(tasks: list[Task]) -> set[int]:
    return {at for at, task in enumerate(tasks) if isinstance(task, Node) and task.op in SHAPE_READERS}


def _guessed_bytes(found: TensorType) -> int:
    if found.dtype is None or dtypes.is_handle(found.dtype):
        return 0
    shape = (None, None) if found.shape is None else found.shape
    return found.dtype.itemsize * math.prod([dim if isinstance(dim, int) else GUESSED_DIM for dim in shape])
