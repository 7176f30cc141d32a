"""`regraft.estimate_memory` and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...graph import Module
from ..config.arguments import as_module, as_names, as_shapes
from ..config.parse import parse_size
from ..memory.estimate import Estimate
from ..memory.estimator import as_feeds, estimate
from ..memory.report import as_json
from ..runtime.devices.placement import DeviceList


class MemoryEstimate:
    """The headline figures. `report` has the devices, the tensors alive at the peak, and what was assumed."""

    def __init__(self, found: Estimate) -> None:
        self._found = found
        self.peak_bytes, self.persistent_bytes, self.exact = found.peak_bytes, found.persistent_bytes, found.exact
        self.tensorflow_peak_bytes = found.tensorflow_peak_bytes
        self.fits = found.budget.fits if found.budget else None
        self.largest_batch = found.budget.largest_batch if found.budget else None

    @property
    def report(self) -> dict[str, Any]:
        """What `regraft memory --json` prints."""
        return as_json(self._found)

    def html(self, title: str = "Memory") -> str:
        """The page that `regraft memory --html` writes."""
        from ..views.memory_page import memory_page

        return memory_page(self._found, title)

    def __str__(self) -> str:
        from ..views.memory_text import headline

        return headline(self._found)

    def __repr__(self) -> str:
        return f"<MemoryEstimate: {self}>"

    def _repr_html_(self) -> str:
        from ..views.page import notebook_frame

        return notebook_frame(self.html())


def estimate_memory(
    module: Module,
    fetches: str | Sequence[str] | None = None,
    *,
    targets: str | Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None] | str | None] | None = None,
    inputs: Mapping[str, Any] | None = None,
    devices: DeviceList = None,
    method: str = "exact",
    budget: int | str | None = None,
) -> MemoryEstimate:
    """The memory that one run needs, without running it. With no fetch or target, the model's default outputs count.

    `shapes` gives the inputs' shapes. `inputs` gives arrays instead, whose values may settle more, such as a branch.
    `budget` is a number of bytes, or a size such as "512MiB". The "classic" method is not an upper bound.
    """
    limit = parse_size(budget) if isinstance(budget, str) else budget
    feeds = as_feeds(as_shapes(shapes), inputs or {})
    fetches, targets = as_names(fetches), as_names(targets)
    found = estimate(as_module(module), fetches, feeds, targets=targets, devices=devices, method=method, budget=limit)
    return MemoryEstimate(found)
