"""The MODEL argument, and the options that say how to read it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from ...graph import Module
from ..files import load

PATH = click.Path(path_type=Path, readable=False)  # regraft reports a missing or unreadable file itself


@frozen
class ModelSource:
    path: Path

    def load(self) -> Module:
        return load(self.path)


def model_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `model: ModelSource`."""

    @click.argument("model", type=PATH)
    @functools.wraps(command)
    def with_source(model: Path, **options: Any) -> Any:
        return command(model=ModelSource(model), **options)

    return with_source
