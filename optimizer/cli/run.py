"""`regraft run`."""

from __future__ import annotations

from pathlib import Path

import click

from ...graph import endpoints
from ..arrays import read_arrays, write_arrays
from ..runtime.executor import Executor
from .model_options import PATH, ModelSource, model_argument


@click.command("run")
@model_argument
@click.option("--inputs", type=PATH)
@click.option("--fetch", "fetches", multiple=True)
@click.option("--target", "targets", multiple=True)
@click.option("--init", "inits", multiple=True)
@click.option("--steps", type=click.IntRange(min=1), default=1)
@click.option("-o", "--output", type=PATH)
def command(
    model: ModelSource,
    inputs: Path | None,
    fetches: tuple[str, ...],
    targets: tuple[str, ...],
    inits: tuple[str, ...],
    steps: int,
    output: Path | None,
) -> None:
    """Run a model on the inputs in an .npz file."""
    module = model.load()
    feeds = read_arrays(inputs) if inputs else {}
    names = list(fetches) if fetches or targets else endpoints.default_outputs(module)
    executor = Executor(module)
    for name in inits:
        executor.run([], feeds, targets=name)
    for _ in range(steps - 1):
        executor.run(names, feeds, targets=targets)
    outputs = executor.run(names, feeds, targets=targets)
    arrays = {name: array for name, array in zip(names, outputs, strict=True) if array is not None}
    if output:
        write_arrays(output, arrays, [*module.files, *([inputs] if inputs else [])])
