"""Both graphs, and each node's story, as the report's script reads them (see templates/report_model.js)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...graph import Error, Node
from ...graph.diff import Change, Comparison, GraphPair
from ..explain.history import History, Place
from ..explain.reasons import Reasons
from . import diff_text
from .curves import Copy
from .printable import printable

MAX_TYPED_NODES = 50_000  # in a larger model, shapes are not worth inferring for the page
MAX_PORTS = 4  # whose types are shown
NONE = -1


class Narrator(NamedTuple):
    history: History
    reasons: Reasons
    copies: Mapping[Place, Copy]  # what a budget recomputed or split
    labels: Mapping[str, str]  # the names that Python has for functions


class PageData:
    """Nodes refer to each other by their order in it, and to text by its place in a table: most of it repeats."""

    def __init__(self, found: Comparison, narrator: Narrator | None) -> None:
        self._narrator = narrator
        self._texts: dict[str, int] = {}
        self.rules: set[tuple[str, str]] = set()  # the passes and rules that some story tells of
        self.marks = Counter[str]()
        self._typed = found.nodes_before + found.nodes_after <= MAX_TYPED_NODES
        nodes = (node for pair in found.graphs for graph in (pair.before, pair.after) for node in graph or ())
        self.numbers = {node: number for number, node in enumerate(nodes)}
        self._final = {Place.of(node): node for pair in found.graphs for node in pair.after or ()}
        graphs = [self._graph(pair) for pair in found.graphs]
        self.document = {"graphs": graphs, "texts": list(map(printable, self._texts))}

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _graph(self, pair: GraphPair) -> dict[str, Any]:
        changes = {node: change for change in pair.changes for node in (change.before, change.after) if node}
        before = [self._node(node, pair, changes.get(node)) for node in pair.before or ()]
        after = [self._node(node, pair, changes.get(node)) for node in pair.after or ()]
        label = self._narrator.labels.get(pair.name, "") if self._narrator else ""
        return {"name": self._text(pair.name), "label": self._text(label), "sides": [before, after]}

    def _node(self, node: Node, pair: GraphPair, change: Change | None) -> list[Any]:
        counterpart = pair.matches.get(node)
        return [
            self._text(node.name),
            self._text(node.op),
            self._text(change.status if change else "same"),
            self._text(diff_text.definition(node)),
            self._text(self._types(node)),
            [self.numbers[source] for source in dict.fromkeys(value.node for value in node.inputs)],
            [self.numbers[source] for source in node.controls],
            self.numbers[counterpart] if counterpart else NONE,
            self._text(diff_text.describe(change) if change else ""),
            *self._story(node, counterpart, stays=node.graph is pair.after),
        ]

    def _types(self, node: Node) -> str:
        if not self._typed:
            return ""
        try:
            types = [diff_text.type_words(value.type.dtype, value.type.shape) for value in node.outputs[:MAX_PORTS]]
        except Error:
            return ""
        return ", ".join(types + ["..."] * (len(node.outputs) > MAX_PORTS))

    def _story(self, node: Node, counterpart: Node | None, *, stays: bool) -> list[Any]:
        """A node's steps, why it stays, its successor, whether that stands in its place, and what copy it is."""
        if self._narrator is None:
            return [[], [], NONE, 0, self._text(""), self._text("")]
        history, reasons, copies, _ = self._narrator
        place = Place.of(node)
        # The steps of a matched pair are told once.
        steps = [] if counterpart and not stays else history.steps(Place.of(counterpart or node), place)
        self.rules.update((step.pass_name, step.rule) for step in steps)
        copy = copies.get(place) if stays else None
        self.marks.update([copy.mark] if copy else [])
        taken_by = None if stays or counterpart else history.successor_of(place)
        successor = taken_by and self._final.get(taken_by.place)
        return [
            [[self._text(step.pass_name), self._text(step.rule), self._text(step.action)] for step in steps],
            [self._text(reason) for reason in reasons.of(node)] if stays else [],
            self.numbers[successor] if successor else NONE,
            int(bool(taken_by and taken_by.direct)),
            self._text(copy.mark if copy else ""),
            self._text(copy.original if copy else ""),
        ]
