"""`regraft diff`."""

from pathlib import Path
from typing import Any

import click

from ..comparison import diff
from ..views import terminal
from ..views.diff_text import diff_lines
from ..views.page import write_page
from . import DIFFERENT
from .model_options import PATH, ModelSource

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
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag of the MetaGraph to use in a SavedModel.")
@click.option("--all", "everything", is_flag=True, help="Show every change, with nothing grouped or cut short.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of hunks.")
@click.option("--html", type=PATH, metavar="FILE", help="Also write a page that draws both graphs.")
def command(
    before: Path, after: Path, tags: tuple[str, ...], everything: bool, as_json: bool, html: Path | None
) -> int | None:
    """Show how two models differ, in any of the formats. Exits with 1 if they do, and 0 if they do not."""
    old, new = (ModelSource(path, tags if path.is_dir() else ()).load() for path in (before, after))
    found = diff(old, new)
    if html:
        write_page(html, found.html(f"{before} → {after}"), [*old.files, *new.files])
    if as_json:
        terminal.show_json(found.report)
    else:
        for line in diff_lines(found, everything=everything):
            terminal.say(line.text, **_STYLES.get(line.style, {}))
    return DIFFERENT if found else None
