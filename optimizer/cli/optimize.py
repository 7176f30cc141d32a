"""`regraft optimize`."""

from __future__ import annotations

import glob
import json
import time
from pathlib import Path

import click
from attrs import evolve

from ...graph import Error, Module
from ...graph.formats import Form, atomic, check_output
from ..errors import VerificationError
from ..files import save
from ..memory.summary import Peaks
from ..pipeline import Job
from ..plugins import installed
from ..request import Request
from ..views import summary, terminal
from ..views.progress import byte_progress
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument
from .optimize_options import optimize_options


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
    _check_outputs([path for path in (output, report_file, html_file) if path], module, request)
    original = module.copy() if html_file else None
    peaks = Peaks(module)
    try:
        result = Job(module, evolve(request, form=Form.of_output(output)), installed(), peaks.start).run()
    except VerificationError as error:
        terminal.complain(f"{error} Nothing was written.")
        return DIFFERENT
    for warning in result.warnings:
        terminal.warn(warning)

    began = time.perf_counter()
    with byte_progress(f"Writing {output}") as progress:
        result.notes += save(module, output, progress=progress)
    result.seconds = {"load": loading, **result.seconds, "save": time.perf_counter() - began}
    began = time.perf_counter()
    result.details |= peaks.report()
    result.seconds["optimize"] += time.perf_counter() - began
    result.details["bytes"] = {"before": sum(map(_bytes_of, module.files)), "after": _bytes_written(output)}
    if report_file:
        atomic.write_file(report_file, [json.dumps(result.report, indent=1).encode(), b"\n"])
    if html_file and original:
        from ..views.report import result_page

        atomic.write_file(html_file, [result_page(original, result).encode()])
    summary.show(result, output)
    return 0


def _check_outputs(paths: list[Path], module: Module, request: Request) -> None:
    """Before the work, so that none is wasted and no output is written without the others."""
    for index, path in enumerate(paths):
        atomic.refuse_overwrite(path, [*module.files, *request.files])
        if not path.resolve().parent.is_dir():
            raise Error(f"Cannot write {path}: its folder does not exist.")
        if index and path.is_dir():
            raise Error(f"Cannot write {path}: it is a folder.")
        if any(path.resolve() == other.resolve() for other in paths[:index]):
            raise Error(f"{path} is named for two outputs. Give each its own.")


def _bytes_written(output: Path) -> int:
    prefix = glob.escape(output.stem) if Form.of_output(output) is Form.META_GRAPH else None
    checkpoint = [*output.parent.glob(f"{prefix}.index"), *output.parent.glob(f"{prefix}.data-*")] if prefix else []
    return sum(map(_bytes_of, [output, *checkpoint]))


def _bytes_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
