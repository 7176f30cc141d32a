"""The entry points that installed packages offer as plugins."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from .hooks import PROJECT


class EntryPoint(NamedTuple):
    origin: str  # the package that offers it
    name: str
    load: Callable[[], object]


def entry_points() -> list[EntryPoint]:
    """importlib.metadata takes a twentieth of a short command, so it is asked only if another package may offer one."""
    if own := _own_if_alone():
        return own
    from importlib import metadata

    points = metadata.entry_points(group=PROJECT)
    return [EntryPoint(point.dist.name if point.dist else point.module, point.name, point.load) for point in points]


def _own_if_alone() -> list[EntryPoint]:
    """regraft's own, if all packages lie in plain folders and no other names the group."""
    if any(finder is not PathFinder and hasattr(finder, "find_distributions") for finder in sys.meta_path):
        return []
    offers: list[tuple[str, str]] = []
    for entry in filter(os.path.exists, (entry or "." for entry in sys.path)):
        try:
            names = os.listdir(entry)  # noqa: PTH208 (a Path for every name would double the time)
        except OSError:  # an archive, perhaps
            return []
        for name in names:
            if name.lower().endswith((".dist-info", "egg-info")):
                _, group, rest = _text(Path(entry, name, "entry_points.txt")).partition(f"[{PROJECT}]")
                offers += [(name, rest.partition("[")[0])] if group else []
    match [(name.partition("-")[0], *text.split()) for name, text in offers]:
        case [(origin, name, "=", module)] if origin == PROJECT and ":" not in module:
            return [EntryPoint(origin, name, partial(import_module, module))]
        case _:
            return []


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""
