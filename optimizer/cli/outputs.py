"""The files that a command writes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from ...graph.errors import Error
from ...graph.formats import atomic


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None], model: Path | None = None) -> None:
    """Call it before the work, so that none is wasted and no output is written without the others.

    None stands for an option that was not given. `model` is one more output, and the only one that may be a folder.
    """
    sources = [path for path in inputs if path]
    taken: set[Path] = set()
    for path in filter(None, (model, *outputs)):
        atomic.refuse_overwrite(path, sources)
        target = path.resolve()
        if target in taken:
            raise Error(f"{path} is named for two outputs. Give each its own.")
        if not target.parent.is_dir():
            raise Error(f"Cannot write {path}: its folder does not exist.")
        if path is not model and target.is_dir():
            raise Error(f"Cannot write {path}: it is a folder.")
        taken.add(target)


def write_json(path: Path, document: object, indent: int | None = None) -> None:
    atomic.write_file(path, [json.dumps(document, indent=indent).encode(), b"\n"])
