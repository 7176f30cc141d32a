"""`regraft memory`."""

from __future__ import annotations

from pathlib import Path

import click

from ...graph import Error
from ..arrays import read_arrays
from ..memory.estimator import METHODS, estimate_memory
from ..spelling import ShapeSpec, parse_size, parse_tensor_shape
from ..views import memory_text, terminal
from ..views.page import write_page
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument


@click.command("memory")
@model_argument
@click.option(
    "--fetch", "fetches", metavar="TENSOR", multiple=True, help="Default: the signature's, or the graph's ends."
)
@click.option("--target", "targets", metavar="NODE", multiple=True, help="A node to run for its effects.")
@click.option("--feed", "feeds", metavar="TENSOR=SHAPE", multiple=True, help="An input's shape, as in x=32,224,224,3.")
@click.option("--inputs", type=PATH, metavar="IN.npz", help="The inputs themselves. Small ones may settle other sizes.")
@click.option("--device", "devices", metavar="NAME", multiple=True, help="Such as /device:GPU:0. Default: one CPU.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default=METHODS[0],
    help="exact (the default) follows regraft's executor. classic follows Grappler, and is not an upper bound.",
)
@click.option("--budget", metavar="SIZE", help="Say whether it fits in, say, 512MiB, and the largest batch that does.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--html", type=PATH, metavar="FILE", help="Also write a page that plots memory over the run.")
def command(
    model: ModelSource,
    fetches: tuple[str, ...],
    targets: tuple[str, ...],
    feeds: tuple[str, ...],
    inputs: Path | None,
    devices: tuple[str, ...],
    method: str,
    budget: str | None,
    as_json: bool,
    html: Path | None,
) -> int | None:
    """Say how much memory one run of MODEL needs, without running it. Exits with 1 if --budget is exceeded."""
    shapes, limit = _shapes(feeds), None if budget is None else parse_size(budget)
    module = model.load()
    arrays = read_arrays(inputs) if inputs else {}
    estimate = estimate_memory(
        module, fetches, targets=targets, shapes=shapes, inputs=arrays, devices=devices, method=method, budget=limit
    )
    if html:
        write_page(html, estimate.html(str(model.path)), [*module.files, *([inputs] if inputs else [])])
    if as_json:
        for sentence in estimate.advice:
            terminal.warn(sentence)
        terminal.show_json(estimate.report)
    else:
        memory_text.show(estimate)
    return DIFFERENT if estimate.budget and not estimate.budget.fits else None


def _shapes(feeds: tuple[str, ...]) -> dict[str, ShapeSpec | None]:
    shapes: dict[str, ShapeSpec | None] = {}
    for name, shape in map(parse_tensor_shape, feeds):
        if shapes.setdefault(name, shape) != shape:
            raise Error(f"--feed gives {name!r} two shapes. Give it one.")
    return shapes
