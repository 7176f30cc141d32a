"""`regraft diff`."""

from pathlib import Path
from typing import Any

import click

from ...graph import Module
from ...graph.diff import as_json, compare_modules
from ...graph.formats.files import atomic
from ...graph.formats.saved_model import saved_model
from ..views import terminal
from ..views.diff_text import diff_lines
from . import DIFFERENT
from .model_options import PATH, ModelSource
from .outputs import check_outputs

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True},
    "muted": {"dim": True},
    "removed": {"fg": "red"},
    "added": {"fg": "green"},
    "changed": {"fg": "yellow"},
    "renamed": {"fg": "magenta"},
}


@click.command("diff")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag of the MetaGraph to use. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Show every change, with nothing grouped or cut short.")
@click.option("--json", is_flag=True, help="Print JSON instead of hunks.")
@click.option("--html", type=PATH, metavar="FILE", help="Also write a page that draws both graphs.")
def command(
    before: Path, after: Path, tags: tuple[str, ...], everything: bool, json: bool, html: Path | None
) -> int | None:
    """Show how two models differ, in any of the formats. Exits with 1 if they do, and 0 if they do not."""
    old, new = _load(before, after, tags)
    check_outputs([html], [*old.files, *new.files])
    found = compare_modules(old, new)
    if html:
        from ..views.report import diff_page

        atomic.write_file(html, [diff_page(found, f"{before} → {after}").encode()])
    if json:
        terminal.show_json(as_json(found))
    else:
        for line in diff_lines(found, everything=everything):
            terminal.say(line.text, **_STYLES.get(line.style, {}))
    return DIFFERENT if found else None


def _load(before: Path, after: Path, tags: tuple[str, ...]) -> list[Module]:
    """The tags are for whichever is a SavedModel. If neither is, loading says whether the files have them."""
    saved = [path for path in (before, after) if path.is_dir() or path.name.lower() in saved_model.FILE_NAMES]
    return [ModelSource(path, tags if path in saved or not saved else ()).load() for path in (before, after)]
