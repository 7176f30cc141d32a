"""`regraft memory`."""

from __future__ import annotations

from pathlib import Path

import click

from ...graph import Error
from ...graph.formats.files import atomic
from ..config.parse import ShapeSpec, parse_size, parse_tensor_shape
from ..memory.advice import advice
from ..memory.estimator import METHODS, as_feeds, estimate
from ..memory.report import as_json
from ..views import memory_text, terminal
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument
from .npz import read_arrays
from .outputs import check_outputs


@click.command("memory")
@model_argument
@click.option(
    "--fetch", "fetches", metavar="TENSOR", multiple=True, help="Default: the signature's, or the graph's ends."
)
@click.option("--target", "targets", metavar="NODE", multiple=True, help="A node to run for its effects.")
@click.option("--feed", "feeds", metavar="TENSOR=SHAPE", multiple=True, help="An input's shape, as in x=32,224,224,3.")
@click.option("--inputs", type=PATH, metavar="IN.npz", help="The inputs. Sizes that depend on data are measured.")
@click.option("--device", "devices", metavar="NAME", multiple=True, help="Such as /device:GPU:0. Default: one CPU.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default=METHODS[0],
    help="exact (the default) follows each buffer. classic follows Grappler, and is not an upper bound.",
)
@click.option("--budget", metavar="SIZE", help="Say whether it fits in, say, 512MiB, and the largest batch that does.")
@click.option("--json", is_flag=True, help="Print JSON instead of tables.")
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
    json: bool,
    html: Path | None,
) -> int | None:
    """Say how much memory one run of MODEL needs. Exits with 1 if --budget is exceeded."""
    shapes, limit = _shapes(feeds), None if budget is None else parse_size(budget)
    module = model.load()
    check_outputs([html], [*module.files, *model.plugin_files, inputs])
    given = as_feeds(shapes, read_arrays(inputs) if inputs else {})
    found = estimate(module, fetches, given, targets=targets, devices=devices, method=method, budget=limit)
    if html:
        from ..views.memory_page import memory_page
        from ..views.page import model_title

        atomic.write_file(html, [memory_page(found, model_title(model.path)).encode()])
    if json:
        for sentence in advice(found):
            terminal.warn(sentence)
        terminal.show_json(as_json(found))
    else:
        memory_text.show(found)
    return DIFFERENT if found.budget and not found.budget.fits else None


def _shapes(feeds: tuple[str, ...]) -> dict[str, ShapeSpec | None]:
    shapes: dict[str, ShapeSpec | None] = {}
    for name, shape in map(parse_tensor_shape, feeds):
        if shapes.setdefault(name, shape) != shape:
            raise Error(f"--feed gives {name!r} two shapes. Give it one.")
    return shapes
