"""`regraft diff`."""

from pathlib import Path
from typing import Any

import click

from ...graph.diff import as_json, compare_modules
from ...graph.formats.files import atomic
from ..views import terminal
from ..views.diff_text import diff_lines
from . import DIFFERENT
from .model_options import PATH, load_pair, trust_links_option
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
@trust_links_option
def command(
    before: Path, after: Path, tags: tuple[str, ...], everything: bool, json: bool, html: Path | None, trust_links: bool
) -> int | None:
    """Show how two models differ, in any of the formats. Exits with 1 if they do, and 0 if they do not."""
    old, new = load_pair(before, after, tags, trust_links=trust_links)
    check_outputs([html], [*old.files, *new.files])
    found = compare_modules(old, new)
    if html:
        from ..views.page import model_title
        from ..views.report import diff_page

        title = f"{model_title(before, after)} → {model_title(after, before)}"
        atomic.write_file(html, [diff_page(found, title).encode()])
    if json:
        terminal.show_json(as_json(found))
    else:
        for line in diff_lines(found, everything=everything):
            terminal.say(line.text, **_STYLES.get(line.style, {}))
    return DIFFERENT if found else None
