"""`regraft optimize`."""

from __future__ import annotations

import glob
import time
from pathlib import Path

import click
from attrs import asdict, evolve

from ...graph.formats import Format, check_output, write_model
from ...graph.formats.files import atomic
from ..api.optimize import Result
from ..config.request import Request
from ..errors import VerificationError
from ..pipeline.job import Job
from ..plugins.discovery import installed
from ..views import summary, terminal
from ..views.progress import byte_progress
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument
from .optimize_options import optimize_options
from .outputs import check_outputs, write_json
from .peaks import Peaks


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
    model: ModelSource, output: Path, request: Request, report_file: Path | None, html_file: Path | None
) -> int:
    """Make MODEL smaller without changing what it computes."""
    began = time.perf_counter()
    module = model.load()
    loading = time.perf_counter() - began
    check_output(module, output)
    check_outputs([report_file, html_file], [*module.files, *request.files], model=output)
    original = module.copy() if html_file else None
    peaks = Peaks(module)
    job = Job(module, evolve(request, form=Format.of_output(output)), installed(), peaks.start)
    result = Result(**asdict(job.run(), recurse=False))
    for warning in result.warnings:
        terminal.warn(warning)

    began = time.perf_counter()
    try:
        with byte_progress(f"Writing {output}") as progress:
            result.notes += write_model(module, output, progress, job.verify_written if request.verify else None)
    except VerificationError as error:
        terminal.complain(f"{error} Nothing was written.")
        return DIFFERENT
    result.seconds = {"load": loading, **result.seconds, "save": time.perf_counter() - began}
    began = time.perf_counter()
    result.details |= peaks.report()
    result.seconds["optimize"] += time.perf_counter() - began
    result.details["bytes"] = {"before": sum(map(_bytes_of, module.files)), "after": _bytes_written(output)}
    if report_file:
        write_json(report_file, result.report, indent=1)
    if html_file:
        result.original = original
        atomic.write_file(html_file, [result.html().encode()])
    summary.show(result, output)
    return 0


def _bytes_written(output: Path) -> int:
    prefix = glob.escape(output.stem) if Format.of_output(output) is Format.META_GRAPH else None
    checkpoint = [*output.parent.glob(f"{prefix}.index"), *output.parent.glob(f"{prefix}.data-*")] if prefix else []
    return sum(map(_bytes_of, [output, *checkpoint]))


def _bytes_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
