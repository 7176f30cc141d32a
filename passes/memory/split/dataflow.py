"""What splitting needs to know of a graph. It is gathered before any edit, while the sizes still have their symbols."""

from __future__ import annotations

import itertools

from .... import Effects, Node, Value
from ....analysis import AxisMap, MemoryProfile, Reach, axis_map, is_volatile, overrides_gradient, topological
from .integers import Integer
from .lengths import Lengths

_HARMLESS = Effects.HANDLE | Effects.READS  # a node that comes to wait for one of these changes no answer


class Dataflow:
    def __init__(self, profile: MemoryProfile) -> None:
        self.profile, self.graph = profile, profile.graph
        self.order = topological([*filter(None, profile.nodes), *self.graph])  # one that keeps few bytes alive
        self.rank = {node: at for at, node in enumerate(self.order)}
        frames = self.graph.frames
        self._outside = {node: None for node in self.order if not (frames.of_inputs(node) or frames.of_outputs(node))}
        self.lengths = Lengths(profile, self._outside)
        self.conditions: dict[Value, int] = {}  # as bits, the nearest feeds, branches and effects that each one needs
        self._feeds = 0
        self._note_conditions()
        # Each Shape whose answer can be had without its input, with that answer.
        self.shapes = {
            node: self.lengths.shape(node.inputs[0]) for node in filter(self._is_free, self.graph.find("Shape"))
        }
        self._spared = self.graph.restraints.spared()
        self._maps: dict[tuple[Value, int], AxisMap | None] = {}

    def sources(self, node: Node) -> list[Node]:
        return [*_measured(self.shapes[node]), *node.controls] if node in self.shapes else node.sources()

    def readers(self, value: Value) -> list[Node]:
        return [node for node in value.readers if node not in self.shapes]

    def used(self, node: Node) -> list[Value]:
        return [value for value in node.outputs if self.readers(value) or value.fetched] or [*node.outputs[:1]]

    def held(self, value: Value) -> int:
        """The value's bytes, or 0 for a weight or an input, which no split frees."""
        return 0 if self.profile.buffer(value) is None else self.profile.bytes(value)

    def map(self, value: Value, axis: int) -> AxisMap | None:
        """How that axis follows from the producer's inputs. None if the value cannot be sliced along it."""
        if (value, axis) not in self._maps:
            found = axis_map(value, axis) if self._may_copy(value.node) and self.lengths.knows(value) else None
            self._maps[value, axis] = found if found and self._can_follow(found) else None
        return self._maps[value, axis]

    def _may_copy(self, node: Node) -> bool:
        if node not in self._outside or node in self.lengths.measured or node in self._spared or node.fed:
            return False
        is_named = node.preserved or node.control_users
        return bool(node.inputs) and not (is_named and len(node.outputs) > 1) and not overrides_gradient(node)

    def _can_follow(self, found: AxisMap) -> bool:
        pairs = [(x, along) for x, along in zip(found.value.inputs, found.inputs, strict=True) if along]
        for x, along in pairs:
            if not self.lengths.knows(x) or is_volatile(x):
                return False
            if not (self.lengths.of_dim(along.stride) and self.lengths.of_dim(along.divisor)):
                return False
        if found.reach is Reach.SHIFTED:  # of several inputs, some would be empty
            return len(pairs) == 1 and self.lengths.of(pairs[0][0], pairs[0][1].axis).is_static
        return True

    def _note_conditions(self) -> None:
        bits, of_nodes = (1 << at for at in itertools.count()), dict[Node, int]()
        for node in self.order:
            needed = 0
            for own in (*map(self.conditions.get, node.inputs), *map(of_nodes.get, node.controls)):
                needed |= own or 0
            is_plain = (node.pure or not node.effects & ~_HARMLESS or node.op == "_Arg") and not node.fed
            of_nodes[node] = needed if is_plain else next(bits)
            for value in node.outputs:
                self.conditions[value] = needed if is_plain else next(bits)
                if not is_plain and not node.sources() and node.effects is Effects.INPUT:
                    self._feeds |= self.conditions[value]

    def _is_free(self, shape: Node) -> bool:
        [x] = shape.inputs
        if shape.fed or not x.shape or not self.lengths.knows(x) or x.node in self.lengths.measured:
            return False
        return not self.conditions[x] & ~self._feeds


def _measured(sizes: list[Integer]) -> list[Node]:
    """The nodes whose outputs are measured to compute these."""
    pending, seen = list(sizes), set(sizes)
    for size in pending:
        pending += [operand for operand in size.operands if operand not in seen]
        seen.update(size.operands)
    return [size.source[0].node for size in pending if size.source]
