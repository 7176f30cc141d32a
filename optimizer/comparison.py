"""`regraft.diff`: a comparison that shows itself in a terminal and in a notebook."""

from __future__ import annotations

from ..graph import Module
from ..graph import diff as graph_diff
from .views.diff_text import diff_lines


class Diff(graph_diff.Diff):
    """How two models differ: the nodes `added`, `removed`, `changed` and `renamed`, and `remarks` on all else.

    It is false if they do not differ.
    """

    def html(self, title: str = "Two models compared") -> str:
        """The page that `regraft diff --html` writes."""
        from .views.report import diff_page

        return diff_page(self, title)

    def __str__(self) -> str:
        return "\n".join(line.text for line in diff_lines(self))

    def _repr_html_(self) -> str:
        from .views.page import notebook_frame

        return notebook_frame(self.html())


def diff(before: Module, after: Module) -> Diff:
    """Compare two models. Order in the file and the spelling of constants, inputs and defaults are no difference."""
    found = graph_diff.diff(before, after)
    return Diff(found.graphs, found.remarks)
