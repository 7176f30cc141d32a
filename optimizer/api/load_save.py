"""Loading and saving, with the ops that the installed plugins teach."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import Any, cast

from ...graph import Module
from ...graph.formats import Progress, read_model, write_model
from ...graph.formats.files.paths import local_path
from ..config.arguments import Names, as_module, as_names
from ..errors import ArgumentError
from ..plugins.discovery import installed


def load(
    source: str | PathLike[str] | bytes | Any,
    *,
    tags: Names | None = None,
    signature: Names | None = None,
    checkpoint: str | PathLike[str] | None = None,
    restore_op: str | None = None,
    trust_links: bool = False,
) -> Module:
    """Read a model from a path, from bytes, or from one of TensorFlow's protos. Weights stay in the file until needed.

    `tags` chooses among a SavedModel's MetaGraphs. With `signature`, one key or several, the others are left out.
    `checkpoint` is read instead of the one that comes with the model, and `restore_op` chooses among a graph's savers.
    `trust_links` follows symbolic links out of the model's folder. Of numbered versions, the highest is read.
    """
    return read(source, tags, signature, checkpoint, restore_op, trust_links=trust_links)


def read(
    source: str | PathLike[str] | bytes | Any,
    tags: Names | None,
    signature: Names | None,
    checkpoint: str | PathLike[str] | None,
    restore_op: str | None,
    weights_optional: bool = False,
    plugins: Iterable[object] = (),
    trust_links: bool = False,
) -> Module:
    if hasattr(source, "SerializeToString"):
        source = cast(Any, source).SerializeToString(deterministic=True)
    if not isinstance(source, str | PathLike | bytes | bytearray | memoryview):
        raise ArgumentError(f"A model is loaded from a path, bytes or a proto, not from a {type(source).__name__}.")
    return read_model(
        local_path(cast(str, source)) if isinstance(source, str | PathLike) else bytes(cast(bytes, source)),
        installed().extended(plugins).registry(),
        [tag.strip() for words in as_names(tags) for tag in words.split(",")],
        as_names(signature),
        None if checkpoint is None else local_path(checkpoint),
        restore_op,
        weights_optional,
        trust_links,
    )


def save(module: Module, path: str | PathLike[str], *, progress: Progress | None = None) -> list[str]:
    """Write a model, whole or not at all: `.pb` or `.pbtxt`, `.meta` with its checkpoint, or else a SavedModel folder.

    The result is sentences on what that format left out. `progress` is called with the bytes written and their total.
    """
    return write_model(as_module(module), local_path(path), progress)
