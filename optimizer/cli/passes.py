"""`regraft passes`."""

import click

from ..manager.pass_order import running_order
from ..plugins.discovery import installed
from ..views import terminal

FORMAT_VERSION = 1


@click.command("passes")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def command(as_json: bool) -> None:
    """List the passes, built in and installed, in the order in which they run."""
    catalog = installed()
    faults = list(catalog.faults)
    passes = running_order(catalog, faults)
    for fault in faults:
        terminal.warn(fault)
    rows = [
        {
            "format_version": FORMAT_VERSION,
            "name": p.name,
            "default": p.default,
            "final": p.final,
            "origin": catalog.origins[p],
            "description": p.description,
        }
        for p in passes
    ]
    if as_json:
        terminal.show_json(rows)
    else:
        when = (("on" if p.default else "off") + (", final" if p.final else "") for p in passes)
        cells = ([row["name"], runs, row["origin"], row["description"]] for row, runs in zip(rows, when, strict=True))
        terminal.table(["Pass", "Default", "From", "What it does"], cells)
