"""The check before every write: the model holds, or is given, all that its outputs need."""

from __future__ import annotations

from ...ir.module import Module
from ...metadata import variable_defs
from ..files.detect import Format
from . import asset_files, startup, unsupported


def completed(module: Module, form: Format) -> tuple[Module, list[str]]:
    """The module as it is to be written, and sentences on what it lacks or has gained. Raises if it would not run."""
    unsupported.check(module, form)
    steps, notes = startup.plan(module, form)
    if form is Format.SAVED_MODEL:
        module, copied = asset_files.with_vocabularies(startup.with_init_op(module, steps))
        notes += copied
    if form is not Format.GRAPH_DEF:
        module = variable_defs.with_collections(module)
    return module, [*unsupported.notes(module, form), *notes, *asset_files.notes(module, form)]
