"""Optimizing one case, and holding the result to the original."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ...graph import Error, Module, dtypes, text
from ...graph.dtypes import Array
from ...graph.graph import split_name
from ..arguments import as_shapes
from ..config import Config
from ..pipeline import Job
from ..plugins import Catalog
from ..request import Request
from .case import Case
from .judge import Judge
from .operands import Facts, listed

Outcome: TypeAlias = Sequence[Array] | Error


@frozen
class Fault:
    kind: str  # shrinking keeps to one
    detail: str
    optimized: Module | None = None


@frozen
class Trial:
    catalog: Catalog
    config: Config
    judge: Judge

    def fault(self, case: Case, expected: list[Outcome]) -> Fault | None:
        """`expected` is `outcomes` of the case's own module."""
        try:
            optimized = self._optimized(case, case.module)
            again = self._optimized(case, optimized)
        except Error as error:
            return Fault("The optimizer failed", str(error))
        try:
            found = self.outcomes(case, optimized)
        except Error as error:
            return Fault("The optimized graph does not load", str(error), optimized)
        for number, (run, want, got) in enumerate(zip(case.runs, expected, found, strict=False), 1):
            if isinstance(want, Error) or isinstance(got, Error):
                if not isinstance(got, Error):
                    return Fault("An error was lost", f"in run {number}: {want}", optimized)
                if not isinstance(want, Error):
                    return Fault("The optimized graph fails", f"in run {number}: {got}", optimized)
                continue
            for name, a, b in zip(run.fetches, want, got, strict=True):
                if not _agree(a, b, case.facts[name]):
                    return Fault(
                        "A value changed", f"in run {number}, {name} was {_show(a)} and is {_show(b)}", optimized
                    )
        if rules_applied(again) and text.render(again, canonical=True) != text.render(optimized, canonical=True):
            return Fault("A second run changed the graph", f"by {rules_applied(again)}", optimized)
        return None

    def outcomes(self, case: Case, module: Module) -> list[Outcome]:
        """They end with a failed run if there is state, since how far that run got is anyone's guess."""
        session = self.judge(module)
        outcomes: list[Outcome] = []
        for run in case.runs:
            feeds = {name: array for name, array in run.feeds.items() if split_name(name)[0] in module.graph}
            try:
                outcomes.append(session.run(run.fetches, feeds, targets=run.targets))
            except Error as error:
                outcomes.append(error)
                if case.stateful:
                    break
        return outcomes

    def _optimized(self, case: Case, module: Module) -> Module:
        names = case.interface
        feeds = None if names.feeds is None else as_shapes(names.feeds)
        request = Request(fetches=names.fetches, targets=names.targets, feeds=feeds, config=self.config)
        result = Job(module.copy(), request, self.catalog).run()
        if endless := [note for note in result.notes if note.startswith("Stopped after")]:
            raise Error(endless[0])
        return result.module


def rules_applied(module: Module) -> str:
    rewrites = module.journal.rewrites
    return ", ".join(dict.fromkeys(f"{item.pass_name}/{item.rule}" for item in rewrites if item.pass_name))


def _agree(want: Array, got: Array, facts: Facts) -> bool:
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return False
    if not dtypes.is_float(want.dtype):
        return want.tolist() == got.tolist()
    want, got = want.astype(np.float64), got.astype(np.float64)
    if facts.signed and np.any((want == 0) & (np.signbit(want) != np.signbit(got))):
        return False
    return bool(np.allclose(got, want, rtol=0, atol=facts.error, equal_nan=True))


def _show(array: Array) -> str:
    return f"{listed(array.tolist())} ({array.dtype}{listed(array.shape)})"
