"""Regions that can run in slices: sets of nodes that agree on an axis, and that no path leaves and enters again."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Iterator

from attrs import frozen

from .... import Node, Value
from ....analysis import AxisMap
from .dataflow import Dataflow

MAX_RANK = 5  # of a tensor that is sliced or joined; TFLite takes no more
MAX_BORROWED = 12  # nodes behind one input
EXPANSION = 8  # a borrowed tensor is so many times larger than what it is made from
MAX_BORROWED_FLOPS = 2  # for each byte that a borrowed node makes
STRIDE = 1.4  # of the regions that one growth offers, each is about so many times the one before


@frozen(eq=False)
class Region:
    maps: dict[Value, AxisMap]  # what each slice computes, in order
    members: frozenset[Node]  # what the slices replace. The other nodes of `maps` are borrowed: copied, and left
    exits: list[Value]  # what is joined from the slices

    def inputs(self) -> list[Value]:
        return list(dict.fromkeys(x for value in self.maps for x in value.inputs if x not in self.maps))


class Paths:
    """Each node's ancestors and descendants, as bits. A region that is already chosen counts as one node."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self.taken = 0
        self.above = {node: 1 << at for at, node in enumerate(flow.order)}
        self.below = dict(self.above)
        for node in flow.order:
            for source in flow.sources(node):
                self.above[node] |= self.above[source]
        for node in reversed(flow.order):
            for source in flow.sources(node):
                self.below[source] |= self.below[node]

    def bits(self, nodes: Iterable[Node]) -> int:
        return sum(1 << self._flow.rank[node] for node in set(nodes))

    def nodes(self, bits: int) -> Iterator[Node]:
        while bits:
            yield self._flow.order[(bits & -bits).bit_length() - 1]
            bits &= bits - 1

    def take(self, region: Region) -> None:
        own, above, below = self.bits(region.members), 0, 0
        for node in region.members:
            above, below = above | self.above[node], below | self.below[node]
        self.taken |= own
        for table, far in ((self.above, above), (self.below, below)):
            table.update({node: bits | far for node, bits in table.items() if bits & own})


class Growth:
    """Grows a region from one axis of one value, each time across the largest tensor on its border."""

    def __init__(self, flow: Dataflow, paths: Paths) -> None:
        self._flow, self._paths = flow, paths
        self.maps: dict[Value, AxisMap] = {}  # in the order in which they joined
        self._own = self._above = self._below = 0
        self._border: dict[Value, int] = {}
        self._border_bytes = 0
        self._queue: list[tuple[int, int, Node]] = []
        self._serials = itertools.count()

    def regions(self, seed: Value, axis: int, most: int) -> list[Region]:
        """Of the regions on the way to `most` values, those with the smallest border for their size."""
        first = self._flow.map(seed, axis)
        if first is None or not self._join(seed.node, {seed: first}):
            return []
        stages = [(self._border_bytes, len(self.maps))]
        while self._queue and len(self.maps) < most:
            node = heapq.heappop(self._queue)[2]
            if not self._has(node) and self._join(node, {}):
                stages.append((self._border_bytes, len(self.maps)))
        best: list[tuple[int, int]] = []
        since = 0
        for stage in stages:
            if stage[1] > since * STRIDE:
                since = stage[1]
                best.append(stage)
            best[-1] = min(best[-1], stage)
        return [region for count in sorted({count for _, count in best}) if (region := self._region(count))]

    def _has(self, node: Node) -> bool:
        return bool(self._own >> self._flow.rank[node] & 1)

    def _join(self, node: Node, new: dict[Value, AxisMap]) -> bool:
        """Add the node and all that lies between it and the region, or nothing."""
        paths = self._paths
        above, below = self._above | paths.above[node], self._below | paths.below[node]
        bits = above & below & ~self._own
        if bits & paths.taken:
            return False
        nodes: list[Node] = []
        is_upstream = bool(self._above >> self._flow.rank[node] & 1)
        between = list(paths.nodes(bits))
        for joining in reversed(between) if is_upstream else between:
            if not self._choose_axes(joining, new):
                return False
            nodes.append(joining)
        if not all(self._agrees(joining, new, self._own | bits) for joining in nodes):
            return False
        self.maps |= new
        self._own, self._above, self._below = self._own | bits, above, below
        for value in dict.fromkeys(value for joining in nodes for value in (*joining.inputs, *joining.outputs)):
            self._review(value)
        return True

    def _map(self, value: Value, new: dict[Value, AxisMap]) -> AxisMap | None:
        return new.get(value) or self.maps.get(value)

    def _asked(self, value: Value, new: dict[Value, AxisMap]) -> Iterator[int | None]:
        """The axis along which each of the region's readers takes it; None for one that needs it whole."""
        for reader in value.readers:
            for found in filter(None, (self._map(output, new) for output in reader.outputs)):
                yield from (
                    along and along.axis for x, along in zip(reader.inputs, found.inputs, strict=True) if x is value
                )

    def _follows(self, found: AxisMap, new: dict[Value, AxisMap]) -> bool:
        pairs = zip(found.value.inputs, found.inputs, strict=True)
        return all(along and along.axis == given.axis for x, along in pairs if (given := self._map(x, new)))

    def _choose_axes(self, node: Node, new: dict[Value, AxisMap]) -> bool:
        flow = self._flow
        values = flow.used(node)
        asked = [axis for value in values for axis in self._asked(value, new)]
        asked += [new[value].axis for value in values if value in new]
        for value in values:
            shape = value.shape or ()
            # A Reshape can follow one axis of its input with several, and then one of length 1 is of no use.
            axes = asked[:1] or [axis for _, axis in sorted((dim == 1, axis) for axis, dim in enumerate(shape))]
            options = (flow.map(value, axis) for axis in axes if axis is not None and axis < len(shape))
            found = next((option for option in options if option and self._follows(option, new)), None)
            if found is None:
                return False
            new[value] = found
        return bool(values)

    def _agrees(self, node: Node, new: dict[Value, AxisMap], own: int) -> bool:
        if self._paths.bits([*node.controls, *node.control_users]) & own:  # the author's order stays
            return False
        maps = [new[value] for value in self._flow.used(node)]
        return all(self._follows(found, new) and {*self._asked(found.value, new)} <= {found.axis} for found in maps)

    def _review(self, value: Value) -> None:
        flow, size = self._flow, self._flow.held(value)
        if value in self.maps:
            beyond = [reader for reader in flow.readers(value) if not self._has(reader)]
            weight = 2 * size if beyond or value.node.preserved else 0  # the slices and their join are both alive
        elif not size or self._has(value.node):
            return
        else:
            asked = {*self._asked(value, {})}
            if len(asked) == 1 and self._borrowed(value, asked.pop()):
                return
            beyond, weight = [value.node], size
        self._border_bytes += weight - self._border.get(value, 0)
        self._border[value] = weight
        for node in beyond if size else ():
            heapq.heappush(self._queue, (-size, next(self._serials), node))

    def _borrowed(self, value: Value, axis: int | None) -> dict[Value, AxisMap]:
        """The cheap nodes that make a large tensor out of small ones, as a mask is made. Empty if it is not such."""
        flow, profile = self._flow, self._flow.profile
        if len(flow.readers(value)) < 2:  # the region can take it over
            return {}
        found: dict[Value, AxisMap] = {}
        pending: list[tuple[Value, int | None]] = [(value, axis)]
        for x, wanted in pending:
            own = None if wanted is None else flow.map(x, wanted)
            if own is None or found.setdefault(x, own) is not own or len(pending) > MAX_BORROWED:
                return {}
            if (
                profile.flops(x.node) > MAX_BORROWED_FLOPS * profile.bytes(x)
                or self._paths.bits([x.node]) & self._paths.taken
            ):
                return {}
            large = [(y, along) for y, along in zip(x.inputs, own.inputs, strict=True)]
            pending += [
                (y, along and along.axis) for y, along in large if EXPANSION * profile.bytes(y) > profile.bytes(value)
            ]
        return found

    def _region(self, count: int) -> Region | None:
        flow = self._flow
        maps = dict(itertools.islice(self.maps.items(), count))
        members = frozenset(value.node for value in maps)
        exits = [
            value
            for value in maps
            if value.node.preserved or value.node.control_users or not members.issuperset(flow.readers(value))
        ]
        for value, axis in list(_taken(maps.values())):
            if value not in maps:
                borrowed = self._borrowed(value, axis)
                if borrowed and borrowed.keys().isdisjoint(maps) and _is_consistent(maps | borrowed):
                    maps |= borrowed
        sliced = [value for value, _ in _taken(maps.values()) if value not in maps]
        # The slices tie the exits together, which must not make one of them need another feed, branch or effect.
        if len({flow.conditions[value] for value in exits}) != 1:
            return None
        if any(len(value.shape or ()) > MAX_RANK for value in (*sliced, *exits)):
            return None
        order = sorted(maps, key=lambda value: (flow.rank[value.node], value.index))
        return Region(
            {value: maps[value] for value in order}, members, [value for value in order if value in set(exits)]
        )


def _taken(maps: Iterable[AxisMap]) -> Iterator[tuple[Value, int]]:
    """The inputs that are taken in slices, with their axes."""
    for found in maps:
        yield from ((x, along.axis) for x, along in zip(found.value.inputs, found.inputs, strict=True) if along)


def _is_consistent(maps: dict[Value, AxisMap]) -> bool:
    pairs = (pair for found in maps.values() for pair in zip(found.value.inputs, found.inputs, strict=True))
    return all(along and along.axis == maps[x].axis for x, along in pairs if x in maps)
