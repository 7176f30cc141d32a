"""`regraft optimize`."""

from __future__ import annotations

import time
from pathlib import Path

import click

from ...graph.formats import check_output
from ...graph.formats.files import atomic
from ..api.optimize import optimize
from ..errors import BudgetError, VerificationError
from ..views import summary, terminal
from ..views.progress import byte_progress
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument
from .optimize_options import Options, optimize_options
from .outputs import check_outputs, write_json

# Two estimates cost about as much as the passes, so without --html they are made only where start-up outweighs both.
SUMMARY_PEAK_NODES = 100
PAGE_PEAK_NODES = 5_000


@click.command("optimize")
@model_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="OUT",
    help="A .pb, .pbtxt or .meta file, or a SavedModel folder.",
)
@optimize_options
@click.option("--report", "report_file", type=PATH, metavar="FILE.json", help="Write the figures as JSON.")
@click.option("--html", "html_file", type=PATH, metavar="FILE", help="Write a page that shows the changes.")
def command(
    model: ModelSource, output: Path, options: Options, report_file: Path | None, html_file: Path | None
) -> int:
    """Make MODEL smaller without changing what it computes."""
    began = time.perf_counter()
    module = model.load()
    loading = time.perf_counter() - began
    check_output(module, output)
    inputs = [*module.files, *options.files, *model.plugin_files]
    check_outputs([report_file, html_file], inputs, model=output)
    try:
        with byte_progress(f"Writing {output}") as progress:
            result = optimize(
                module,
                plugins=model.plugins,
                output=output,
                progress=progress,
                peak_nodes=PAGE_PEAK_NODES if html_file else SUMMARY_PEAK_NODES,
                in_place=not html_file,
                **options.keywords,
            )
    except (VerificationError, BudgetError) as error:
        terminal.complain(f"{error} Nothing was written.")
        return DIFFERENT
    for warning in result.warnings:
        terminal.warn(warning)
    result.seconds = {"load": loading, **result.seconds}
    if report_file:
        write_json(report_file, result.report, indent=1)
    if html_file:
        atomic.write_file(html_file, [result.html().encode()])
    summary.show(result, output)
    return 0
