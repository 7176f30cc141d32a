"""`regraft.diff`: a comparison that shows itself in a terminal and in a notebook."""

from __future__ import annotations

from typing import Any

from ...graph import Module
from ...graph.diff import Comparison, as_json, compare_modules
from ..config.arguments import as_module
from ..views.diff_text import diff_lines, summary


class Diff:
    """How two models differ: the nodes `added`, `removed`, `changed` and `renamed`, and in `report` all else too.

    It is false if they do not differ.
    """

    def __init__(self, found: Comparison) -> None:
        self._found = found
        self.added, self.removed, self.changed, self.renamed = found.added, found.removed, found.changed, found.renamed

    @property
    def report(self) -> dict[str, Any]:
        """What `regraft diff --json` prints."""
        return as_json(self._found)

    def html(self, title: str = "Two models compared") -> str:
        """The page that `regraft diff --html` writes."""
        from ..views.report import diff_page

        return diff_page(self._found, title)

    def __bool__(self) -> bool:
        return bool(self._found)

    def __str__(self) -> str:
        return "\n".join(line.text for line in diff_lines(self._found))

    def __repr__(self) -> str:
        return f"<Diff: {summary(self._found)}>"

    def _repr_html_(self) -> str:
        from ..views.page import notebook_frame

        return notebook_frame(self.html())


def diff(before: Module, after: Module) -> Diff:
    """Compare two models. Order in the file and the spelling of constants, inputs and defaults are no difference."""
    return Diff(compare_modules(as_module(before), as_module(after)))
