"""Which node of one graph is which of the other: by name first, then by structure. All of it takes linear time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias

from ..ir.function import BOUNDARY_OPS
from ..ir.graph import Graph
from ..ir.node import Node
from ..ir.topological import forward_sources, topological
from .attributes import fingerprint

Key: TypeAlias = Callable[[Node], Hashable]
Links: TypeAlias = Callable[[Node], Iterable[tuple[Hashable, Node]]]  # a node's neighbours, each with its role
LaterName: TypeAlias = Callable[[Node], str | None]
_CONTROL = -1  # in place of an input's position
_WIDE = 16
_BACK_EDGE = -1  # in place of the number of a node that comes later in a loop


def match(before: Graph, after: Graph, later_name: LaterName | None = None) -> dict[Node, Node]:
    """Each matched node's counterpart, in both directions. Where `later_name` knows the renames, none is guessed."""
    matches: dict[Node, Node] = {}
    for name, old in before.nodes.items():
        new = after.nodes.get(name)
        if new and old.op != "_Retval" and new.op != "_Retval" and (old.op == "_Arg") == (new.op == "_Arg"):
            matches[old], matches[new] = new, old
    for op in BOUNDARY_OPS:
        by_index = {new.attrs.get("index"): new for new in after.find(op) if new not in matches}
        for old in before.find(op):
            if old not in matches and (new := by_index.pop(old.attrs.get("index"), None)):
                matches[old], matches[new] = new, old
    olds, news = ([node for node in graph if node not in matches] for graph in (before, after))
    if later_name:
        for old in olds:
            if (new := after.nodes.get(later_name(old) or "")) and new not in matches:
                matches[old], matches[new] = new, old
        return matches
    kinds = {_kind(node) for node in olds} & {_kind(node) for node in news} if olds and news else set[Hashable]()
    if kinds:
        _Matcher(matches, *([node for node in nodes if _kind(node) in kinds] for nodes in (olds, news))).run()
    return matches


class _Matcher:
    """Pairs the nodes that names left over, on ever weaker evidence."""

    def __init__(self, matches: dict[Node, Node], olds: list[Node], news: list[Node]) -> None:
        self.matches = matches
        self.free = {*olds, *news}
        self.olds, self.news = (topological(nodes, self._free_sources) for nodes in (olds, news))
        self._numbers: dict[Hashable, int] = {}
        self._fingerprints: dict[int, int] = {}
        self.computes: dict[Node, int] = {}  # the same number for the same computation on the same values
        self.serves: dict[Node, int] = {}  # the same number if it is also used in the same way

    def run(self) -> None:
        for nodes in (self.olds, self.news):
            for node in nodes:
                self.computes[node] = self._number(self._computation(node))
            for node in reversed(nodes):
                self.serves[node] = self._number(self._service(node))
        self._spread(self._frontier(), self.serves.__getitem__, _sources)
        self._pair_equals(self.serves.__getitem__, self.olds)
        self._spread(self._frontier(), self.computes.__getitem__, _sources)
        # Equal constants are everywhere, so one is matched only through what reads it.
        self._pair_equals(self.computes.__getitem__, [node for node in self.olds if node.inputs])
        if not self.matches:
            self._pair_only_ones()
        self._spread(self._frontier(), _kind, _neighbours, certain=True)

    def _free_sources(self, node: Node) -> list[Node]:
        return [source for source in forward_sources(node) if source in self.free]

    def _number(self, description: Hashable) -> int:
        return self._numbers.setdefault(description, len(self._numbers))

    def _identity(self, node: Node, numbers: dict[Node, int]) -> int:
        if node in self.free:
            return numbers.get(node, _BACK_EDGE)
        return self._number(frozenset([node, self.matches.get(node)]))

    def _computation(self, node: Node) -> Hashable:
        attrs = self._fingerprints.get(id(node.attrs))
        if attrs is None:
            attrs = self._fingerprints[id(node.attrs)] = self._number(fingerprint(node.attrs))
        inputs = tuple([(self._identity(value.node, self.computes), value.index) for value in node.inputs])
        controls = frozenset([self._identity(source, self.computes) for source in node.controls])
        return _kind(node), node.device, attrs, inputs, controls

    def _service(self, node: Node) -> Hashable:
        uses = [(self._identity(user, self.serves), position) for position, user in _consumers(node)]
        return self.computes[node], tuple(sorted(uses))

    def _pair(self, old: Node, new: Node) -> None:
        self.matches[old], self.matches[new] = new, old
        self.free -= {old, new}

    def _frontier(self) -> list[Node]:
        """The matched nodes of the first graph that have a free neighbour."""
        near = (other for node in self.olds if node in self.free for other in (*node.sources(), *node.consumers()))
        return [node for node in dict.fromkeys(near) if node in self.matches]

    def _pair_equals(self, key: Key, olds: list[Node]) -> None:
        """Ends first: where several are equal, the choice for an end settles it for all that leads there."""
        equals: dict[Hashable, list[Node]] = {}
        for new in self.news:
            equals.setdefault(key(new), []).append(new)
        for old in reversed(olds):
            candidates = equals.get(key(old), [])
            while candidates and old in self.free:
                if (new := candidates.pop()) in self.free:
                    self._pair(old, new)
                    self._spread([old], key, _sources)

    def _pair_only_ones(self) -> None:
        olds, news = (self._grouped((("", node) for node in nodes), _kind) for nodes in (self.olds, self.news))
        for group, nodes in olds.items():
            if len(nodes) == len(news.get(group, ())) == 1:
                self._pair(nodes[0], news[group][0])

    def _spread(self, pending: list[Node], key: Key, links: Links, *, certain: bool = False) -> None:
        """From matched nodes, pair the free neighbours with one role and key; if `certain`, only the only ones."""
        while pending:
            node = pending.pop()
            if _kind(node) != _kind(self.matches[node]):
                continue
            olds, news = (self._grouped(links(side), key) for side in (node, self.matches[node]))
            for group, nodes in olds.items():
                others = news.get(group, [])
                if certain and not len(nodes) == len(others) == 1:
                    continue
                for old, new in zip(nodes, others, strict=False):
                    if old in self.free and new in self.free:
                        self._pair(old, new)
                        pending.append(old)

    def _grouped(self, links: Iterable[tuple[Hashable, Node]], key: Key) -> dict[Hashable, list[Node]]:
        groups: dict[Hashable, list[Node]] = {}
        for role, node in links:
            if node in self.free:
                groups.setdefault((role, key(node)), []).append(node)
        return groups


def _kind(node: Node) -> Hashable:
    """What a renamed node must keep. A function called by its name may itself have been renamed."""
    if node.op == "Const" and (tensor := node.attrs.tensor("value")):
        return tensor.dtype, tensor.shape
    return "" if node.op in node.graph.module.functions else node.op


def _sources(node: Node) -> Iterator[tuple[int, Node]]:
    yield from ((position, value.node) for position, value in enumerate(node.inputs))
    yield from ((_CONTROL, source) for source in node.controls)


def _consumers(node: Node) -> Iterator[tuple[int, Node]]:
    """Positions stop at `_WIDE`, since finding each in a node of many inputs would take quadratic time."""
    for value in node.outputs:
        for reader in value.readers:
            first = reader.inputs[:_WIDE]
            yield first.index(value) if value in first else _WIDE, reader
    yield from ((_CONTROL, control_user) for control_user in node.control_users)


def _neighbours(node: Node) -> Iterator[tuple[Hashable, Node]]:
    yield from ((("source", role), source) for role, source in _sources(node))
    yield from ((("consumer", role), consumer) for role, consumer in _consumers(node))
