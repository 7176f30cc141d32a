"""A quick model of the bytes that are alive, in one order, for a graph in which some regions are split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .... import Node, Value
from ..jobs import FLOPS_PER_BYTE, FLOPS_PER_NODE, cost
from .dataflow import Dataflow
from .regions import Region
from .spans import Span, Spans


class Step(NamedTuple):
    """One node, one loop (None) or one split region. Buffers are given by any key."""

    owner: Node | Region | None
    reads: Sequence[Hashable]
    makes: Mapping[Hashable, int]  # with their bytes
    reuses: Sequence[Hashable] = ()  # those that can serve as its first new buffer
    scratch: int = 0


def levels(
    steps: Sequence[Step], sizes: Mapping[Hashable, int], outlives: Callable[[Hashable], bool], live: int = 0
) -> tuple[list[int], list[int]]:
    """The bytes that are alive before each step, and during it. `sizes` has the buffers that were made earlier."""
    unread, made = Counter(buffer for step in steps for buffer in step.reads), dict[Hashable, int]()
    before, during = list[int](), list[int]()
    for step in steps:
        before.append(live)
        made.update(step.makes)
        live += sum(step.makes.values())
        is_reused = step.makes and any(unread[buffer] == 1 and not outlives(buffer) for buffer in step.reuses)
        during.append(live + step.scratch - (next(iter(step.makes.values())) if is_reused else 0))
        for buffer in step.reads:
            unread[buffer] -= 1
        for buffer in (*step.makes, *step.reads):
            if not unread[buffer] and not outlives(buffer):
                live -= made[buffer] if buffer in made else sizes.get(buffer, 0)
    return before, during


class Price(NamedTuple):
    scratch: int  # the bytes that a split region takes besides its inputs and exits
    cost: float  # the time that the split adds, in FLOPs
    work: float  # the time of all the slices over that of the region


def price(flow: Dataflow, steps: Mapping[Node, Step], region: Region, count: int) -> Price:
    """Each tensor is taken at its largest in any slice."""
    spans, profile = Spans(region, flow.lengths, count), flow.profile
    shares: dict[Span, tuple[float, float]] = {}

    def share(span: Span) -> tuple[float, float]:
        """The span's share of the whole axis: in the largest slice, and in all the slices together."""
        if span not in shares:
            sizes = np.broadcast_to(span.stop.planned - span.start.planned, count) / max(span.length.at(0), 1)
            shares[span] = float(sizes.max()), float(sizes.sum())
        return shares[span]

    own: list[Step] = []
    buffers: dict[tuple[Value, Span], Hashable] = {}
    moved = whole = sliced = 0.0

    def part(x: Value, span: Span) -> Hashable:
        nonlocal moved
        if (x, span) not in buffers:
            made = spans.made.get(x)
            if made and np.array_equal(made.stop.planned - made.start.planned, span.stop.planned - span.start.planned):
                buffers[x, span] = buffers[x, made]
            else:
                buffers[x, span] = key = len(own)
                own.append(
                    Step(None, [buffers[x, made]] if made else [], {key: int(profile.bytes(x) * share(span)[0])})
                )
                moved += profile.bytes(x) * share(span)[1]
        return buffers[x, span]

    for value in (value for value in region.maps if value in spans.made):
        node, (largest, together) = value.node, share(spans.made[value])
        parts: dict[Hashable, Hashable] = {
            profile.buffer(x): part(x, span) for x, span in zip(node.inputs, spans.read[value], strict=True) if span
        }
        step, time = steps.get(node, Step(node, (), {})), cost(profile, node) - FLOPS_PER_NODE
        whole, sliced = whole + time * (node in region.members), sliced + time * together
        if not step.makes and profile.buffer(value) in parts:
            buffers[value, spans.made[value]] = parts[profile.buffer(value)]
            continue
        buffers[value, spans.made[value]] = key = len(own)
        reuses = [parts[buffer] for buffer in step.reuses if buffer in parts]
        makes: dict[Hashable, int] = {key: int(profile.bytes(value) * largest)}
        own.append(Step(node, list({*parts.values()}), makes, reuses, int(step.scratch * largest)))
    kept = {part(value, spans.kept[value]) for value in region.exits}
    peak = max(levels(own, {}, kept.__contains__)[1], default=0)
    exits = [profile.bytes(value) for value in region.exits]
    last = sum(profile.bytes(value) // count for value in region.exits)
    added = sliced - whole + 2 * FLOPS_PER_BYTE * (moved + sum(exits)) + FLOPS_PER_NODE * len(own) * count
    # What all slices read whole, such as weights, is fetched from memory again by each.
    added += count * sum(profile.bytes(x) for x in region.inputs() if not flow.held(x) and x.op != "Placeholder")
    return Price(max(peak - last, *exits), added, sliced / max(whole, 1))


class Timeline:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, tasks = flow, flow.profile.tasks
        self._sizes: dict[Hashable, int] = dict(enumerate(tasks.sizes))
        self._kept = tasks.kept
        self.steps = [
            Step(
                node,
                () if node in flow.shapes else tasks.reads[task],
                {buffer: tasks.sizes[buffer] for buffer in tasks.makes[task]},
                tasks.reuses[task],
                tasks.scratch.get(task, 0),
            )
            for task, node in enumerate(flow.profile.nodes)
        ]
        self.of_node = {step.owner: step for step in self.steps if isinstance(step.owner, Node)}
        self.steps = [step for step in self.steps if step.reads or step.makes or step.scratch]
        self._refresh()

    def _refresh(self) -> None:
        self.place = {step.owner: at for at, step in enumerate(self.steps)}
        self._last = {buffer: at for at, step in enumerate(self.steps) for buffer in step.reads}
        self._before, self.levels = levels(self.steps, self._sizes, self._kept.__contains__)

    def alive(self, at: int) -> list[Value]:
        """The values of unsplit nodes whose buffers are alive during a step, the largest and then the latest first."""
        found: list[Value] = []
        for before, step in enumerate(self.steps[: at + 1]):
            if isinstance(step.owner, Node) and any(self._last.get(buffer, before) >= at for buffer in step.makes):
                found.append(max(step.owner.outputs, key=self._flow.held))
        return sorted(found, key=self._flow.held)[::-1]

    def rearranged(self, region: Region, follows: Callable[[Node], object]) -> tuple[range, list[Step], int]:
        """The stretch that the region lies in, its steps once the region is one of them, and which one that is."""
        buffer = self._flow.profile.buffer
        places = [self.place[node] for node in region.members if node in self.place]
        stretch = range(min(places), max(places) + 1)
        early, late = list[Step](), list[Step]()
        for step in self.steps[stretch.start : stretch.stop]:
            node = next(iter(step.owner.members)) if isinstance(step.owner, Region) else step.owner
            if node not in region.members:
                (late if node and follows(node) else early).append(step)
        reads = {buffer(x) for x in region.inputs()} - {None}
        made = {buffer(value) for value in region.exits} - {None} - reads
        own = Step(region, list(reads), {key: self._sizes[key] for key in made})
        # What only the region borrowed is no longer made.
        borrowed = {value.node for value in region.maps} - region.members
        needed = {key for step in (*early, own, *late) for key in step.reads}
        for step in reversed(early):
            if step.owner in borrowed and not any(key in needed or self._outlives(key, stretch) for key in step.makes):
                early.remove(step)
        return stretch, [*early, own, *late], len(early)

    def level(self, stretch: range, steps: list[Step], at: int) -> tuple[int, int]:
        """For what `rearranged` gave: the bytes that are alive at the region, and the most at the other steps."""
        read = {key for step in steps for key in step.reads}
        made = {key for step in self.steps[stretch.start : stretch.stop] for key in step.makes}
        gone = {key for step in self.steps[stretch.start : stretch.stop] for key in step.reads} - read - made
        live = self._before[stretch.start] - sum(self._sizes[key] for key in gone if not self._outlives(key, stretch))
        found = levels(steps, self._sizes, lambda key: self._outlives(key, stretch), live)[1]
        return found.pop(at), max(found, default=0)

    def replace(self, stretch: range, steps: list[Step], region: Region) -> None:
        self.steps[stretch.start : stretch.stop] = steps
        borrowed = {value.node for value in region.maps} - region.members
        unread = Counter(key for step in self.steps for key in step.reads)
        for step in reversed(self.steps):
            if step.owner in borrowed and not any(unread[key] or key in self._kept for key in step.makes):
                self.steps.remove(step)
                unread.subtract(step.reads)
        self._refresh()

    def _outlives(self, buffer: Hashable, stretch: range) -> bool:
        return buffer in self._kept or self._last.get(buffer, -1) >= stretch.stop
