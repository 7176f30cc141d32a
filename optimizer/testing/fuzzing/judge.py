"""Whoever says what a graph computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from ....graph import Module
from ....graph.tensors.dtypes import Array


class Session(Protocol):
    """Runs one module as it is written, and keeps its variables from run to run."""

    def run(
        self, fetches: tuple[str, ...], feeds: Mapping[str, Array], /, *, targets: Sequence[str]
    ) -> Sequence[Array]:
        """The fetched values, in order. If the graph fails, raise `regraft.Error`."""
        ...


@runtime_checkable
class Differentiating(Protocol):
    """A session that also takes gradients."""

    def gradients(self, fetch: str, feeds: Mapping[str, Array], /) -> Mapping[str, Array] | None:
        """For each feed that has one, the gradient of the fetch's sum. None if some op has no gradient.

        If the graph forbids it, as PreventGradient does, raise `regraft.Error`.
        """
        ...


Judge: TypeAlias = Callable[[Module], Session]
