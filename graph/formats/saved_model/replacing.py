"""Which files belong to a model. Writing over it replaces those, and no other output may take their names."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path

from ...errors import Error
from ...proto.file_range import OpenFile
from ...registry.op import Registry
from ..files import atomic
from . import saved_model
from .meta_graph import ASSETS_FOLDER

_CHECKPOINT_PART = r"(\.index|\.data-\d+-of-\d+)"
# These describe one graph and its weights, so they would be wrong beside another.
_OWN = re.compile(
    rf"saved_model\.(pb|pbtxt|cpb)|fingerprint\.pb|keras_metadata\.pb|debug/saved_model_debug_info\.pb"
    rf"|{saved_model.VARIABLES}({_CHECKPOINT_PART}|-\d+-of-\d+)?",
    re.IGNORECASE,
)
_FOLDERS = ("variables", ASSETS_FOLDER, f"{ASSETS_FOLDER}.extra")


def check_replaceable(path: Path) -> None:
    """Raise unless this is an empty folder, or a SavedModel that is not write-protected."""
    if not path.is_dir():
        raise Error(f"Cannot write a SavedModel at {path}: it is a file. A GraphDef's name must end in .pb or .pbtxt.")
    if main := saved_model.main_file(path):
        atomic.refuse_protected(main)
    elif names := [entry.name for entry in path.iterdir()]:
        versions = [int(name) for name in names if name.isdecimal()]
        advice = f"Name a new version, such as {path / str(max(versions) + 1)}" if versions else "Choose another output"
        raise Error(f"The folder {path} exists and is not a SavedModel, so it was not replaced. {advice}.")


def own_files(folder: Path, registry: Registry) -> Callable[[str], bool]:
    """Tells by its path in the folder whether a file is a part of the SavedModel there, and so not the user's."""
    assets = functools.cache(lambda: _named_assets(folder, registry))

    def is_own(name: str) -> bool:
        if name.startswith(f"{ASSETS_FOLDER}/"):
            return any(Path(name).is_relative_to(asset) for asset in assets())
        return bool(_OWN.fullmatch(name))

    return is_own


def is_part(path: Path, model: Path) -> bool:
    """Whether a file written at `path` would be, or be taken for, a part of this model, which need not exist yet.

    Case is ignored, as some file systems ignore it.
    """
    paths, models = ([Path(str(place).lower()) for place in atomic.places(item)] for item in (path, model))
    return any(_is_part(place, whole) for place in paths for whole in models)


def _is_part(path: Path, model: Path) -> bool:
    if path.is_relative_to(model):
        inner = path.relative_to(model)
        return not inner.parts or inner.parts[0] in _FOLDERS or bool(_OWN.fullmatch(inner.as_posix()))
    companion = re.fullmatch(rf"{re.escape(model.stem)}({_CHECKPOINT_PART}|\.meta)|checkpoint", path.name)
    return bool(companion) and path.parent == model.parent and model.suffix in (".meta", ".index")


def _named_assets(folder: Path, registry: Registry) -> list[str]:
    """Empty if the model cannot be read: a file that may be the user's stays."""
    try:
        main = saved_model.main_file(folder)
        old = saved_model.read_saved_model(OpenFile(main).whole(), registry, ()) if main else None
    except Error:
        return []
    return list(old.asset_feeds.values()) if old else []
