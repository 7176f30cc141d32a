"""All that a user can ask of `optimize`, whether by options or by keywords."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from ...graph import Error
from ...graph.formats import Format
from .arguments import Shapes
from .parse import ShapeSpec
from .rewriter_config import Config


@frozen(kw_only=True)
class Request:
    fetches: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    feeds: Shapes | None = None  # None: the user has not said what may be fed
    keep_all: bool = False
    cuts: Shapes = field(factory=dict[str, ShapeSpec | None])
    pins: Mapping[str, Any] = field(factory=dict[str, Any])
    renames: Mapping[str, str] = field(factory=dict[str, str])
    freeze: bool = False
    drop_writes: bool = False
    runtime: str | None = None
    config: Config = field(factory=Config)
    format: Format | None = None  # in which the result will be written, if that is known
    verify: bool = False
    inputs: Mapping[str, Any] | None = None  # to verify with
    rtol: float | None = None
    atol: float | None = None
    budget: int | None = None  # in bytes
    budget_inputs: Mapping[str, Any] = field(factory=dict[str, Any])
    output: Path | None = None  # where the job writes the result
    dump: Path | None = None
    peak_nodes: int = 0  # the largest graph whose peak memory is reported

    @property
    def names(self) -> list[str]:
        """The tensors and nodes that it speaks of, other than by the names that it gives them itself."""
        named = [*self.fetches, *self.targets, *(self.feeds or ()), *self.cuts, *self.pins]
        return [*(name for name in named if name not in self.renames.values()), *self.renames]

    def __attrs_post_init__(self) -> None:
        for name, tolerance in (("rtol", self.rtol), ("atol", self.atol)):
            if tolerance is not None and not 0 <= tolerance < float("inf"):
                raise Error(f"{name} must be a finite number that is not negative, not {tolerance}.")
