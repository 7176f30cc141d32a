"""What `estimate_memory` returns."""

from __future__ import annotations

from typing import Any

from ..memory.estimate import Estimate
from ..memory.report import as_json


class MemoryEstimate:
    """The headline figures. `report` has the devices, the tensors alive at the peak, and what was assumed."""

    def __init__(self, found: Estimate) -> None:
        self._found = found
        self.peak_bytes, self.persistent_bytes, self.exact = found.peak_bytes, found.persistent_bytes, found.exact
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
