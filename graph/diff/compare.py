"""Comparing two modules: their graphs, node by node, and all else that they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from ..ir.function import Function
from ..ir.graph import Graph
from ..ir.module import Module
from ..ir.node import COLOCATION, Node
from ..metadata.saver import OLD_RESTORES, with_current_restores
from ..registry.attr_value import Attrs
from . import remarks
from .attributes import PEERS, AttrChanges, changed_attrs
from .changes import Change, Comparison, GraphPair
from .matching import LaterName, match
from .metadata import on_metadata


def compare_modules(before: Module, after: Module, later_name: LaterName | None = None) -> Comparison:
    """Nodes and functions are matched by name, and those left over by structure, or by `later_name` if it is given."""
    after = after.copy() if after is before else after  # a node belongs to one side
    if before.checkpoint and after.checkpoint and before.graph.has(*OLD_RESTORES) != after.graph.has(*OLD_RESTORES):
        # Writing brings a saver up to date with its checkpoint, which is no more a difference than the new format is.
        before, after = with_current_restores(before), with_current_restores(after)
    comparer = _Comparer(before, after)
    graphs = comparer.graph_pairs(later_name)
    found = [
        *remarks.on_functions(before, after, comparer.renamed),
        *remarks.on_signatures(before, after),
        *remarks.on_python_functions(before, after),
        *remarks.on_variables(before, after),
        *remarks.on_assets(before, after),
        *on_metadata(before, after),
    ]
    return Comparison(graphs, found)


class _Comparer:
    def __init__(self, before: Module, after: Module) -> None:
        self.before, self.after = before, after
        self.renamed: dict[str, str] = {}  # functions
        self._lost = before.functions.keys() - after.functions.keys()
        self._gained = after.functions.keys() - before.functions.keys()
        self._attr_changes: dict[tuple[int, int], AttrChanges] = {}

    def graph_pairs(self, later_name: LaterName | None) -> list[GraphPair]:
        """A function that nothing calls counts only if both modules have it and it differs."""
        olds, news = self.before.functions, self.after.functions
        pending: list[tuple[Graph | None, Graph | None]] = [(self.before.graph, self.after.graph)]
        pending += [(olds[name].body, news[name].body) for name in sorted(olds.keys() & news.keys())]
        matched: list[tuple[Graph | None, Graph | None, dict[Node, Node]]] = []
        for old, new in pending:  # grows as renamed functions are found
            matches = {} if old is None or new is None else match(old, new, later_name)
            matched.append((old, new, matches))
            if old is not None and self._lost and self._gained:
                pending += [(was.body, now.body) for was, now in self._renamed_callees(old, matches)]
        called_before, called_after = self.before.called(), self.after.called()
        matched += [(f.body, None, {}) for f in called_before if f.name in self._lost]
        matched += [(None, f.body, {}) for f in called_after if f.name in self._gained]
        pairs = [
            GraphPair(old, new, matches, list(self._changes(old or (), new or (), matches)))
            for old, new, matches in matched
            if old is not None or new is not None
        ]
        in_use = {"", *(function.name for function in called_before + called_after)}
        return [pair for pair in pairs if pair.changes or pair.name in in_use]

    def _renamed_callees(self, graph: Graph, matches: Mapping[Node, Node]) -> Iterator[tuple[Function, Function]]:
        """Two functions are one if the same node calls them in the same role."""
        for node in graph:
            if node.info.pure or node not in matches:
                continue
            now_called = _callees_by_role(matches[node])
            for role, was in _callees_by_role(node).items():
                now = now_called.get(role, "")
                if was in self._lost and now in self._gained:
                    self._lost.remove(was)
                    self._gained.remove(now)
                    self.renamed[was] = now
                    yield self.before.functions[was], self.after.functions[now]

    def _changes(self, olds: Iterable[Node], news: Iterable[Node], matches: Mapping[Node, Node]) -> Iterator[Change]:
        for old in olds:
            new = matches.get(old)
            if new is None:
                yield Change(old, None)
            elif change := self._change(old, new, matches):
                yield change
        yield from (Change(None, new) for new in news if new not in matches)

    def _change(self, old: Node, new: Node, matches: Mapping[Node, Node]) -> Change | None:
        aspects: list[str] = []
        if self.renamed.get(old.op, old.op) != new.op:
            aspects.append("op")
        if [(matches.get(v.node), v.index) for v in old.inputs] != [(v.node, v.index) for v in new.inputs]:
            aspects.append("inputs")
        if (old.controls or new.controls) and set(map(matches.get, old.controls)) != {*new.controls}:
            aspects.append("controls")
        names, largest = self._changed_attrs(old, new)
        if _colocations(old, matches) != _colocations(new, {}):
            names = (PEERS, *names)
        if names:
            aspects.append("attributes")
        if old.device != new.device:
            aspects.append("device")
        if aspects or (old.name != new.name and old.op != "_Retval"):
            return Change(old, new, tuple(aspects), names, largest)
        return None

    def _changed_attrs(self, old: Node, new: Node) -> AttrChanges:
        key = id(old.attrs), id(new.attrs)
        found = self._attr_changes.get(key)
        if found is None:
            found = self._attr_changes[key] = changed_attrs(old.attrs, new.attrs, self.renamed)
        return found


def _callees_by_role(node: Node) -> dict[tuple[str, int], str]:
    roles = {("", 0): node.op}
    for key in sorted(node.attrs.stored):
        references = Attrs({key: node.attrs.stored[key]}).functions()
        roles.update(((key, position), reference.name) for position, reference in enumerate(references))
    return roles


def _colocations(node: Node, matches: Mapping[Node, Node]) -> set[str] | None:
    """The node's colocations, under the names that those nodes have in the other graph."""
    if PEERS not in node.attrs.stored:
        return None
    entries: Any = node.attrs[PEERS]
    names = set[str]()
    for entry in cast(list[Any], entries) if isinstance(entries, list) else [entries]:
        named = node.graph.nodes.get(str(entry).removeprefix(COLOCATION))
        names.add(COLOCATION + matches.get(named, named).name if named else str(entry))
    return names or None
