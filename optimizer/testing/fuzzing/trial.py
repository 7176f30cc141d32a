"""Optimizing one case, and holding the result to the original."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen

from ....graph import Error, Module, text
from ....graph.ir.graph import split_name
from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import Array
from ...config.arguments import as_shapes
from ...config.request import Request
from ...config.rewriter_config import Config
from ...pipeline.job import Job
from ...plugins.discovery import Plugins
from .case import Case, Run
from .judge import Differentiating, Judge
from .operands import Facts, listed

Outcome: TypeAlias = Sequence[Array] | Error
_GRADIENT_ERROR = 1e-3


@frozen
class Fault:
    kind: str  # shrinking keeps to one
    detail: str
    optimized: Module | None = None


@frozen
class Trial:
    plugins: Plugins
    config: Config
    judge: Judge
    client: Judge | None = None  # a second runtime, which must take the result if it took the original

    def fault(self, case: Case, expected: list[Outcome]) -> Fault | None:
        """`expected` is `outcomes` of the case's own module."""
        try:
            optimized = self._optimized(case, case.module)
            again = self._optimized(case, optimized)
        except Error as error:
            return Fault("The optimizer failed", str(error))
        if fault := self._difference(case, expected, optimized) or self._gradient_difference(case, optimized):
            return fault
        if self.client:
            # A client has faults of its own, so it counts only where it gets the original right.
            served = evolve(self, judge=self.client)
            fault = served._difference(case, expected, optimized)
            if fault and not served._difference(case, expected, case.module):
                return evolve(fault, kind=f"{fault.kind} in the client")
        # A plugin's final pass may leave work for the rounds of a second run, so a third must change nothing.
        finals = {p.name for p in self.plugins.passes.values() if p.final and not self.plugins.is_builtin(p)}
        if any(rewrite.pass_name in finals for rewrite in optimized.journal.rewrites):
            optimized, again = again, self._optimized(case, again)
        if rules_applied(again) and text.render(again, canonical=True) != text.render(optimized, canonical=True):
            return Fault("A second run changed the graph", f"by {rules_applied(again)}", optimized)
        return None

    def _difference(self, case: Case, expected: list[Outcome], optimized: Module) -> Fault | None:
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
        return None

    def _gradient_difference(self, case: Case, optimized: Module) -> Fault | None:
        if not case.differentiable:
            return None
        wanted, found = self._gradients(case, case.module), self._gradients(case, optimized)
        for fetch, want in wanted.items():
            got = found[fetch]
            if want is None or (isinstance(want, Error) and isinstance(got, Error)):
                continue
            if isinstance(want, Error):
                return Fault("A gradient is no longer forbidden", f"that of {fetch}", optimized)
            if got is None or isinstance(got, Error):
                return Fault("A gradient is lost", f"that of {fetch}", optimized)
            for name in sorted({*want, *got}):
                zeros = np.zeros_like(case.runs[-1].feeds[name])
                a, b = want.get(name, zeros), got.get(name, zeros)
                if a.shape != b.shape or not np.allclose(b, a, rtol=_GRADIENT_ERROR, atol=_GRADIENT_ERROR):
                    detail = f"in the last run, that of {fetch} by {name} was {_show(a)} and is {_show(b)}"
                    return Fault("A gradient changed", detail, optimized)
        return None

    def _gradients(self, case: Case, module: Module) -> dict[str, Mapping[str, Array] | Error | None]:
        """By fetch, in the last run. Empty if the judge takes none."""
        session, run = self.judge(module), case.runs[-1]
        if not isinstance(session, Differentiating):
            return {}
        gradients: dict[str, Mapping[str, Array] | Error | None] = {}
        for fetch in run.fetches:
            try:
                gradients[fetch] = session.gradients(fetch, _feeds(run, module))
            except Error as error:
                gradients[fetch] = error
        return gradients

    def outcomes(self, case: Case, module: Module) -> list[Outcome]:
        """They end with a failed run if there is state, since how far that run got is anyone's guess."""
        session = self.judge(module)
        outcomes: list[Outcome] = []
        for run in case.runs:
            try:
                outcomes.append(session.run(run.fetches, _feeds(run, module), targets=run.targets))
            except Error as error:
                outcomes.append(error)
                if case.stateful:
                    break
        return outcomes

    def _optimized(self, case: Case, module: Module) -> Module:
        names = case.interface
        feeds = None if names.feeds is None else as_shapes(names.feeds)
        request = Request(fetches=names.fetches, targets=names.targets, feeds=feeds, config=self.config)
        result = Job(module.copy(), request, self.plugins).run()
        if endless := [note for note in result.notes if note.startswith("Stopped after")]:
            raise Error(endless[0])
        return result.module


def _feeds(run: Run, module: Module) -> dict[str, Array]:
    return {name: array for name, array in run.feeds.items() if split_name(name)[0] in module.graph}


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
