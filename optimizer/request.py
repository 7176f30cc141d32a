"""All that a user can ask of `optimize`, whether by options or by keywords."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from attrs import field, frozen

from ..graph.formats import Form
from .config import Config, as_names
from .spelling import ShapeSpec

Shapes = Mapping[str, ShapeSpec | None]


def as_shapes(value: str | Iterable[str] | Mapping[str, Iterable[int | None] | None]) -> Shapes:
    """Tensor names, each with a shape or without."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(as_names(value))
    shapes = cast(Mapping[str, Iterable[int | None] | None], value)
    return {
        name: None if shape is None else tuple(None if size is None or size < 0 else int(size) for size in shape)
        for name, shape in shapes.items()
    }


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
    runtime: str | None = None
    config: Config = field(factory=Config)
    form: Form | None = None  # in which the result will be written, if that is known
    verify: bool = False
    inputs: Mapping[str, Any] | None = None  # to verify with
    rtol: float | None = None
    atol: float | None = None
    files: tuple[Path, ...] = ()  # what it was read from, and so must not be written over
