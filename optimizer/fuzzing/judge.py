"""Whoever says what a graph computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from ...graph import Module
from ...graph.dtypes import Array


class Session(Protocol):
    """Runs one module as it is written, and keeps its variables from run to run."""

    def run(
        self, fetches: tuple[str, ...], feeds: Mapping[str, Array], /, *, targets: Sequence[str]
    ) -> Sequence[Array]:
        """The fetched values, in order. If the graph fails, raise `regraft.Error`."""
        ...


Judge: TypeAlias = Callable[[Module], Session]
