"""The MODEL argument, and the options that say how to read it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from ...graph import Module
from ..api.load_save import read

PATH = click.Path(path_type=Path, readable=False)  # regraft reports a missing or unreadable file itself


@frozen
class ModelSource:
    path: Path
    tags: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()
    checkpoint: Path | None = None
    restore_op: str | None = None

    def load(self, *, weights_optional: bool = False) -> Module:
        return read(self.path, self.tags, self.signatures, self.checkpoint, self.restore_op, weights_optional)


def model_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `model: ModelSource`."""

    @click.argument("model", type=PATH)
    @click.option("--signature", metavar="KEY", multiple=True, help="Use only this signature. May be repeated.")
    @click.option("--tag", metavar="TAG", multiple=True, help="A tag of the MetaGraph to use. May be repeated.")
    @click.option("--checkpoint", metavar="PREFIX", type=PATH, help="The variables. Default: those beside MODEL.")
    @click.option("--restore-op", metavar="NODE", help="Of the saver that reads the checkpoint, if there are several.")
    @functools.wraps(command)
    def with_source(
        model: Path,
        tag: tuple[str, ...],
        signature: tuple[str, ...],
        checkpoint: Path | None,
        restore_op: str | None,
        **options: Any,
    ) -> Any:
        return command(model=ModelSource(model, tag, signature, checkpoint, restore_op), **options)

    return with_source
