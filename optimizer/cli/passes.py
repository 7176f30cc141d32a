"""`regraft passes`."""

from pathlib import Path

import click

from ..manager.pass_order import order_warnings, running_order
from ..plugins.discovery import installed
from ..views import terminal
from .model_options import load_plugins, plugin_option

FORMAT_VERSION = 1


@click.command("passes")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@plugin_option
def command(as_json: bool, plugin_files: tuple[Path, ...]) -> None:
    """List the passes, built in and installed, in the order in which they run."""
    plugins = installed().extended(load_plugins(plugin_files))
    faults = [*plugins.faults, *order_warnings(plugins)]
    passes = running_order(plugins, faults)
    for fault in faults:
        terminal.warn(fault)
    rows = [
        {
            "format_version": FORMAT_VERSION,
            "name": p.name,
            "default": p.default,
            "final": p.final,
            "origin": plugins.origins[p],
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
