"""Loading and saving, with the ops that the installed plugins teach."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, cast

from ..graph import Module
from ..graph.formats import read_model, write_model
from .plugins import installed


def load(source: str | PathLike[str] | bytes | Any) -> Module:
    """Read a model from a path, from bytes, or from one of TensorFlow's protos. Weights stay in the file until needed."""
    if hasattr(source, "SerializeToString"):
        source = cast(Any, source).SerializeToString(deterministic=True)
    return read_model(source if isinstance(source, bytes) else Path(source), installed().registry())


def save(module: Module, path: str | PathLike[str]) -> None:
    """Write a model, whole or not at all, in the form that the path's ending names."""
    write_model(module, Path(path))
