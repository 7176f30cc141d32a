"""The record of every edit to a module. From it come "did anything change", rollback, worklists and bisection."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from .node import Node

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


class Journal:
    def __init__(self) -> None:
        self.rewrites: list[Rewrite] = []
        self.pass_name = ""  # whom to credit; the pass manager and the rule driver set these two
        self.rule = ""
        self.position = 0  # how many of the edits are in force
        self.undone_to: list[int] = []  # the position after each undoing, for those who remember one
        self._edits: list[Any] = []
        self._grouped = False

    def apply(self, primitive: Primitive, target: object, key: object, value: object) -> None:
        self._edits += primitive, target, key, primitive(target, key, value)
        self.position += 1

    def commit(self, rule: str = "", node: Node | None = None, replacement: str = "") -> None:
        """Close the edits since the last commit, if there are any, as one rewrite of `node`."""
        start = self.rewrites[-1].end if self.rewrites else 0
        if self.position > start and not self._grouped:
            function, name = (node.graph.name, node.name) if node else ("", "")
            rule = rule or self.rule or self.pass_name
            self.rewrites.append(Rewrite(self.pass_name, rule, function, name, replacement, start, self.position))

    @contextmanager
    def group(self, rule: str, node: Node | None = None) -> Generator[None]:
        """Make one rewrite of several steps between which the module may be invalid."""
        outer, self._grouped = self._grouped, True
        try:
            yield
        finally:
            self._grouped = outer
        self.commit(rule, node)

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
        self.position = position
        self.undone_to.append(position)

    def forget(self) -> None:
        """Take the module as it stands for the starting point."""
        self.position = 0
        self.undone_to.append(-1)
        self._edits.clear()
        self.rewrites.clear()

    def rollback(self, position: int) -> None:
        """Undo and forget all edits since that position."""
        self.seek(position)
        self.truncate(position)

    def truncate(self, position: int) -> None:
        """Forget the edits since that position, which have been undone."""
        self.position = position
        self.undone_to.append(position)
        del self._edits[position * _WIDTH :]
        while self.rewrites and self.rewrites[-1].end > position:
            self.rewrites.pop()
