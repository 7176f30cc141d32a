"""What to tell someone whose estimate is not exact."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from ..config.parse import ShapeSpec
from .estimate import Estimate
from .query import UNKNOWN_FEED

MEASURE = (
    "Guesses about data can be many times too high or too low. "
    "With --inputs for every input, a model that `regraft run` can run is measured instead."
)


def advice(estimate: Estimate) -> list[str]:
    guessed = estimate.method == "exact" and any(item.text != UNKNOWN_FEED for item in estimate.assumptions)
    return feed_advice(estimate.unsettled) + ([MEASURE] if guessed else [])


def feed_advice(unsettled: Mapping[str, ShapeSpec | None]) -> list[str]:
    """For each input, what is unknown and the option that settles it."""
    return [_feed_option(name, shape) for name, shape in unsettled.items()]


def _feed_option(name: str, shape: ShapeSpec | None) -> str:
    if shape is None:
        return f"The rank of {name!r} is unknown: give --feed {shlex.quote(f'{name}=SHAPE')}, with [] for a scalar."
    axes = [str(axis) for axis, size in enumerate(shape) if size is None]
    subject = (
        f"Dimension {axes[0]} of {name!r} is" if len(axes) == 1 else f"Dimensions {', '.join(axes)} of {name!r} are"
    )
    pattern = ",".join("N" if size is None else str(size) for size in shape)
    return f"{subject} unknown: give --feed {shlex.quote(f'{name}={pattern}')}, with a number for each N."
