"""Finding the SavedModel inside a folder: TF Serving's numbered versions, an Estimator's exports, a download."""

from __future__ import annotations

from pathlib import Path

from ...errors import Error, listing
from ..checkpoint import reader
from ..files.folder import Folder
from .saved_model import FILE_NAMES

_DEPTH = 3  # as in export/Servo/1589904000
_OWN_FILES = (*FILE_NAMES, "saved_model.cpb", "checkpoint")


def meant_model(path: Path, trust_links: bool = False) -> Path:
    """The only SavedModel under a folder, or its highest version. Anything that is itself a model stays as it is."""
    if not path.is_dir() or reader.index_of(path):
        return path
    files = sorted(file.name for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    if any(name.lower() in _OWN_FILES or name.lower().endswith((".meta", ".index")) for name in files):
        return path
    found = _saved_models(path)
    if len({name.parent for name in found}) == 1 and all(name.name.isdecimal() for name in found):
        found = [max(found, key=lambda name: int(name.name))]
    graphs = [name for name in files if name.lower().endswith(".pb")]
    if graphs or len(found) > 1:
        choices = [str(path / name) for name in (*found, *graphs)]
        raise Error(f"The folder {path} is not itself a model. Name the one in it that you mean: {listing(choices)}.")
    if not found:
        return path
    Folder(path / FILE_NAMES[0], trust_links).confined(str(found[0]))
    return path / found[0]


def _saved_models(folder: Path) -> list[Path]:
    """By their paths in the folder. A hidden one may be half written, and one inside another is a part of that."""
    found: list[Path] = []
    for depth in range(1, _DEPTH + 1):
        mains = (main for name in FILE_NAMES for main in folder.glob("[!.]*/" * depth + name))
        level = {main.parent.relative_to(folder) for main in mains}
        found += sorted(level.difference(name for name in level for outer in found if name.is_relative_to(outer)))
    return found
