"""The record of every edit to a module. From it come "did anything change", rollback, worklists and bisection."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias

from .node import Node, Value

Primitive: TypeAlias = Callable[[Any, Any, Any], Any]  # see edits.py
_WIDTH = 4  # an edit's primitive, target, key and displaced value; flat, since there can be millions


class Edit(NamedTuple):
    primitive: Primitive
    target: Any
    key: Any
    displaced: Any


class Rewrite(NamedTuple):
    """The edits from position `start` to `end`. The module is valid, and computes the same, before and after them."""

    pass_name: str
    rule: str
    function: str  # empty for the main graph
    node: str
    replacement: str  # the name of what stands in the node's place, if anything does
    start: int
    end: int
    reason: str = ""


class Step:
    """One rewrite in the making; see `Graph.rewrite`. A step inside another is part of the outer one."""

    __slots__ = ("_journal", "_name", "_node", "_start", "reason", "replacement")

    def __init__(self, journal: Journal, name: str, node: Node | None) -> None:
        self._journal, self._name, self._node, self._start = journal, name, node, journal.position
        self.replacement: Value | Node | None = None  # what stands in the node's place, for `explain`
        self.reason = ""  # for `explain` too: words such as "so that ..."

    @property
    def changed(self) -> bool:
        return self._journal.position > self._start

    def undo(self) -> None:
        """Take back the step's edits so far."""
        if self.changed:
            self._journal.rollback(self._start)

    def __enter__(self) -> Self:
        self._start = self._journal.position
        self._journal.open_steps += 1
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        journal = self._journal
        journal.open_steps -= 1
        if kind is not None:
            self.undo()
        elif not journal.open_steps and journal.position > self._start:
            journal.commit(self._name, self._node, self.replacement.name if self.replacement else "", self.reason)


class Changes:
    """A cursor over edits, which keeps a worklist or an analysis current. Undoing an edit counts as one."""

    __slots__ = ("_edited", "_seen")

    def __init__(self, edited: list[Node]) -> None:
        self._edited, self._seen = edited, len(edited)

    def take(self) -> list[Node]:
        """The nodes that were added, removed, rewired or redefined since the last call, each once."""
        start, self._seen = self._seen, len(self._edited)
        return list(dict.fromkeys(self._edited[start:])) if start < self._seen else []


class Journal:
    def __init__(self) -> None:
        self.rewrites: list[Rewrite] = []
        self.rule = ""  # the rule driver sets it, so that edits are credited to the rule
        self.edited: list[Any] = []  # the target of each edit or undoing; unlike the edits, it only grows
        self._pass_name = ""
        self._pass_start = 0
        self.position = 0  # how many of the edits are in force
        self._edits: list[Any] = []
        self.open_steps = 0

    @property
    def pass_name(self) -> str:
        """The pass that is running, or empty."""
        return self._pass_name

    @pass_name.setter
    def pass_name(self, name: str) -> None:
        self._pass_name, self._pass_start = name, len(self.edited)

    @property
    def epoch(self) -> int:
        """The key of every cached analysis. Any edit changes it, but a pass's own edits only when that pass ends."""
        return self._pass_start if self._pass_name else len(self.edited)

    def apply(self, primitive: Primitive, target: object, key: object, value: object) -> None:
        self._edits += primitive, target, key, primitive(target, key, value)
        self.edited.append(target)
        self.position += 1

    def commit(self, rule: str = "", node: Node | None = None, replacement: str = "", reason: str = "") -> None:
        """Close the edits since the last rewrite, if there are any. Those of a Builder come before their step."""
        start = self.rewrites[-1].end if self.rewrites else 0
        if self.position > start and not self.open_steps:
            function, name = (node.graph.name, node.name) if node else ("", "")
            rule = rule or self.rule or self._pass_name
            rewrite = Rewrite(self._pass_name, rule, function, name, replacement, start, self.position, reason)
            self.rewrites.append(rewrite)

    def edits(self, start: int = 0, end: int | None = None) -> Iterator[Edit]:
        for at in range(start * _WIDTH, (self.position if end is None else end) * _WIDTH, _WIDTH):
            yield Edit(*self._edits[at : at + _WIDTH])

    def touched(self, start: int) -> list[Any]:
        """The nodes (alive or not), functions and modules edited since that position."""
        return list(dict.fromkeys(self._edits[start * _WIDTH + 1 : self.position * _WIDTH : _WIDTH]))

    def seek(self, position: int) -> None:
        """Undo or redo edits, forgetting none. Come back to the end, or roll back, before editing again."""
        forwards = position > self.position
        steps = range(self.position, position) if forwards else range(self.position - 1, position - 1, -1)
        for step in steps:
            primitive, target, key, value = self._edits[step * _WIDTH : (step + 1) * _WIDTH]
            self._edits[step * _WIDTH + 3] = primitive(target, key, value)
            self.edited.append(target)
        self.position = position

    def forget(self) -> None:
        """Take the module as it stands for the starting point."""
        self.position = 0
        self._edits.clear()
        self.rewrites.clear()

    def rollback(self, position: int) -> None:
        """Undo and forget all edits since that position."""
        self.seek(position)
        self.truncate(position)

    def truncate(self, position: int) -> None:
        """Forget the edits since that position, which have been undone."""
        self.position = position
        del self._edits[position * _WIDTH :]
        while self.rewrites and self.rewrites[-1].end > position:
            self.rewrites.pop()
