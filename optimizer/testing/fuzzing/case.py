"""A graph under test, and the runs to make of it."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import frozen

from ....graph import Module, text
from ....graph.tensors.dtypes import Array
from ...interface.preserve import Interface, clear_marks, mark_preserved
from .operands import Facts, listed


@frozen
class Run:
    fetches: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    feeds: Mapping[str, Array] = {}


@frozen
class Case:
    """The runs share one session: the init ops, then the steps, then a read of every variable."""

    module: Module
    runs: tuple[Run, ...]
    names_feeds: bool  # whether the optimizer is told what will be fed
    stateful: bool
    facts: Mapping[str, Facts]  # by tensor name
    vital: frozenset[str]  # nodes that shrinking must not touch, or a loop may never end or a race begin
    differentiable: bool = False  # whether its gradients are well conditioned too

    @property
    def interface(self) -> Interface:
        fetches = dict.fromkeys(name for run in self.runs for name in run.fetches)
        targets = dict.fromkeys(name for run in self.runs for name in run.targets)
        feeds = dict.fromkeys(name for run in self.runs for name in run.feeds)
        return Interface(tuple(fetches), tuple(targets), tuple(feeds) if self.names_feeds else None)

    def render(self, module: Module | None = None) -> str:
        """The graph, or another with its interface, in the text form."""
        module = module or self.module
        mark_preserved(module, self.interface)
        try:
            return text.render(module)
        finally:
            clear_marks(module.graph)

    def describe_runs(self) -> str:
        lines: list[str] = []
        for number, run in enumerate(self.runs, 1):
            lines.append(f"# run {number}: {', '.join([*run.fetches, *(f'^{name}' for name in run.targets)])}")
            lines += [f"#   {name} = {listed(array.tolist())}" for name, array in run.feeds.items()]
        return "\n".join(lines)
