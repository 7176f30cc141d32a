"""The nodes upstream of a slice that only it needs, and how many of them it pays to narrow."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

from attrs import define

from ... import Builder, Node, Replacement, Value
from ...tensors import dtypes
from . import cost
from .cutting import Cutter, cutter
from .picks import Demand
from .readers import Reader
from .steps import Step, step_through

MAX_VISITS = 8  # of one node in one sweep, which keeps a chain of slices linear
MAX_SIZE_NODES = 48  # in the arithmetic behind one shape operand


@define(slots=False)
class Sweep:
    """What the regions of one sweep over a graph share."""

    place: dict[Node, int]  # in topological order
    spared: Collection[Node]
    visits: Counter[Node]

    @cached_property
    def by_serial(self) -> dict[int, Node]:
        return {node.serial: node for node in self.place}


class Region:
    """The nodes to slice, grown from one value toward the inputs. A node joins once all its readers want one part.

    A value with any other reader stays whole and has the part cut out of it, so nothing is ever computed twice.
    """

    def __init__(self, sweep: Sweep, value: Value, demand: Demand) -> None:
        self._sweep, self._value, self._demand = sweep, value, demand
        self._members: list[tuple[Value, Demand, Step]] = []
        self._wanted: dict[Value, dict[Demand, float]] = defaultdict(dict)  # with what each part costs to cut
        self._cutters: dict[tuple[Value, Demand], Cutter] = {}
        self._served: dict[Value, Counter[Node]] = defaultdict(Counter)  # the reads that need no whole value
        self._queue: list[tuple[int, int, Value]] = []
        self._gain, self._uncuttable = 0.0, 0

    def narrow(self, readers: list[Reader]) -> list[Value] | None:
        """Rewrite the region if that pays. Returns the values at its edge, or None if nothing has changed."""
        if any(reader.node in self._sweep.spared for reader in readers):
            return None
        if any(reader.loses_steps(self._demand) for reader in readers):
            self._gain += cost.stepping(self._value, self._demand)
        self._grow()
        if not self._members:
            return None
        first = readers[0].node
        graph = first.graph
        with graph.rewrite("compute_only_what_is_read", first) as step:
            parts, edge = self._build()
            part = parts[self._value, self._demand]
            if graph.restraints.objection(Replacement(first, [part], self._built(part, edge))):
                step.undo()
                return None
            operands = [value.node for reader in readers for value in reader.node.inputs]
            for reader in readers:
                reader.retarget(part, self._demand)
            for value, demand, _ in self._members:
                graph.move_controls(value.node, parts[value, demand].node)
            graph.remove_unused([*operands, *(value.node for value, _, _ in self._members)])
            if any(value.node.alive for value, _, _ in self._members):  # some shape arithmetic still measures it
                step.undo()
                return None
        return [value for value in edge if value.node.alive]

    def _grow(self) -> None:
        """Take nodes latest first, then keep as many of them as gave the greatest gain."""
        best, count = float(cost.NODE), 0
        self._served[self._value].update(self._value.readers)
        self._want(self._value, self._demand)
        while self._queue:
            *_, value = heapq.heappop(self._queue)
            if self._join(value) and not self._uncuttable and self._gain > best:
                best, count = self._gain, len(self._members)
        del self._members[count:]

    def _join(self, value: Value) -> bool:
        node, sweep = value.node, self._sweep
        if len(self._wanted[value]) > 1 or not self._is_served(value):
            return False
        sweep.visits[node] += 1
        [(demand, price)] = self._wanted[value].items()
        step = None if node in sweep.spared or sweep.visits[node] > MAX_VISITS else step_through(value, demand)
        if step is None:
            return False
        self._members.append((value, demand, step))
        self._gain += cost.saving(value, demand, step.inputs) - step.overhead
        self._charge(price, -1)
        for position, (x, part) in enumerate(zip(node.inputs, step.inputs, strict=True)):
            if part:
                self._served[x][node] += 1
                self._want(x, part)
            elif step.drops_operands and position in step.respelled:
                self._release(x, node)
        return True

    def _want(self, value: Value, demand: Demand) -> None:
        parts = self._wanted[value]
        if not parts and value.node in self._sweep.place:
            heapq.heappush(self._queue, (-self._sweep.place[value.node], value.index, value))
        if demand not in parts:
            found = cutter(value, demand, self._value.dtype, self._sweep.by_serial)
            if found:
                self._cutters[value, demand] = found
            parts[demand] = cost.cutting(value, demand) if found else math.inf
            self._charge(parts[demand], 1)

    def _charge(self, price: float, times: int) -> None:
        if price == math.inf:
            self._uncuttable += times
        else:
            self._gain -= price * times

    def _is_served(self, value: Value) -> bool:
        served = self._served[value]
        return len(served) == len(value.readers) and all(served[node] == n for node, n in value.readers.items())

    def _release(self, operand: Value, reader: Node) -> None:
        """Shape arithmetic that goes with the operand does not keep the tensors that it measures whole."""
        pending = [(operand, reader)]
        for value, reader in pending:
            self._served[value][reader] += 1
            node = value.node
            is_free = _computes_sizes(value) and not (node.preserved or node.control_users)
            if is_free and all(self._is_served(output) for output in node.outputs) and len(pending) < MAX_SIZE_NODES:
                pending += [(x, node) for x in node.inputs]

    def _build(self) -> tuple[dict[tuple[Value, Demand], Value], dict[Value, None]]:
        parts: dict[tuple[Value, Demand], Value] = {}
        edge: dict[Value, None] = {}
        for value, demand, step in reversed(self._members):
            node = value.node
            for x, part in zip(node.inputs, step.inputs, strict=True):
                if not part or (x, part) not in parts:
                    edge[x] = None
                if part and (x, part) not in parts:
                    parts[x, part] = self._cutters[x, part](Builder(node))
            inputs = [parts[x, part] if part else x for x, part in zip(node.inputs, step.inputs, strict=True)]
            controls = [
                *node.controls,
                *(w for i in step.respelled for w in _dependencies_of(node.inputs[i], node.inputs[0])),
            ]
            new = Builder(node, controls=dict.fromkeys(controls))
            built = step.build(new, inputs)
            parts[value, demand] = new.op("Identity", built) if built in inputs else built
        return parts, edge

    @staticmethod
    def _built(part: Value, edge: Collection[Value]) -> list[Node]:
        found = {part.node: None}
        pending = [part.node]
        for node in pending:
            fresh = dict.fromkeys(x.node for x in node.inputs if x not in edge and x.node not in found)
            if node.op != "Shape":
                found |= fresh
                pending += fresh
        return pending


def _computes_sizes(value: Value) -> bool:
    node = value.node
    if node.fed or not node.info.pure or value.dtype not in (dtypes.INT32, dtypes.INT64):
        return False
    return node.info.shape_only or value.type.elements is not None


def _dependencies_of(operand: Value, data: Value) -> list[Node | Value]:
    """What a node waited for by reading this operand. The arithmetic itself is not waited for, so that it can go."""
    controls: list[Node | Value] = []
    pending, seen = [(operand, False)], {operand, data}
    for value, is_measured in pending:
        if is_measured or not _computes_sizes(value) or len(pending) > MAX_SIZE_NODES:
            controls.append(value)
        else:
            controls += value.node.controls
            fresh = [x for x in dict.fromkeys(value.inputs) if x not in seen]
            seen.update(fresh)
            pending += [(x, value.node.info.shape_only) for x in fresh]
    return controls
