"""Control edges that make nodes run one after another, wherever that changes nothing but their order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

from ... import Effects, Graph, Node, Value
from ...analysis import MERGES, SWITCHES, is_lowered, topological

REACH = 8  # where a node may not wait for the one before it, so many further ones are tried


class Conditions:
    """For each node, the branches and the unknown ops that it cannot run without, as the bits of an integer."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._bits: dict[Hashable, int] = {}
        self._both_sides: set[int] = set()
        self._of: dict[Node, int] = {}
        for node in graph.order():
            self._of[node] = self._of_merge(node) if node.op in MERGES else self._of_node(node)

    def may_wait(self, node: Node, source: Node) -> bool:
        """Whether `source` is live whenever `node` is, and the edge crosses no loop or device."""
        if node.device != source.device or not (_is_ordinary(node) and _is_ordinary(source)):
            return False
        frames = self._graph.frames
        return not (self._of[source] & ~self._of[node] or frames.of_outputs(node) or frames.of_outputs(source))

    def _bit(self, key: Hashable) -> int:
        return self._bits.setdefault(key, 1 << len(self._bits))

    def _of_node(self, node: Node) -> int:
        found = self._bit(node) if Effects.UNKNOWN in node.effects else 0  # it may block
        for value in node.inputs:
            found |= self._of_value(value)
        for source in node.controls:
            found |= self._of[source]
        return found

    def _of_value(self, value: Value) -> int:
        node = value.node
        found = self._of[node]
        if value.fed:
            return self._bit(value) if found else 0
        if node.op in SWITCHES:
            sides = [self._bit((node.inputs[1], port)) for port in range(len(node.outputs))]
            self._both_sides.add(sum(sides))
            return found | sides[value.index]
        return found | self._bit(value) if Effects.UNKNOWN in node.effects else found

    def _of_merge(self, node: Node) -> int:
        """A Merge of every side of one predicate is live whenever the conditional is."""
        found = [self._of_value(value) for value in node.inputs if value.node in self._of]
        common, some = -1 if found else 0, 0
        for own in found:
            common, some = common & own, some | own
        is_whole = some & ~common in self._both_sides and all((own & ~common).bit_count() == 1 for own in found)
        return common if is_whole else common | self._bit(node)


def chain(graph: Graph, nodes: Sequence[Node], run: Collection[Node]) -> None:
    """Make each of `nodes` wait for the one before it. `run` holds the nodes of the run that the order is for.

    No fetch comes to need another input, variable or effect, and what is not part of the run gains no work.
    """
    nodes = list(filter(_is_ordinary, nodes))
    order = topological([*nodes, *graph])
    place, rank = {node: at for at, node in enumerate(order)}, {node: at for at, node in enumerate(nodes)}
    conditions, needs, awaited = Conditions(graph), _Needs(graph, order, run), Counter[Node]()

    def join(source: Node, node: Node) -> bool:
        if place[source] > place[node] or not (needs.may_wait(node, source) and conditions.may_wait(node, source)):
            return False
        graph.add_control(node, source)
        awaited[source] += 1
        return True

    for node in reversed(order):
        if (at := rank.get(node)) is not None:
            for later in nodes[at + 2 : at + REACH] if not awaited[node] else ():
                if join(node, later):
                    needs.pass_on(later)
                    break
            any(join(source, node) for source in reversed(nodes[max(at - REACH, 0) : at]))
        needs.pass_on(node)


class _Needs:
    """Sets of the nodes that are not pure, and of the preserved nodes outside the run, as the bits of integers."""

    def __init__(self, graph: Graph, order: list[Node], run: Collection[Node]) -> None:
        self._possibly: dict[Node, int] = {}  # what each node needs if nothing optional is fed
        self._surely: dict[Node, int] = {}  # what it needs whatever is fed
        bit = 1
        for node in order:
            possibly = surely = 0
            if not (node.pure or node.op in ("_Retval", "PlaceholderWithDefault") or _is_control(node)):
                possibly = surely = bit = bit << 1
            for source in node.sources():
                possibly |= self._possibly.get(source, 0)
                surely |= 0 if source.fed and source.sources() else self._surely.get(source, 0)
            self._possibly[node], self._surely[node] = possibly, surely
        roots = [node for node in order if node.preserved or (graph.name and not node.consumers())]
        self._allowed = {node: self._surely[node] for node in roots if node.sources()}  # what each may come to need
        if graph.name:  # a call runs all of its effects together
            effects, together = [node for node in self._allowed if node.op != "_Retval"], 0
            for node in effects:
                together |= self._surely[node]
            self._allowed.update(dict.fromkeys(effects, together))
        others = [] if graph.name else [node for node in self._allowed if node not in run]
        self._serves = {node: 1 << at for at, node in enumerate(others)}
        for node in reversed(order):
            for source in node.sources() if node in self._serves else ():
                self._serves[source] = self._serves.get(source, 0) | self._serves[node]

    def may_wait(self, node: Node, source: Node) -> bool:
        """Whether `node` may wait for `source`. The answer is right once every node after `node` has been passed on."""
        if self._serves.get(node, 0) & ~self._serves.get(source, 0):
            return False
        return not self._possibly[source] & ~self._limit(node)

    def pass_on(self, node: Node) -> None:
        """Whatever runs `node` runs its sources too, so they are held to its limit."""
        limit = self._limit(node)
        for source in node.sources():
            self._allowed[source] = self._allowed.get(source, -1) & limit

    def _limit(self, node: Node) -> int:
        return self._allowed.get(node, -1) | self._surely[node]


def _is_control(node: Node) -> bool:
    return node.info.effects is Effects.CONTROL


def _is_ordinary(node: Node) -> bool:
    """Whether a control edge means no more to it than "wait"."""
    if _is_control(node) or is_lowered(node):
        return False
    return not node.fed and not node.info.effects & Effects.INPUT and node.op not in ("_Arg", "_Retval")
