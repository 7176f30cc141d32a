"""Tables and sentences for the terminal. Nothing passed here is read as markup or as an escape code."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Sequence
from typing import Any

import click

from ..config.parse import describe_size
from .printable import printable

MIN_SHORTENED = 16


def say(text: str = "", **style: Any) -> None:
    click.echo(click.style(printable(text), **style) if style else printable(text))


def warn(text: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {printable(text)}", err=True)


def complain(text: str) -> None:
    click.echo(printable(text), err=True)


def show_json(document: object) -> None:
    click.echo(json.dumps(document, indent=1))


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = (), shorten: int | None = None
) -> None:
    """Columns of plain text; those numbered in `right` are aligned right. Unwrapped, so that names can be copied.

    The column numbered `shorten` loses the start of its cells, as far as the table would not fit the terminal.
    """
    lines = [
        list(header),
        *([f"{cell:,}" if type(cell) is int else printable(str(cell)) for cell in row] for row in rows),
    ]
    widths, right = [max(map(len, column)) for column in zip(*lines, strict=True)], set(right)
    if shorten is not None:
        spare = shutil.get_terminal_size((100, 24)).columns - sum(widths) - 2 * (len(widths) - 1)
        room = widths[shorten] = min(widths[shorten], max(widths[shorten] + spare, MIN_SHORTENED))
        for line in lines:
            line[shorten] = line[shorten] if len(line[shorten]) <= room else f"...{line[shorten][3 - room :]}"
    for number, line in enumerate(lines):
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(line))
        say("  ".join(cells).rstrip(), **({} if number else {"bold": True}))


size = describe_size


def count(number: int) -> str:
    """In thousands, millions and so on: 7.7 G."""
    for power, prefix in reversed(list(enumerate("kMGTPE", 1))):
        if number >= 1000**power:
            return f"{number / 1000**power:,.1f} {prefix}"
    return str(number)


def change(before: float, after: float) -> str:
    """In whole percent, or nothing if that rounds to zero."""
    if not before:
        return "new" if after else ""
    percent = round(100 * (after - before) / before)
    return f"{percent:+}%" if percent else ""
