"""The MODEL argument, and the options that say how to read it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from attrs import evolve, frozen

from ...graph import Module
from ...graph.formats.files.paths import local_path
from ...graph.formats.saved_model import saved_model
from ...graph.formats.saved_model.nested import meant_model
from ..api.load_save import read
from ..plugins.discovery import Plugins, load_file
from ..views import terminal


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return local_path(value)  # regraft reports a missing or unreadable file itself


PATH = _LocalPath()
trust_links_option = click.option(
    "--trust-links", is_flag=True, help="Follow links that lead out of a model's folder, as Bazel's do."
)
plugin_option = click.option(
    "--plugin", "plugin_files", metavar="FILE.py", type=PATH, multiple=True, help="Run this file and use its hooks."
)


def load_plugins(files: Iterable[Path]) -> list[Plugins]:
    return [load_file(path) for path in dict.fromkeys(files)]


@frozen(slots=False)
class ModelSource:
    path: Path
    tags: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()
    checkpoint: Path | None = None
    restore_op: str | None = None
    plugin_files: tuple[Path, ...] = ()
    trust_links: bool = False

    @functools.cached_property
    def plugins(self) -> list[Plugins]:
        return load_plugins(self.plugin_files)

    def load(self, *, weights_optional: bool = False) -> Module:
        path = meant_model(self.path, self.trust_links)
        if path != self.path:
            terminal.complain(f"Reading {path}{', the highest version' if path.name.isdecimal() else ''}.")
        choices = self.tags, self.signatures, self.checkpoint, self.restore_op
        return read(path, *choices, weights_optional, self.plugins, self.trust_links)


def load_pair(
    before: Path, after: Path, tags: tuple[str, ...], signatures: tuple[str, ...] = (), *, trust_links: bool
) -> list[Module]:
    """The tags and signatures are for whichever is a SavedModel. If neither is, loading says whether they have them."""
    saved = [path for path in (before, after) if path.is_dir() or path.name.lower() in saved_model.FILE_NAMES]
    sources = (ModelSource(p, tags, signatures) if p in saved or not saved else ModelSource(p) for p in (before, after))
    return [evolve(source, trust_links=trust_links).load() for source in sources]


def model_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `model: ModelSource`."""

    @click.argument("model", type=PATH)
    @click.option("--signature", metavar="KEY", multiple=True, help="Use only this signature. May be repeated.")
    @click.option("--tag", metavar="TAG", multiple=True, help="A tag of the MetaGraph to use. May be repeated.")
    @click.option("--checkpoint", metavar="PREFIX", type=PATH, help="The variables. Default: those beside MODEL.")
    @click.option("--restore-op", metavar="NODE", help="Of the saver that reads the checkpoint, if there are several.")
    @trust_links_option
    @plugin_option
    @functools.wraps(command)
    def with_source(
        model: Path,
        tag: tuple[str, ...],
        signature: tuple[str, ...],
        checkpoint: Path | None,
        restore_op: str | None,
        plugin_files: tuple[Path, ...],
        trust_links: bool,
        **options: Any,
    ) -> Any:
        source = ModelSource(model, tag, signature, checkpoint, restore_op, plugin_files, trust_links)
        return command(model=source, **options)

    return with_source
