"""The files that a command writes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from ...graph.errors import Error
from ...graph.formats import Format
from ...graph.formats.files import atomic
from ...graph.formats.saved_model import replacing


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None], model: Path | None = None) -> None:
    """Call it before the work, so that none is wasted and no output is written without the others.

    None stands for an option that was not given. `model` is one more output, and the only one that may be a folder.
    """
    sources = [path for path in inputs if path]
    taken: set[str] = set()
    for path in filter(None, (model, *outputs)):
        atomic.check_writable(path, sources, folder=path is model)
        if (place := str(atomic.real(path)).lower()) in taken:  # some file systems ignore case
            raise Error(f"{path} is named for two outputs. Give each its own.")
        taken.add(place)
    is_folder = model is not None and Format.of_output(model) is Format.SAVED_MODEL
    for path in filter(None, (model, *outputs)):
        for file in filter(None, outputs if is_folder else (model, *outputs)):
            if atomic.real(file) in atomic.real(path).parents:
                raise Error(f"{file} is named as a file, and as the folder of {path}. Choose another name for one.")
    for path in filter(None, outputs):
        for whole in filter(None, (model, *sources)):
            if replacing.is_part(path, whole):
                raise Error(f"Writing {path} would change the model {whole}. Choose another name for it.")


def write_json(path: Path, document: object, indent: int | None = None) -> None:
    atomic.write_file(path, [json.dumps(document, indent=indent).encode(), b"\n"])
