"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager

from .printable import printable

PATIENCE_SECONDS = 0.3


@contextmanager
def byte_progress(description: str) -> Generator[Callable[[int, int], None] | None]:
    """A function to call with the bytes done and their total; None where no one is watching a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()
    draw: Callable[[int, int], None] | None = None
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            nonlocal draw
            if draw is None and time.monotonic() - began >= PATIENCE_SECONDS:
                draw = stack.enter_context(_bar(description))
            if draw:
                draw(done, total)

        yield report


@contextmanager
def _bar(description: str) -> Generator[Callable[[int, int], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description))
        yield lambda done, total: bar.update(task, completed=done, total=total)
