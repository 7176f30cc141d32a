"""`regraft run`."""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np

from ...graph import TensorType
from ...graph.metadata import endpoints
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array
from ..api.executor import Executor
from ..config.rewriter_config import Config
from ..pipeline.calls import expose
from ..runtime.devices.placement import Device, Devices
from ..runtime.profiling.timeline import chrome_trace, statistics
from ..runtime.profiling.watches import Uninitialized
from ..runtime.session import Outputs
from ..views import terminal
from .model_options import PATH, ModelSource, model_argument
from .npz import read_arrays, write_arrays
from .outputs import check_outputs, write_json

SHOWN_VALUES = 6


@click.command("run")
@model_argument
@click.option("--inputs", metavar="IN.npz", type=PATH, help="The feeds, keyed by tensor name or signature key.")
@click.option(
    "--fetch", "fetches", metavar="TENSOR", multiple=True, help="Default: the signature, or the graph's ends."
)
@click.option("--target", "targets", metavar="NODE", multiple=True, help="Run this node for its effects.")
@click.option("--init", "inits", metavar="NODE", multiple=True, help="Run this node once, before the first step.")
@click.option("--steps", metavar="N", type=click.IntRange(min=1), default=1, help="Run N times and keep the last.")
@click.option("-o", "--output", metavar="OUT.npz", type=PATH, help="Write the fetched tensors.")
@click.option("--optimize", is_flag=True, help="Optimize the graph first.")
@click.option("--config", metavar="FILE", type=PATH, help="Optimize with this RewriterConfig or ConfigProto.")
@click.option("--device", "devices", metavar="NAME", multiple=True, help="Such as /CPU:1, or /GPU:0 (simulated).")
@click.option("--memory-limit", metavar="SIZE", help="Fail if a device would hold more than, say, 512MiB.")
@click.option("--watch", "watches", metavar="TENSOR", multiple=True, help="Show this tensor each time it is computed.")
@click.option("--stats", metavar="FILE.json", type=PATH, help="Write the last step's memory and cost model.")
@click.option("--trace", metavar="FILE.json", type=PATH, help="Write the last step's timeline, for Perfetto.")
def command(
    model: ModelSource,
    inputs: Path | None,
    fetches: tuple[str, ...],
    targets: tuple[str, ...],
    inits: tuple[str, ...],
    steps: int,
    output: Path | None,
    optimize: bool,
    config: Path | None,
    devices: tuple[str, ...],
    memory_limit: str | None,
    watches: tuple[str, ...],
    stats: Path | None,
    trace: Path | None,
) -> None:
    """Run a model on the inputs in an .npz file. Options that take a name may be repeated."""
    module = model.load()
    check_outputs([output, stats, trace], [*module.files, *model.plugin_files, inputs, config])
    feeds = read_arrays(inputs) if inputs else {}
    expose(module, [*fetches, *targets, *feeds])
    names = list(fetches) if fetches or targets else endpoints.default_outputs(module)
    settings = Config.read(config) if config else Config() if optimize else None
    available = Devices(devices, settings.device_count if settings else None).all
    limited = [Device(device.name, memory_limit=memory_limit) for device in available]
    executor = Executor(module, settings, limited, plugins=model.plugins)
    for name in inits:
        executor.run([], feeds, targets=name)

    def step(last: bool) -> Outputs:
        measure, timeline = last and bool(stats), last and bool(trace)
        outputs = executor.run(names, feeds, targets=targets, watches=watches, measure=measure, trace=timeline)
        for report in outputs.watched:
            terminal.say(f"{report.node}:{report.slot} = {_described(report.value)}")
        return outputs

    for _ in range(steps - 1):
        step(last=False)
    outputs = step(last=True)
    arrays = {name: array for name, array in zip(names, outputs, strict=True) if array is not None}
    if output:
        write_arrays(output, arrays)
    if stats and outputs.measurement:
        write_json(stats, statistics(outputs.measurement, executor.cost_models))
    if trace and outputs.measurement:
        write_json(trace, chrome_trace(outputs.measurement))
    if arrays:
        terminal.table(["Tensor", "Type", "Values"], ([n, _type(a), _values(a)] for n, a in arrays.items()))


def _described(value: Array | Uninitialized) -> str:
    return str(value) if isinstance(value, Uninitialized) else f"{_type(value)} {_values(value)}"


def _type(array: Array) -> str:
    return repr(TensorType(array.dtype, array.shape))


def _values(array: Array) -> str:
    """The first few, in row-major order."""
    if dtypes.is_handle(array.dtype):
        return ""
    first = np.asarray(array.flat[:SHOWN_VALUES]).view(dtypes.storage(array.dtype))
    words = [repr(item[:40])[1:] if isinstance(item, bytes) else str(item) for item in first]
    return " ".join(words) + (" ..." if array.size > SHOWN_VALUES else "")
