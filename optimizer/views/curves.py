"""Memory over a run, before and after optimizing, as the shapes of one plot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..explain.history import Place

if TYPE_CHECKING:
    from ..memory.estimate import Estimate

WIDTH, HEIGHT = 1000, 200  # the plot's own units; the page stretches it
MARKS = ("recomputed", "split")


class Copy(NamedTuple):
    mark: str
    original: str  # its name


class Curve(NamedTuple):
    path: str
    weights: int
    peak: int  # weights included


class Plot(NamedTuple):
    before: Curve
    after: Curve
    budget: int | None
    top: float  # the bytes at its upper edge
    marked: dict[str, str]  # by mark, a path along the steps of the new run that have it


def copies(budget: Mapping[str, Any]) -> dict[Place, Copy]:
    """The nodes that a budget's report lists as copies."""
    return {
        Place(entry["function"], name): Copy(mark, entry["name"])
        for mark in MARKS
        for entry in budget.get(mark, ())
        for name in entry["copies"]
    }


def plot(before: Estimate, after: Estimate, budget: Mapping[str, Any]) -> Plot:
    limit: int | None = budget.get("bytes")
    highest = max(estimate.persistent_bytes + estimate.peak_bytes for estimate in (before, after))
    top = 1.08 * max(highest, min(limit or 0, 2 * highest), 1)
    marks = {place.name: copy.mark for place, copy in copies(budget).items()}
    columns: dict[str, set[int]] = {}
    for index, step in enumerate(after.steps):
        if mark := next(filter(None, map(marks.get, _endings(step))), None):
            columns.setdefault(mark, set()).update(_columns(index, len(after.steps)))
    marked = {mark: "".join(f"M{x} 0h1v1h-1z" for x in sorted(found)) for mark, found in columns.items()}
    return Plot(_curve(before, top), _curve(after, top), limit, top, marked)


def _curve(estimate: Estimate, top: float) -> Curve:
    """A column stands for the highest of its steps, so that no peak is lost."""
    device = max(estimate.devices.values(), key=lambda device: device.peak_bytes)
    heights = [0] * WIDTH
    for index, held in enumerate(device.bytes_by_step):
        for x in _columns(index, len(device.bytes_by_step)):
            heights[x] = max(heights[x], device.persistent_bytes + held)
    outline = "".join(
        f"H{x}V{HEIGHT * (1 - height / top):.1f}"
        for x, height in enumerate(heights)
        if not x or height != heights[x - 1]
    )
    return Curve(f"M0 {HEIGHT}{outline}H{WIDTH}V{HEIGHT}", device.persistent_bytes, max(heights))


def _columns(step: int, steps: int) -> range:
    first = step * WIDTH // steps
    return range(first, max(first + 1, (step + 1) * WIDTH // steps))


def _endings(step: str) -> Iterator[str]:
    """A step in a function is named after the calls that led there."""
    while step:
        yield step
        step = step.partition("/")[2]
